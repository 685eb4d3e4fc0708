"""The matcher behind constrained output, against jsonschema and re. It needs no device."""

import datetime
import ipaddress
import json
import math
import pathlib
import random
import re
from fractions import Fraction

import pydantic
import pytest
import regex

from programs import Program
from random_checkpoint import SPECIAL_TOKENS, write_checkpoint, write_with_vocabulary
from schemas import MODELS, ZOD, Colour, is_valid, random_schema, random_value, spellings
from tokenizing import sentencepiece

pytestmark = pytest.mark.heavy

# Tokens are every piece of these, so they cross quotes, escapes, tags and the bytes of characters.
SAMPLES = [
    '{"a": "b"},{"ab":[1',
    '"]}\n  "',
    '\\u00e9\\n\\"',
    'é🙂模"',
    "-0.25e+1,",
    "true,null]",
    "</p>x",
    "2024-02-",
]
PIECES = {s[i:j] for s in map(str.encode, SAMPLES) for i in range(len(s)) for j in range(i + 2, len(s) + 1)}
TOKENS = [bytes([byte]) for byte in range(256)] + sorted(
    PIECES | {b"a" * n for n in range(2, 41)}, key=lambda t: (len(t), t)
)
CONTROL, STOP = SPECIAL_TOKENS[-2:]
STRING = {"type": "string"}


def job(schema, texts=(), **options):
    return {"parts": [["json", json.dumps(schema)]], "texts": list(texts), **options}


def dumps(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def finished(result):
    """The walks that reached their end, as text. Only ordinary tokens and valid UTF-8 pass."""
    return [
        b"".join(TOKENS[token] for token in walk).decode() for walk in result["walks"] if walk is not None
    ]


@pytest.fixture(scope="session")
def run(compile_pack, tmp_path_factory):
    model = write_with_vocabulary(tmp_path_factory.mktemp("model"), TOKENS, layers=1)
    pack = compile_pack(model, "--target", "lavapipe")
    return lambda *jobs: Program("grammar_driver").json(pack, input=json.dumps(jobs))["results"]


def check_walks(schema, result):
    assert "error" not in result, schema
    for text in finished(result):
        assert is_valid(schema, json.loads(text)), (schema, text)


def check_both_ways(run, cases, walks=10):
    """Each case is a schema and texts, which are accepted if and only if they are valid."""
    results = run(*(job(schema, texts, walks=walks, check=True) for schema, texts in cases))
    for (schema, texts), result in zip(cases, results, strict=True):
        expected = {text: is_valid(schema, json.loads(text)) for text in texts}
        assert dict(zip(texts, result["accepted"], strict=False)) == expected, (schema, result.get("error"))
        check_walks(schema, result)
        assert finished(result), schema


@pytest.mark.parametrize("instance", MODELS, ids=lambda instance: type(instance).__name__)
def test_pydantic_models(run, instance):
    value = instance.model_dump(mode="json")
    texts = [
        instance.model_dump_json(),
        dumps(value),
        dumps(value, indent=4),
        dumps(value, indent="\t"),
        "{}",
    ]
    check_both_ways(run, [(instance.model_json_schema(), texts)], walks=40)


def test_zod_and_older_drafts(run):
    value = {"n": -9007199254740991, "tags": {"x": True, "": False}, "day": "2020-02-29"}
    changes = [
        {},
        {"day": None},
        {"day": "2021-02-29"},
        {"day": "1999-01-01"},
        {"n": 2**53},
        {"tags": {"x": 1}},
    ]
    older = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "items": [{"$ref": "#/definitions/a~1b%20c"}, {"anyOf": [{"not": {}}, {"$ref": "#/items/0"}]}],
        "additionalItems": {"type": "null"},
        "definitions": {"a/b c": {"type": "integer", "x-note": 1}},
    }
    check_both_ways(
        run,
        [
            (ZOD, [dumps(value | change) for change in changes]),
            (older, ["[1, 2, null]", "[1, null]", "[1, 2, 3]"]),
        ],
    )


def test_random_schemas_in_both_directions(run):
    rng = random.Random(0)
    cases = [(random_schema(rng), [random_value(rng) for _ in range(25)]) for _ in range(400)]
    jobs = [
        job(schema, [text for v in values for text in spellings(v)], walks=4, check=True)
        for schema, values in cases
    ]
    compiled = valid = walked = 0
    for (schema, values), result in zip(cases, run(*jobs), strict=True):
        expected = [is_valid(schema, value) for value in values]
        if "error" in result:
            assert "no reply can satisfy" in result["error"] and not any(expected), (schema, result["error"])
            continue
        answers = iter(result["accepted"])
        for value, is_expected in zip(values, expected, strict=True):
            assert bool(sum(next(answers) for _ in spellings(value))) == is_expected, (schema, value)
        check_walks(schema, result)
        compiled, valid, walked = compiled + 1, valid + sum(expected), walked + len(finished(result))
    assert compiled > 250 and valid > 2000 and walked > 1000


def test_number_bounds(run):
    rng = random.Random(0)
    bounds = [0, 1, -1, 9, 10, 99, 100, -1000, 0.1, -0.1, 0.3, 1 / 3, 2.5, 99.99, 1e-7, 123456.789, -(10**15)]
    cases = []
    for _ in range(150):
        low, high = sorted(rng.sample(bounds, 2))
        kind = "integer" if high - low > 2 and rng.random() < 0.4 else "number"
        limits = [
            (rng.choice(["minimum", "exclusiveMinimum"]), low),
            (rng.choice(["maximum", "exclusiveMaximum"]), high),
        ]
        values = [math.floor(bound) + step for bound in (low, high) for step in (-1, 0, 1)] + bounds
        values += [math.nextafter(bound, side) for bound in (low, high) for side in (-math.inf, math.inf)]
        texts = [text for text in map(dumps, values) if "e" not in text]
        cases.append(({"type": kind, **dict(rng.sample(limits, rng.randint(1, 2)))}, texts))
    cases.append(
        ({"type": "number", "exclusiveMinimum": 1e-30, "maximum": 3.3e-19}, ["0", "0.0000000000000000003"])
    )
    cases.append(({"type": "integer", "minimum": 0, "maximum": 2**64 - 1}, ["0", "-1", "123456789012345"]))
    check_both_ways(run, cases)


def test_bounded_numbers_may_have_exponents(run):
    texts = ["6.02e23", "6.02E+23", "1e-07", "-1e-7", "9.9e-31", "1e20", "5e2", "-3e38", "-4e38", "1e0"]
    bounds = [{"exclusiveMinimum": 0}, {"exclusiveMinimum": 1e21}, {"minimum": -1e39, "maximum": 1e-6}]
    bounds += [{"exclusiveMinimum": 0, "exclusiveMaximum": 1e-25}, {"minimum": 1, "maximum": 1000}]
    check_both_ways(run, [({"type": "number"} | each, texts) for each in bounds])


def test_multiples(run):
    texts = [
        "0",
        "5",
        "-15",
        "7",
        "100",
        "3000",
        "3600",
        "7200",
        "1024",
        "0.5",
        "2.25",
        "-1.50",
        "0.3",
        "0.07",
    ]
    steps = ["1", "5", "7", "1000", "3600", "0.5", "0.25", "0.1", "0.01", "2.5"]
    results = run(
        *(job({"type": "number", "multipleOf": json.loads(s)}, texts, values=texts, walks=20) for s in steps)
    )
    for step, result in zip(map(Fraction, steps), results, strict=True):
        assert result["accepted"] == result["valid"] == [Fraction(text) % step == 0 for text in texts]
        assert {Fraction(text) % step for text in finished(result)} == {0}


def test_keywords_that_masks_enforce_in_their_usual_forms(run):
    integer, letters = {"type": "integer"}, {"enum": ["a", "b", "c"]}
    draft4 = {"$schema": "http://json-schema.org/draft-04/schema#", "type": "number"}
    cases = [
        (
            {"type": "array", "items": letters, "uniqueItems": True, "minItems": 2},
            [["c", "a"], ["a", "b", "a"], ["a"]],
        ),
        (
            {"type": "object", "maxProperties": 2, "additionalProperties": integer},
            [{}, {"a": 1, "b": 2}, {"a": 1, "b": 2, "c": 3}],
        ),
        ({"type": "object", "minProperties": 1, "additionalProperties": integer}, [{}, {"a": 1}]),
        (
            {"type": "object", "patternProperties": {"^x": integer}, "additionalProperties": STRING},
            [{"x": 1, "y": ""}, {"x": ""}, {"y": 1}],
        ),
        (
            {
                "type": "object",
                "propertyNames": {"anyOf": [letters, {"pattern": "^x$"}]},
                "additionalProperties": integer,
            },
            [{"a": 1, "x": 1}, {"y": 1}],
        ),
        ({"not": {"type": ["string", "array", "object", "number"]}}, [None, True, "", 1]),
        ({"type": "integer", "minimum": 0, "maximum": 3, "not": {"const": 1}}, [0, 1, 2]),
        (STRING | {"pattern": "^[ab]{1,2}$", "not": {"enum": ["a", "ab"]}}, ["a", "b", "ab", "aa"]),
        (
            {"enum": [[1], [1, 1], {"a": 1}, {}], "uniqueItems": True, "required": ["a"]},
            [[1], [1, 1], {"a": 1}, {}],
        ),
        (
            draft4 | {"minimum": 0, "exclusiveMinimum": True, "maximum": 1, "exclusiveMaximum": False},
            [0, 0.5, 1],
        ),
        (integer | {"format": "int32", "$id": "n", "unit": {"type": 3}}, [1, ""]),
    ]
    check_both_ways(run, [(schema, list(map(dumps, values))) for schema, values in cases])


def test_the_validator_on_random_schemas(run):
    rng = random.Random(1)
    cases = [(random_schema(rng, is_exact=False), [random_value(rng) for _ in range(20)]) for _ in range(600)]
    results = run(*(job(schema, values=list(map(dumps, values)), walks=1) for schema, values in cases))
    for (schema, values), result in zip(cases, results, strict=True):
        assert result["valid"] == [is_valid(schema, value) for value in values], (schema, values)
        assert "no reply can satisfy" in result.get("error", "no reply can satisfy"), schema
    assert 3000 < sum(sum(result["valid"]) for result in results) < 9000


def test_a_recursive_union_is_validated_in_linear_time(run):
    branches = [{"type": "array", "prefixItems": [{"$ref": "#"}, {"const": n}]} for n in range(4)]
    texts = ["[" * 60 + "]" + f", {last}]" * 59 for last in (3, 4)]
    assert run(job({"anyOf": branches}, values=texts))[0]["valid"] == [True, False]


PATTERNS = [
    "",
    "ab",
    "^a|b$",
    r"^\d{2,3}$",
    "^(a|ab)(b?)*$",
    "^(a*)+b$",
    "^(a?){2,3}$",
    r"^[^\W\d]+$",
    r"^\S\s\D$",
    "^.{2}$",
    r'^["\\\n-]+?$',
    r"^[\x01-\u00e9]b{0}$",
    "^[é-🙂]",
    r"^(?:a\.|(?P<x>1)){2,}$",
    "^[^a-b1]*$",
    "^(|a)b$",
    "^(?=.*a)(?=.*1).+$",
    "^(?!ab)[ab]+$",
    r"^(?!^[.]*$)(1{0,2}|(?=[1.]{1,3}$)1*\.1*)$",
    "(^| )a($|b)",
    "(?i)^[A-B]{,2}$",
    r"\A[\]a]?b\Z",
]
LOOSE_PATTERNS = [r"\bab?\b", r"a\B", "(?<=a)b", "(?<!a)b$", r"^(a|b1)\1", "^((?!ab).)*$", "^(a(b|$)){2}"]


def test_patterns(run):
    rng = random.Random(0)
    strings = ["".join(rng.choices('aaabb11 ."\\\x01é模🙂', k=rng.randrange(5))) for _ in range(150)]
    schemas = [
        STRING | {"pattern": pattern} for pattern in PATTERNS if "D" not in pattern and "W" not in pattern
    ]
    schemas += [STRING | {"pattern": "^[ab]+$|1", "minLength": 2, "maxLength": 3}]
    check_both_ways(run, [(schema, list(map(dumps, strings))) for schema in schemas])
    in_ascii = [dumps(string) for string in strings if string.isascii()]
    check_both_ways(run, [(STRING | {"pattern": pattern}, in_ascii) for pattern in PATTERNS], walks=30)
    patterns = PATTERNS + LOOSE_PATTERNS
    results = run(*(job(STRING | {"pattern": pattern}, in_ascii, values=in_ascii) for pattern in patterns))
    for pattern, result in zip(patterns, results, strict=True):
        assert result["valid"] == [bool(re.search(pattern, json.loads(text))) for text in in_ascii], pattern
        assert all(
            is_accepted >= valid
            for is_accepted, valid in zip(result["accepted"], result["valid"], strict=True)
        )


def test_unicode_classes_hold_only_their_members(run):
    names = [
        "L",
        "Lu",
        "Ll",
        "M",
        "N",
        "P",
        "S",
        "Z",
        "Han",
        "Extended_Pictographic",
        "Emoji_Component",
        "Regional_Indicator",
    ]
    texts = [
        dumps(chr(code))
        for code in [*range(32, 0x600, 3), *range(0x600, 0x1FA00, 61)]
        if not 0xD800 <= code < 0xE000
    ]
    for sign in "pP":
        patterns = [f"^\\{sign}{{{name}}}$" for name in names]
        for pattern, result in zip(
            patterns, run(*(job(STRING | {"pattern": p}, texts, walks=20) for p in patterns)), strict=True
        ):
            taken = [text for text, is_taken in zip(texts, result["accepted"], strict=True) if is_taken]
            assert all(regex.search(pattern, json.loads(text)) for text in taken + finished(result)), pattern


FORMATS = {
    "date": [
        f"{year:04}-{month:02}-{day}"
        for year in (0, 1900, 2000, 2023, 2024)
        for month in range(14)
        for day in range(28, 33)
    ],
    "time": ["23:59:59.5+01:30", "24:00:00Z", "12:00:00"],
    "date-time": [datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC).isoformat(), "2024-01-02"],
    "uuid": ["123e4567-e89b-12d3-A456-426614174000", "123e4567"],
    "ipv4": ["255.0.10.199", "256.1.1.1", "01.1.1.1"],
    "ipv6": [
        "::",
        "::1",
        "fe80::1:2",
        "1:2:3:4:5:6:7:8",
        "1:2:3:4:5:6:7::",
        "::ffff:1.2.3.4",
        "1::2::3",
        "1:2",
    ],
    "email": ["a.b+c@mail.example.org", "a"],
    "uri": ["https://example.org:8080/a%20b?c=d#e", "http://localhost", "a b"],
}


def test_formats(run):
    check_both_ways(
        run, [(STRING | {"format": name}, list(map(dumps, texts))) for name, texts in FORMATS.items()], 30
    )


FIELDS = [
    datetime.timedelta, datetime.time, datetime.datetime, pydantic.UUID1, pydantic.UUID4, pydantic.HttpUrl,
    pydantic.IPvAnyAddress, pydantic.IPvAnyInterface, ipaddress.IPv6Address, pathlib.Path, pydantic.SecretStr,
    pydantic.Base64Bytes, pydantic.Base64UrlBytes, pydantic.conint(multiple_of=5, gt=0), set[Colour],
    pydantic.confloat(multiple_of=0.1, ge=0, le=1), dict[pydantic.constr(pattern="^x"), int], tuple[int, str],
]  # fmt: skip


def test_pydantic_takes_what_masks_allow(run):
    adapters = [pydantic.TypeAdapter(field) for field in FIELDS]
    for adapter, result in zip(
        adapters, run(*(job(each.json_schema(), walks=20) for each in adapters)), strict=True
    ):
        assert [adapter.validate_json(text) for text in finished(result)], adapter


def test_lengths_count_characters(run):
    strings = ["é🙂\n"[:count] for count in range(4)] + ["a" * count for count in (31, 32, 33, 34, 40, 41)]
    texts = [json.dumps(string, ensure_ascii=escapes) for string in strings for escapes in (True, False)]
    check_both_ways(run, [(STRING | {"minLength": 2, "maxLength": most}, texts) for most in (2, 3, 33, 40)])
    texts = [dumps(unit * count) for unit in ("a", "é🙂") for count in (1, 20, 25, 26, 50, 51)]
    check_both_ways(
        run, [(STRING | {"pattern": pattern}, texts) for pattern in ("^.{2,50}$", "^(a|é🙂){0,25}a?$")]
    )
    check_both_ways(
        run, [({"anyOf": [STRING | {"maxLength": 20}, STRING | {"pattern": "^a{0,26}$"}]}, texts)]
    )
    check_both_ways(run, [({"anyOf": [STRING | {"maxLength": 2}, {"const": "a" * 25}]}, texts)])


def test_only_json_with_little_space_is_accepted(run):
    good = ['{"a":[{"\\/\\uD83D\\ude42":-0.5E+10}]}', '{\n\n"a": 1,\n' + " " * 32 + '"b": [ ]\n}']
    bad = ["[]", " {}", "{} ", "{  }", "{\n\n\n}", "{\n" + " " * 33 + "}", '{"a":1,}', '{"a":01}', '{"a":1.}']
    bad += [f'{{"a":"{text}"}}' for text in ("\n", "\\x", "\\ud83d", "\\ude42", CONTROL, STOP)]
    bad += ['{"a":' + "1" * 21 + "}"]
    [result] = run(job({"type": "object"}, good + bad, walks=100, check=True))
    assert result["accepted"] == [True] * len(good) + [False] * len(bad)
    check_walks({"type": "object"}, result)


def test_other_properties_come_only_when_asked_for_and_never_repeat_a_name(run):
    schema = {"type": "object", "properties": {"a": {"type": "null"}}}
    texts = ['{"a": null}', '{"a": null, "ab": 1}', '{"a": null, "a": 1}', '{"\\u0061": 1}']
    silent, open_ = run(job(schema, texts), job(schema | {"additionalProperties": True}, texts))
    assert silent["accepted"] == [True, False, False, False]
    assert open_["accepted"] == [True, True, False, False]


def test_nullable(run):
    [result] = run(job({"type": "integer", "nullable": True}, ["null", "1", '""']))
    assert result["accepted"] == [True, True, False]


def test_alternatives_that_begin_alike_may_nest_deeply(run):
    node = {
        "anyOf": [
            {"type": "array", "prefixItems": [{"$ref": "#"}, {"const": n}], "items": False} for n in range(4)
        ]
    }
    [result] = run(job(node, ["[" * 300 + "]" + ", 3]" * 299, "[" * 300 + "]" + ", 4]" * 299]))
    assert result["accepted"] == [True, False]


def test_states_are_collected_in_a_long_reply(run):
    schema = {"type": "array", "items": {"type": "array", "items": STRING | {"maxLength": 20000}}}
    [result] = run(job(schema, [dumps([["b" * count]]) for count in (20000, 20001)]))
    assert result["accepted"] == [True, False]


def test_choices(run):
    choices = ["", "a", "ab", 'é🙂"', "true,null]"]
    [result] = run(
        {"parts": [["choice", choices]], "texts": [*choices, "b", "aa", CONTROL], "walks": 200, "check": True}
    )
    assert result["accepted"] == [True] * 5 + [False] * 3
    assert set(finished(result)) == set(choices)


@pytest.mark.parametrize("tag", ["</p>", "aab", CONTROL])
def test_a_sequence_of_parts(run, tag):
    parts = [
        ["text", CONTROL + "="],
        ["choice", ["f", "g"]],
        ["space"],
        ["json", '{"type": "null"}'],
        ["until", tag],
    ]
    insides = {"": True, "a é\n<</a": True, tag: False, STOP: False, CONTROL: False}
    [result] = run(
        {
            "parts": parts,
            "texts": [f"{CONTROL}=g null{text}{tag}" for text in insides],
            "walks": 50,
            "check": True,
        }
    )
    assert result["accepted"] == list(insides.values())
    spelt = TOKENS + [token.encode() for token in SPECIAL_TOKENS]
    texts = [b"".join(spelt[token] for token in walk).decode() for walk in result["walks"] if walk]
    assert texts
    for text in texts:
        inside = re.fullmatch(rf"{re.escape(CONTROL)}=[fg]\s*null(.*)", text, re.DOTALL)[1]
        assert inside.index(tag) == len(inside) - len(tag)


def test_a_byte_that_has_no_token_is_no_dead_end(compile_pack, tmp_path):
    model = write_with_vocabulary(
        tmp_path, [token for token in TOKENS if token not in (b"z", b"\xf0")], layers=1
    )
    jobs = [job({"enum": ["az", "ab"]}, walks=20), job({"const": "az"}), job(STRING, walks=5, check=True)]
    some, none, _ = Program("grammar_driver").json(
        compile_pack(model, "--target", "lavapipe"), input=json.dumps(jobs)
    )["results"]
    assert all(some["walks"]) and "no reply can satisfy" in none["error"]


def test_a_sentencepiece_vocabulary(compile_pack, tmp_path):
    tokenizer = sentencepiece()
    model = write_checkpoint(tmp_path, layers=1, vocab=tokenizer.get_vocab_size())
    tokenizer.save(str(model / "tokenizer.json"))
    (model / "tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    pack = compile_pack(model, "--target", "lavapipe")
    schema = MODELS[0].model_json_schema()
    parts = [["space"], ["json", json.dumps(schema)]]
    jobs = [{"parts": parts, "texts": [MODELS[0].model_dump_json(indent=4)], "walks": 20, "check": True}]
    [result] = Program("grammar_driver").json(pack, input=json.dumps(jobs))["results"]
    assert result["accepted"] == [True]
    for walk in result["walks"]:
        assert is_valid(schema, json.loads(tokenizer.decode(walk, skip_special_tokens=False)))


def nested(depth, wrap):
    return wrap(nested(depth - 1, wrap)) if depth else {}


REFUSALS = [
    (
        {"properties": {"a": {"not": {"$dynamicRef": "#a"}}}},
        '"$dynamicRef" at #/properties/a/not is not supported',
    ),
    ({"multipleOf": 0}, '"multipleOf" at # must be a positive number'),
    ({"patternProperties": {"(": {}}}, '"patternProperties" at # lacks a )'),
    ({"type": "text"}, '"type" at # must name JSON types'),
    ({"minItems": -1}, '"minItems" at # must be a whole number'),
    ({"required": True}, '"required" at # must be a list of strings'),
    ({"anyOf": [{}, 3]}, "at #/anyOf/1 must be an object, true or false"),
    ({"$ref": "other.json"}, '"$ref" at # does not point'),
    ({"$ref": "#/$defs/a"}, '"$ref" at # does not point'),
    ({"$ref": "#"}, "refers to itself"),
    ({"anyOf": [{"$ref": "#"}, STRING]}, "refers to itself"),
    ({"pattern": "(?m)a"}, '"pattern" at # has a flag'),
    ({"pattern": r"\p{Runic}"}, "class that is not known"),
    *(
        ({"pattern": pattern}, '"pattern" at #')
        for pattern in ["(", ")", "[a", "a{2,1}", "*", r"\1", "[b-a]", "\\", "(" * 99]
    ),
    (False, "no reply can satisfy"),
    ({"enum": []}, "no reply can satisfy"),
    ({"const": 2**70, "maximum": 2**65}, "no reply can satisfy"),
    ({"type": "integer", "minimum": 1.2, "maximum": 1.8}, "no reply can satisfy"),
    ({"type": "string", "pattern": "^abc$", "maxLength": 2}, "no reply can satisfy"),
    ({"type": "object", "required": ["a"], "additionalProperties": False}, "no reply can satisfy"),
    ({"type": "array", "items": {"$ref": "#"}, "minItems": 1}, "no reply can satisfy"),
    (nested(101, lambda inner: {"items": inner}), "too large, deep or ambiguous"),
    ({"const": "a" * 500_000}, "too large, deep or ambiguous"),
    (
        {"allOf": [{"anyOf": [{"minimum": n}, {"maximum": n}]} for n in range(15)]},
        "too large, deep or ambiguous",
    ),
    ({"properties": {"a" + "é" * 999: {"type": 1}}}, "must name JSON types"),
]


def test_refusals_name_their_cause(run):
    jobs = [job(schema) for schema, _ in REFUSALS] + [{"parts": [["choice", []]]}]
    messages = [message for _, message in REFUSALS] + ["no reply can satisfy"]
    for message, result in zip(messages, run(*jobs), strict=True):
        assert message in result.get("error", ""), message


def test_large_schemas_are_enforced_as_far_as_they_fit(run):
    def record(count, field):
        return {"properties": dict.fromkeys(map(str, range(count)), field)}

    schemas = [
        {"oneOf": [{"const": number, "title": ""} for number in range(5000)]},
        record(40, {"uniqueItems": True, "items": {"enum": list(range(10))}}),
        record(40, {"pattern": "a.{30}$", "minLength": 1}),
    ]
    assert not any("error" in result for result in run(*map(job, schemas)))


def test_each_allocation_may_fail(run):
    schemas = [ZOD, MODELS[0].model_json_schema()]
    tagged = {"parts": [["text", CONTROL], ["until", "</p>"]], "walks": 1, "starve": True}
    assert not any(
        "error" in result for result in run(tagged, *(job(s, walks=1, starve=True) for s in schemas))
    )
