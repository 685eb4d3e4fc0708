"""Tool calls in libingot_chat, with a scripted model. The oracle is what transformers renders for a call."""

import functools
import json

import jsonschema
import pytest
from transformers import AutoTokenizer

from conversations import ARGUMENTS as VALUES
from conversations import apply_chat_template
from replies import ARGUMENTS, outcome, user

MINICPM = "minicpm5-2B"
FAMILIES = ["minicpm5-1B", MINICPM, "qwen2_5", "qwen3", "qwen3_5_think", "qwen3_coder", "llama3_1"]
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


def tool(name, properties, required=(), **more):
    parameters = {
        "type": "object",
        "properties": properties,
        "required": [*required],
        "additionalProperties": False,
    }
    return {
        "type": "function",
        "function": {"name": name, "description": "", "parameters": parameters, **more},
    }


TOOLS = [tool("get", {"s": {"type": "string"}, "n": {"type": "integer"}}, ["s"]), tool("get_time", {})]


@functools.cache
def oracle(folder):
    return AutoTokenizer.from_pretrained(folder, bos_token="")


def as_written(model, tools, calls, content="", reasoning=None):
    """What the template writes for this reply, between the generation prompt and the end of the turn."""
    calls = [
        {"type": "function", "function": {"name": name, "arguments": arguments}} for name, arguments in calls
    ]
    message = {"role": "assistant", "content": content, "tool_calls": calls, "reasoning_content": reasoning}
    request = {"messages": [user()], "tools": tools}
    prompt = apply_chat_template(oracle(model.folder), request)
    request |= {"messages": [user(), message], "add_generation_prompt": False}
    whole = apply_chat_template(oracle(model.folder), request)
    assert whole.startswith(prompt)
    return whole[len(prompt) :].removesuffix("<|im_end|>\n").removesuffix("<|eot_id|>")


@pytest.mark.parametrize("name", FAMILIES)
def test_what_a_template_writes_reads_back(scripted, name):
    model = scripted(name)
    for value in [
        *VALUES,
        "a]]>b <x>",
        "True",
        '{"a": "}\\"<"}',
        ['it\'s "so"\\', "\x01é", {"True": "None"}],
    ]:
        tools = [tool("f", {"v": {"type": TYPES.get(type(value), "null")}, "ü": {"type": "string"}})]
        calls = [("f", {"v": value, "ü": "1"})]
        _, content, parsed, finish = model.parse(
            as_written(model, tools, calls), every_cut=False, tools=tools
        )
        assert (content, json.dumps(parsed), finish) == ("", json.dumps(calls), "tool_calls")


@pytest.mark.parametrize("name", FAMILIES)
def test_every_cut_of_a_whole_reply(scripted, name):
    model = scripted(name)
    calls = [("get", {"s": "a<é", "n": -1}), ("get_time", {})][: 1 if "llama" in name else 2]
    content = "" if "llama" in name else "One < two."
    reasoning = "Hm." if name in ("minicpm5-1B", MINICPM, "qwen3", "qwen3_5_think") else ""
    text = as_written(model, TOOLS, calls, content, reasoning)
    assert model.parse(text, tools=TOOLS) == (reasoning, content, calls, "tool_calls")
    assert model.parse(text, False, tools=TOOLS, parallel_tool_calls=False)[2:] == (calls[:1], "tool_calls")
    unoffered = model.reply(text, tools=TOOLS, tool_choice="none")
    assert not unoffered["calls"] and unoffered["prompt"] == model.reply()["prompt"]


XML = '<function name="get"><param name="s">'
TAG = '<tool_call>\n{"name": "get", "arguments": '
DEVIATIONS = [
    (MINICPM, "<function name='get' >\n <arguments><param name='s'> <![CDATA[a]]> </param>\n"
     "</arguments></function>\n", "", [("get", {"s": "a"})]),
    (MINICPM, XML + 'a</param><param name="n">many</param><param name="x">[1]</param></function> Done.',
     " Done.", [("get", {"s": "a", "n": "many", "x": [1]})]),
    (MINICPM, XML + "a</param>", "", [("get", {"s": "a"})]),
    (MINICPM, XML + "a</par", "", [("get", '{"s": "a</par')]),
    (MINICPM, XML + 'a</param><param name="n">1', "", [("get", '{"s": "a", "n": 1')]),
    (MINICPM, XML + "a</param> oops</function>", " oops</function>", [("get", '{"s": "a"')]),
    (MINICPM, XML + "a</param><param name='n<", "<param name='n<", [("get", '{"s": "a"')]),
    (MINICPM, 'a\n<function name="put"></function>', None, []),
    (MINICPM, "a <function> <func", None, []),
    ("qwen3", '<tool_call>{ "name":"get","arguments":{"s":"}"}}</tool_call>', "", [("get", {"s": "}"})]),
    ("qwen3", '<tool_call>\n{"name": "get_time"}\n</tool_call>', "", [("get_time", {})]),
    ("qwen3", TAG + "{}\n</tool_call>", "", [("get", {})]),
    ("qwen3", TAG + "{}}", "", [("get", {})]),
    ("qwen3", TAG + '{"s": 1\n</tool_call>', "", [("get", '{"s": 1\n')]),
    ("qwen3", TAG + "{s: 1}}\n</tool_call>b", "b", [("get", "{s: 1}")]),
    ("qwen3", TAG + '{"s": "a', "", [("get", '{"s": "a')]),
    ("qwen3", TAG + '"{s"}\n</tool_call>', "", [("get", "{s")]),
    ("qwen3", '<tool_call>{"name": "get", "s": "a"}</tool_call>', None, []),
    ("qwen3", '<tool_call>{"arguments": {}, "name": "put"}</tool_call>', None, []),
    ("qwen3", '<tool_call>{"arguments": {"s": "a', None, []),
    ("qwen3", TAG + '{}, "n": 1}', '"n": 1}', [("get", {})]),
    ("qwen3_coder", "<tool_call>\n<function=get_time>\n</function>", "", [("get_time", {})]),
    ("llama3_1", ' {"parameters": {"s": "a"}, "name": "get"}', "", [("get", {"s": "a"})]),
    ("llama3_1", "[1] {}", None, []),
    ("qwen3", '<tool_call>\n{"name": "ge', None, []),
    ("llama3_1", '<|python_tag|>{"type": "function", "name": "get", "parameters": {}}', "", [("get", {})]),
    ("llama3_1", '{"name": "Ada", "age": 36}', None, []),
    ("llama3_1", 'Try {"name": "get", "parameters": {}}', None, []),
]  # fmt: skip


def test_deviations_are_understood_or_kept(scripted):
    for name, text, content, calls in DEVIATIONS:
        finish = "tool_calls" if any(isinstance(arguments, dict) for _, arguments in calls) else "stop"
        expected = ("", text if content is None else content, calls, finish)
        assert scripted(name).parse(text, tools=TOOLS) == expected, text


VALUE = {"s": '</tool_call> {"a\n'}
SPELT = json.dumps(VALUE)
SPELLINGS = [
    f'{{"arguments": {SPELT}, "name": "get"}}',
    json.dumps({"name": "get", "parameters": VALUE}, indent=2),
    f'{{"n\\u0061me" : "g\\u0065t", "arguments" :{SPELT}}}',
    json.dumps({"name": "get", "arguments": SPELT}),
    json.dumps({"id": "1", "why": [{"name": "}"}], "name": "get", "arguments": VALUE, "type": "function"}),
    json.dumps({"type": "function", "function": {"arguments": SPELT, "name": "get"}}),
    json.dumps([{"name": "get", "arguments": VALUE}]),
    repr({"name": "get", "arguments": VALUE}),
    json.dumps({"name": "get", "arguments": VALUE}).replace("\\n", "\n"),
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_call_is_read_as_the_json_that_it_is(scripted, spelling):
    model, call = scripted("qwen3"), ("get", VALUE)
    for text, calls in [
        (f"<tool_call>{spelling}</tool_call>", [call]),
        (f"<tool_call>\n{spelling}", [call]),
        (
            f'<tool_call>{spelling}, {{"name": "get_time", "arguments": null}}\n</tool_',
            [call, ("get_time", {})],
        ),
    ]:
        assert model.parse(text, False, tools=TOOLS) == ("", "", calls, "tool_calls")


@pytest.mark.parametrize(
    ("name", "call"), [("qwen3", TAG + '{"s": "a"}}\n</tool_call>'), (MINICPM, XML + "a</param></function>")]
)
def test_a_call_counts_if_its_reasoning_never_closes(scripted, name, call):
    model, thought = scripted(name), f"Use {call[:11]}."
    text, calls = f"<think>\n{thought}\n{call}", [("get", {"s": "a"})]
    assert model.parse(text, tools=TOOLS) == (thought, "", calls, "tool_calls")
    assert model.parse(f"{text}\n</think>No.", False, tools=TOOLS) == (
        f"{thought}\n{call}",
        "No.",
        [],
        "stop",
    )
    assert outcome(model.reply(text, tools=TOOLS, tool_choice="required")) == (
        thought,
        "",
        calls,
        "tool_calls",
    )
    cut = model.reply([text, "."], tools=TOOLS, max_tokens=2)
    assert outcome(cut) == (f"{thought}\n{call}.", "", [], "length")
    limited = model.reply(text[:-12], tools=TOOLS, thinking_budget=len(model.encode(text[:-12])) - 1)
    assert not limited["calls"] and limited["reasoning"] == f"{thought}\n{call}"[:-12].rstrip()


def test_a_call_that_is_cut_off_is_not_complete(scripted):
    answer = scripted(MINICPM).reply([XML, "a", "b", "</param>"], tools=TOOLS, max_tokens=4)
    assert outcome(answer) == ("", "", [("get", '{"s": "ab"')], "length")
    assert [text for kind, text, _ in answer["events"] if kind == ARGUMENTS] == ['{"s": ', '"', "a", "b", '"']


def test_the_schema_decides_a_tagged_value(scripted):
    nullable = {"anyOf": [{"type": "string"}, {"type": "null"}]}
    for schema, text, value in [
        (nullable, "None", None), (nullable, "12", "12"), ({"$ref": "#/$defs/Zip"}, "12", "12"),
        ({"enum": ["1", "2"]}, "1", "1"), ({"enum": [1, 2]}, " 1\n", 1),
        ({"type": ["string", "integer"]}, "1", 1),
        ({}, "a b", "a b"), ({}, "(1, 'a')", [1, "a"]), ({"type": "boolean"}, "true", True),
        ({"type": "array"}, "<![CDATA[['<']]]>", ["<"]), ({"type": "array"}, "[" * 200, "[" * 200),
        ({}, "['a', 1e999]", "['a', 1e999]"),
    ]:  # fmt: skip
        tools = [tool("get", {"s": schema})]
        tools[0]["function"]["parameters"]["$defs"] = {"Zip": {"type": "string"}}
        calls = outcome(scripted(MINICPM).reply(XML + text + "</param></function>", tools=tools))[2]
        assert json.dumps(calls) == json.dumps([("get", {"s": value})])


PROPERTIES = {
    "unit": {"enum": ["C", "F", "a b"]},
    "days": {"type": "array", "items": {"type": "integer", "minimum": 1, "maximum": 7}, "maxItems": 2},
    "exact": {"type": "boolean"},
    "note": {"type": "string"},
}


def check_calls(answer, tools):
    assert answer["finish"] == "tool_calls" and not answer["content"]
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in tools}
    for name, arguments in outcome(answer)[2]:
        jsonschema.validate(arguments, schemas[name])
    return [call["name"] for call in answer["calls"]]


@pytest.mark.parametrize("name", [MINICPM, "qwen2_5", "qwen3", "llama3_1"])
def test_a_required_call_is_made_by_a_model_that_babbles(scripted, name):
    model, names = scripted(name), set()
    tools = [tool("get", PROPERTIES, ["unit", "days"]), tool("get_time", {})]
    named = {"type": "function", "function": {"name": "get"}}
    for seed in range(8):
        keys = {"tools": tools, "seed": seed, "thinking_budget": 3}
        names.update(check_calls(model.reply("No.", tool_choice="required", **keys), tools))
        assert check_calls(model.reply("No.", tool_choice=named, **keys), tools) == ["get"]
    assert names == {"get", "get_time"}


@pytest.mark.parametrize("name", FAMILIES[1:])
def test_a_requirement_leaves_a_model_that_obeys_alone(scripted, name):
    model, tools = scripted(name), [tool("get", PROPERTIES)]
    calls = [("get", {"unit": "a b", "days": [1, 2], "exact": True, "note": "a < b\n"})] * (
        1 if "llama" in name else 2
    )
    answer = model.reply(as_written(model, tools, calls), tools=tools, tool_choice="required")
    assert outcome(answer)[1:] == ("", calls, "tool_calls")


@pytest.mark.parametrize(("name", "tag"), [(MINICPM, "<function"), ("qwen3", "<tool_call>")])
def test_a_strict_tool_is_enforced_once_a_call_begins(scripted, name, tag):
    model, tools = scripted(name), [tool("get", PROPERTIES, ["unit"], strict=True)]
    assert model.reply("Hi.", tools=tools)["masked"] == 0
    for seed in range(4):
        check_calls(model.reply(tag, tools=tools, seed=seed), tools)
        check_calls(model.reply(tag, tools=tools, choices=["a"], seed=seed), tools)
    assert model.reply("a", tools=tools, choices=["a"])["content"] == "a"


def test_a_strict_tool_is_enforced_where_no_token_begins_a_call(scripted):
    model, tools = scripted("llama3_1"), [tool("get", PROPERTIES, ["unit"], strict=True)]
    assert model.reply("Hi.", tools=tools)["masked"] == 0
    for seed in range(4):
        check_calls(model.reply('{"name": "get", "parameters": {"u', tools=tools, seed=seed), tools)


@pytest.mark.parametrize("name", [MINICPM, "qwen3", "qwen3_coder"])
@pytest.mark.parametrize("is_strict", [False, True])
def test_a_keyword_that_masks_cannot_enforce_is_checked_and_the_rest_are_enforced(scripted, name, is_strict):
    properties = {
        "code": {"anyOf": [{"type": "string", "pattern": '^[A-C]{2}"\\d$'}, {"type": "null"}]},
        "days": {"type": "array", "items": {"type": "integer"}, "uniqueItems": True, "maxItems": 2},
    }
    model, tools = scripted(name), [tool("get", properties, ["code"], strict=is_strict)]
    keys = {"tools": tools, "tool_choice": "auto" if is_strict else "required", "parallel_tool_calls": False}
    for seed in range(3):
        check_calls(model.reply(as_written(model, tools, [("get", {"code": "x"})]), seed=seed, **keys), tools)
    for code in ('AB"1', None):
        good, bad = ([("get", {"code": code, "days": days})] for days in ([1, 2], [1, 1]))
        assert outcome(model.reply(as_written(model, tools, good), **keys))[2] == good
        answer = model.reply(as_written(model, tools, bad), expect="reply", **keys)
        assert outcome(answer)[2] == bad
        assert 'the call of "get" has a value at #/days that breaks' in answer["error"]
        assert answer["error"].endswith('"uniqueItems" at #/properties/days')


def test_bad_tools_are_refused(scripted):
    for name in (MINICPM, "qwen3"):
        error = scripted(name).refusal(tools=[tool("get", {"s": {"type": "str"}})], tool_choice="required")
        assert '"get"' in error and '"type" at #/properties/s' in error
    assert "tool_choice" in scripted("llama3_1").refusal("unsupported", tools=TOOLS, choices=["a"])
    assert "reply_syntax" in scripted("mistral_v2").refusal("unsupported", tools=TOOLS)
    assert "two tools" in scripted("qwen3").refusal(tools=TOOLS * 2)
