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
FAMILIES = ["minicpm5-1B", MINICPM, "qwen2_5", "qwen3", "qwen3_coder", "llama3_1"]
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
    reasoning = "Hm." if name in ("minicpm5-1B", MINICPM, "qwen3") else ""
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
    ("qwen3", TAG + '"{}"}\n</tool_call>', None, []),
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


def test_what_cannot_be_enforced_is_refused(scripted):
    odd = {"s": {"type": "integer", "not": {"const": 1}}}
    for name in (MINICPM, "qwen3"):
        assert '"get"' in scripted(name).refusal(tools=[tool("get", odd, strict=True)])
        assert scripted(name).reply(tools=[tool("get", odd)], tool_choice="required", enable_thinking=False)[
            "calls"
        ]
    pattern = [tool("get", {"s": {"type": "string", "pattern": "a"}}, strict=True)]
    assert '"pattern"' in scripted(MINICPM).refusal("unsupported", tools=pattern)
    assert '"strict"' in scripted("llama3_1").refusal("unsupported", tools=[tool("get", {}, strict=True)])
    assert "tool_choice" in scripted("llama3_1").refusal("unsupported", tools=TOOLS, choices=["a"])
    assert "reply_syntax" in scripted("mistral_v2").refusal("unsupported", tools=TOOLS)
    assert "two tools" in scripted("qwen3").refusal(tools=TOOLS * 2)
