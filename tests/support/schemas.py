"""JSON schemas for the tests of constrained output: those that users send, and random ones."""

import datetime
import enum
import itertools
import json
import uuid
from typing import Annotated, Literal

import jsonschema
from pydantic import BaseModel, Field, HttpUrl


class Colour(enum.Enum):
    RED = "red"
    GREEN = 'gr"ün'


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    weight: float = Field(gt=0, lt=99.5)


class Owner(BaseModel):
    """Somebody with pets."""

    name: str = Field(min_length=1, max_length=8, description="As they spell it")
    colour: Colour = Colour.RED
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = Field(max_length=2)
    place: tuple[float, bool] | None = None
    scores: dict[Colour, int] = {}


class Visit(BaseModel):
    id: uuid.UUID
    when: datetime.datetime
    code: str = Field(pattern=r"^[A-Z]{2}-\d+$", max_length=6)
    site: HttpUrl | None = None


class Tree(BaseModel):
    value: int
    children: list["Tree"] = Field([], max_length=2)


# Each with an instance.
MODELS = [
    Owner(
        name="Zoë\n", pets=[Cat(lives=9), Dog(weight=0.25)], place=(-1e-7, True), scores={Colour.GREEN: -3}
    ),
    Visit(id=uuid.UUID(int=7), when="2024-02-29T23:59:00Z", code="AB-123", site="https://example.org/a?b=1"),
    Tree(value=1, children=[Tree(value=2, children=[Tree(value=3)]), Tree(value=4)]),
]

# As Zod 4 writes z.object({n: z.int(), tags: z.record(z.string(), z.boolean()),
# day: z.iso.date().nullable()}), but with a shorter pattern.
ZOD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "properties": {
        "n": {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
        "tags": {
            "type": "object",
            "propertyNames": {"type": "string"},
            "additionalProperties": {"type": "boolean"},
        },
        "day": {
            "anyOf": [{"type": "string", "format": "date", "pattern": r"^(?:20\d\d)-"}, {"type": "null"}]
        },
    },
    "required": ["n", "tags", "day"],
    "additionalProperties": False,
}

# Masks allow only [1, 1], which is not valid.
TWINS = {
    "type": "array",
    "prefixItems": [{"const": 1}] * 2,
    "items": False,
    "minItems": 2,
    "uniqueItems": True,
}


def is_valid(schema, value):
    validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    return validator(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER).is_valid(value)


KEYS = ["a", "ab", 'é"']
SCALARS = [None, True, False, 0, 1, -1, 2, 17, 0.5, -2.25, "", "a", "ab", "b\n", "é🙂a", "abab"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(rng, depth=2):
    kind = rng.randrange(4 if depth else 1)
    if kind == 2:
        return [random_value(rng, depth - 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return {key: random_value(rng, depth - 1) for key in rng.sample(KEYS, rng.randrange(3))}
    return rng.choice(SCALARS)


def spellings(value):
    """The value's JSON, with the keys of its objects in every order."""
    if isinstance(value, list):
        return ["[" + ", ".join(items) + "]" for items in itertools.product(*map(spellings, value))]
    if not isinstance(value, dict):
        return [json.dumps(value, ensure_ascii=False)]
    entries = [[f"{spellings(key)[0]}: {text}" for text in spellings(item)] for key, item in value.items()]
    orders = itertools.permutations(entries)
    return ["{" + ", ".join(chosen) + "}" for order in orders for chosen in itertools.product(*order)]


def random_schema(rng, depth=2, is_inside=False, is_exact=True):
    """Keywords in any mixture; if `is_exact`, only those that masks enforce in full.

    It refers to the root only from inside an array or object.
    """

    def inner():
        return random_schema(rng, depth - 1, True, is_exact)

    def beside():
        return random_schema(rng, depth - 1, is_inside, is_exact)

    def branches():
        return [beside() for _ in range(rng.randint(1, 3))]

    makers = [
        lambda: {"type": rng.choice(TYPES)},
        lambda: {"type": rng.sample(TYPES, 3)},
        lambda: {"enum": rng.sample(SCALARS, 6)},
        lambda: {"const": random_value(rng, 1)},
        lambda: {
            rng.choice(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]): rng.choice(
                SCALARS[3:10]
            )
        },
        lambda: {rng.choice(["minLength", "maxLength", "minItems", "maxItems"]): rng.randrange(4)},
        lambda: {"pattern": rng.choice(["^a", "b", "^(ab)*$", "^[^a]"])},
        lambda: {"multipleOf": rng.choice([2, 3, 0.5])},
        lambda: {"required": rng.sample(KEYS, 1)},
        lambda: {"propertyNames": {"maxLength": 1}},
        lambda: {"$ref": "#"} if is_inside else {},
    ]
    nesting = [
        lambda: {
            "properties": {key: inner() for key in rng.sample(KEYS, 2)},
            "additionalProperties": inner(),
        },
        lambda: {"items": inner()},
        lambda: {"prefixItems": [inner(), inner()]},
        lambda: {rng.choice(["anyOf", "allOf"]): branches()},
    ]
    if not is_exact:
        makers += [
            lambda: {"uniqueItems": True},
            lambda: {rng.choice(["minProperties", "maxProperties"]): rng.randrange(3)},
            lambda: {"dependentRequired": {rng.choice(KEYS): rng.sample(KEYS, 1)}},
        ]
        nesting += [
            lambda: {"oneOf": branches()},
            lambda: {"not": beside()},
            lambda: {"if": beside(), "then": beside(), "else": beside()},
            lambda: {"contains": inner(), rng.choice(["minContains", "maxContains"]): rng.randrange(3)},
            lambda: {"properties": {rng.choice(KEYS): inner()}},
            lambda: {"patternProperties": {"^a": inner(), "b$": inner()}},
            lambda: {"dependentSchemas": {rng.choice(KEYS): beside()}},
            lambda: {rng.choice(["unevaluatedProperties", "unevaluatedItems"]): inner()},
        ]
    if is_inside and rng.random() < 0.2:
        return rng.random() < 0.5
    chosen = rng.sample(makers + (nesting * 3 if depth else []), rng.randint(1, 3))
    return {keyword: value for make in chosen for keyword, value in make().items()}
