"""The Jinja compiler and the template VM, against the Jinja2 environment that transformers uses."""

import datetime
import itertools
import json
import random
import struct

import pytest
from transformers.utils.chat_template_utils import _compile_jinja_template

from conversations import TEMPLATES, conversation
from programs import ROOT, Program

NOW = datetime.datetime(2025, 3, 4, 17, 6, 9)  # the driver's date
HELLO = [{"role": "user", "content": "Hello"}]
VARIABLES = {
    "s": "  Héllo, wörld 世界!\n",
    "n": 7,
    "xs": [3, 1, 2],
    "words": ["pear", "Apple", "fig", "apple"],
    "d": {"b": 1, "a": [True, None, 1.5], "C": {"x": "it's"}},
    "rows": [{"k": "u", "v": {"w": 2}}, {"k": "t", "v": {"w": 1}}, {"k": "u", "v": {"w": 3}, "z": 0}],
    "nil": None,
}


def run(cases):
    return Program("template_driver").json(input=json.dumps(cases))


def case(template, variables=VARIABLES, messages=HELLO, **extra):
    request = json.dumps({"messages": messages, "chat_template_kwargs": variables})
    return {"template": template, "request": request, **extra}


def jinja2_text(template, variables):
    try:
        return _compile_jinja_template(template).render(
            messages=HELLO, strftime_now=NOW.strftime, **variables
        )
    except Exception:
        return None


def compare(templates, variables=VARIABLES):
    """Both must give the same text, or both fail. Returns how many gave text."""
    results = run([case(template, variables) for template in templates])
    wrong = [
        (template, expected, result)
        for template, result in zip(templates, results, strict=True)
        if result.get("text") != (expected := jinja2_text(template, variables))
    ]
    assert not wrong, "\n".join(map(repr, wrong[:20]))
    return sum("text" in result for result in results)


def one_line_templates(name):
    return (ROOT / "tests/templates" / name).read_text(encoding="utf-8").splitlines()


EXPRESSIONS = one_line_templates("expressions.txt")
STATEMENTS = one_line_templates("statements.txt")
FAILURES = one_line_templates("failures.txt")


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
def test_expressions():
    assert compare(EXPRESSIONS) == len(EXPRESSIONS)


def test_statements():
    assert compare(STATEMENTS) == len(STATEMENTS)


def test_the_library_knows_every_name_that_jinja2_has():
    """Only a name that Jinja2 lacks too may wait to fail until it is reached."""
    environment = _compile_jinja_template("").environment
    changers = {"append", "clear", "extend", "insert", "pop", "popitem", "remove", "reverse", "sort"}
    changers |= {"setdefault", "update"}
    methods = {*dir(str), *dir(list), *dir(dict)} - changers  # the sandbox forbids those
    calls = [f"s | {name}" for name in environment.filters] + [f"s is {name}" for name in environment.tests]
    calls += [f"{name}()" for name in environment.globals] + [
        f"s.{name}()" for name in methods if name[0] != "_"
    ]
    results = run([case(f"{{% if n %}}{{{{ {call} }}}}{{% endif %}}") for call in calls])
    assert [result for result in results if "is not supported" in result.get("error", "")] == []


def test_what_fails_in_jinja2_fails():
    assert compare(FAILURES) == 0


def test_type_tests():
    values = ["missing", "nil", "true", "false", "0", "1", "1.0", "s", "xs", "(1,)", "d", "xs | select"]
    names = "defined undefined none boolean true false integer float number string mapping iterable sequence"
    templates = [f"{{{{ {', '.join(f'{value} is {name}' for value in values)} }}}}" for name in names.split()]
    assert compare(templates) == len(templates)


def test_slices():
    bounds, steps = ["", "0", "2", "9", "-1", "-3", "-9"], ["", "1", "2", "-1", "-2"]
    templates = [
        "".join(
            f"{{{{ xs[{start}:{stop}:{step}] }}}}{{{{ 'aé世😀b'[{start}:{stop}:{step}] }}}}|"
            for step in steps
        )
        for start, stop in itertools.product(bounds, bounds)
    ]
    assert compare(templates) == len(templates)


def test_whitespace_control():
    rng = random.Random(1)

    def text():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "\u00a0", "a", "é"], k=rng.randrange(4)))

    def tag(opener, body, closer):
        closing_signs = ["", "-"] if closer == "}}" or body == "raw" else ["", "-", "+"]
        return f"{opener}{rng.choice(['', '-', '+'])} {body} {rng.choice(closing_signs)}{closer}{text()}"

    pieces = [
        lambda: tag("{{", "n", "}}"),
        lambda: tag("{#", "note", "#}"),
        lambda: tag("{%", "if n", "%}") + tag("{%", "endif", "%}"),
        lambda: tag("{%", "raw", "%}") + tag("{%", "endraw", "%}"),
    ]
    templates = [text() + "".join(rng.choice(pieces)() for _ in range(3)) for _ in range(600)]
    assert compare(templates) == len(templates)


def test_numbers_print_as_in_python():
    rng = random.Random(2)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(1000)]
    floats += [round(rng.uniform(-1, 1), 3) * 10.0**power for power in range(-8, 20)]
    numbers = [x for x in floats if x - x == 0] + [0.0, -0.0, 1e16, 1e-4, 5e-324, 2**63 - 1, -(2**63), 2**64]
    assert compare(["{{ numbers }}", "{{ numbers | tojson }}"], {"numbers": numbers}) == 2


@pytest.mark.parametrize(
    ("construct", "message"),
    [
        ("{% include 'other' %}", "the tag 'include' is not supported"),
        ("{% call f() %}{% endcall %}", "the tag 'call' is not supported"),
        ("{{ s | wordwrap }}", "the filter 'wordwrap' is not supported"),
        ("{{ xs | map('_key', 1) }}", "the filter '_key' is not supported"),
        ("{{ s is callable }}", "the test 'callable' is not supported"),
        ("{{ xs.append(1) }}", "the method 'append' is not supported"),
        ("{{ _raise('a') }}", "the function '_raise' is not supported"),
        ("{{ xs | tojson(color=1) }}", "the argument 'color' of 'tojson' is not supported"),
        ("{{ xs | select(name) }}", "named by a literal"),
        ("{{ s | replace('a') }}", "needs the argument 'new'"),
        ("{% if nil %}{{ xs | batch(2) }}{% endif %}", "the filter 'batch' is not supported"),
        ("{{ '%5.2f' % n }}", "formatting a string"),
        ("{{ '{:>4}'.format(n) }}", "the format field {:>4}"),
        ("{{ range }}", "without calling it"),
        ("{% for x in xs recursive %}{% endfor %}", "recursive loops"),
        ("{% for x in xs %}{% macro f() %}{% endmacro %}{% endfor %}", "a macro inside a loop"),
        ("{% break %}", "only in a loop"),
        ("{% set 1 = 2 %}", "can be assigned to"),
        ("{% if n %}", "not closed"),
        ("{% if n %}{% endfor %}", "expected 'endif', found 'endfor'"),
        ("{% endif %}", "belongs to no open block"),
        ("{{ 'a }}", "a string is not closed"),
        ("{{ (1 }}", "not closed"),
        ("{{ 1 + }}", "expected a value"),
        pytest.param("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "nested too deeply", id="parentheses"),
        pytest.param("{{ 1" + " + 1" * 5000 + " }}", "nested too deeply", id="chain"),
        pytest.param("{{ " + "1 < (" * 40 + "1" + ") < 1" * 40 + " }}", "too large", id="doubling"),
    ],
)
def test_refusals_name_the_construct_and_its_line(construct, message):
    (result,) = run([case("{# one\r\ntwo #}\n{{ '\n' }}\n" + construct + "\n\n")])
    assert result["compile_error"].startswith("test: line 5: ")
    assert message in result["compile_error"]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("\n{{ messages[0].nope + 'a' }}", "line 2: 'nope' is undefined"),
        ("{{ raise_exception('Roles must alternate') }}", "rejects the conversation: Roles must alternate"),
        ("{% set r = range(9999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "more steps"),
        ("{{ 'ab' * 10 ** 12 }}", "more memory"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "macros are nested"),
        (
            "{% set n = namespace(x=0) %}{% for _ in range(999) %}{% set n.x=[n.x] %}{% endfor %}{{n.x}}",
            "nested",
        ),
        ("\n{% if n %}{{ s | from_json }}{% endif %}", "line 2: the filter 'from_json' is not supported"),
        ("{{ 2 ** 64 }}", "64 bits"),
        ("{{ strftime_now('%c') }}", "does not support %c"),
    ],
)
def test_rendering_is_bounded_and_says_why_it_fails(template, message):
    assert message in run([case(template)])[0]["error"]


@pytest.mark.parametrize(
    ("expression", "plain"),
    [
        ("'<' + m.role + '>' + m.content ~ '</>'", [" a<é>\n"]),
        ("m.content.strip().replace('é', '|')", ["a<", ">"]),
        ("m.content.split('<') | reverse | join('<')", ["é>\n", " a"]),
        ("m.content[::-1] | trim | upper", [">é<A"]),
        ("[m.content] | tojson(true)", [" a<\\u00e9>\\n"]),
        ("[m.content]", [" a<é>\\n"]),
        ("quote(m.name)", ["n"]),
    ],
)
def test_origin_follows_each_character(expression, plain):
    template = (
        "{% macro quote(x) %}'{{ x }}'{% endmacro %}{% for m in messages %}{{ "
        + expression
        + " }}{% endfor %}"
    )
    messages = [{"role": role, "content": " a<é>\n", "name": "n"} for role in ("user", "assistant")]
    for message in messages:
        assert run([case(template, {}, [message])])[0]["plain"] == plain


def test_damaged_bytecode_ends_in_a_status():
    cases = [case(line, damage=150) for line in EXPRESSIONS + STATEMENTS]
    for seed, path in enumerate(TEMPLATES):
        cases.append({"template": path.read_text(), "request": json.dumps(conversation(seed)), "damage": 300})
    results = run(cases)
    for status in ("ok", "argument", "pack", "unsupported"):
        assert sum(result["statuses"][status] for result in results) > 50


def test_damaged_source_ends_in_a_message():
    rng = random.Random(3)
    sources = EXPRESSIONS + STATEMENTS
    cases = []
    for source in rng.choices(sources, k=2000):
        cut, other = rng.randrange(len(source)), rng.choice(sources)
        start = rng.randrange(len(other))
        cases.append(
            case(source[:cut] + other[start : start + rng.randrange(9)] + source[cut + rng.randrange(9) :])
        )
    outcomes = {next(iter(result)) for result in run(cases)}
    assert outcomes == {"text", "error", "compile_error"}
