"""Calls in lists, after a tag alone and in Python, as Mistral, Granite 3, SmolLM3 and LFM2 write them."""

import json
import re

import jsonschema
import pytest

from replies import Model, checkpoint_with, outcome, user

FRAME = (
    "{% if tools %}OFFER{{ tools | tojson }}{% endif %}"
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}"
    "{{ m.content or '' }}{% if m.tool_calls %}CALLS{% endif %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
EACH = "{% for c in m.tool_calls %}"
NINE = "{% if c.id | length != 9 %}{{ raise_exception('nine') }}{% endif %}"
COMMA = "{{ '' if loop.last else ', ' }}{% endfor %}"
CALLS = [("get", {"s": "a', b=(\"\n", "n": [1, None], "b": True}), ("get_time", {})]
OBJECTS = [{"name": name, "arguments": arguments} for name, arguments in CALLS]
SPELT = json.dumps(CALLS[0][1])

# What the template says of tools, how it writes calls, the added tokens, and what the model writes.
STYLES = {
    "list": (
        "",
        "[TOOL_CALLS][" + EACH + NINE + '{{ (c.function | tojson)[:-1] }}, "id": "{{ c.id }}"}' + COMMA + "]",
        ["[TOOL_CALLS]"],
        "[TOOL_CALLS]" + json.dumps([each | {"id": "a1b2c3d4e"} for each in OBJECTS]),
    ),
    "tag": (
        "",
        EACH + NINE + "[TOOL_CALLS]{{ c.function.name }}[CALL_ID]{{ c.id }}[ARGS]"
        "{{ c.function.arguments | tojson }}{% endfor %}",
        ["[TOOL_CALLS]", "[CALL_ID]", "[ARGS]"],
        f"[TOOL_CALLS]get[CALL_ID]a1b2c3d4e[ARGS]{SPELT}[TOOL_CALLS]get_time[ARGS]",
    ),
    "python": (
        "",
        "<|tool_call_start|>["
        + EACH
        + "{{ c.function.name }}({% for key, value in c.function.arguments.items() %}"
        "{{ key }}={{ value | tojson }}" + COMMA + ")" + COMMA + "]<|tool_call_end|>",
        ["<|tool_call_start|>", "<|tool_call_end|>"],
        f"<|tool_call_start|>[get(s={CALLS[0][1]['s']!r}, n = (1, None),b=True),get_time()]<|tool_call_end|>",
    ),
    "unwritten python": (
        "",
        "",
        ["<|tool_call_start|>", "<|tool_call_end|>"],
        f"<|tool_call_start|>[get(s={json.dumps(CALLS[0][1]['s'])}, n=[1, null], b=true), get_time()]",
    ),
    "unwritten list": (
        "Say <|tool_call|>",
        "",
        ["<|tool_call|>"],
        "<|tool_call|>" + json.dumps(OBJECTS, indent=1),
    ),
    "unwritten tags": (
        'Put a name and "arguments" in <tool_call>',
        "",
        ["<tool_call>", "</tool_call>"],
        "\n".join(f"<tool_call>\n{json.dumps(each)}\n</tool_call>" for each in OBJECTS),
    ),
}
GET = {
    "type": "object",
    "properties": {
        "s": {"type": "string", "maxLength": 9},
        "n": {"type": "array", "maxItems": 0},
        "b": {"type": "boolean"},
    },
    "required": ["b"],
}
TOOLS = [
    {"type": "function", "function": {"name": "get", "parameters": GET}},
    {"type": "function", "function": {"name": "get_time"}},
]


@pytest.fixture(scope="module", params=STYLES)
def style(request, random_model, compile_pack, tmp_path_factory):
    offer, calls, tokens, text = STYLES[request.param]
    folder = tmp_path_factory.mktemp("style")
    (folder / "template").write_text(FRAME.replace("OFFER", offer).replace("CALLS", calls))
    source = checkpoint_with(
        random_model(layers=1, spare_rows=8, context=1024), folder / "model", folder / "template", tokens
    )
    model = Model(source, compile_pack(source, "--target", "lavapipe"))
    model.command(context=20000)
    yield model, text, request.param
    model.close()


def test_calls_are_read_and_can_be_sent_back(style):
    model, text, name = style
    assert model.parse("Wait. " + text, False, tools=TOOLS) == ("", "Wait.", CALLS, "tool_calls")
    assert outcome(model.reply(text, tools=TOOLS, parallel_tool_calls=False))[2] == CALLS[:1]
    call = model.reply(text, tools=TOOLS)["calls"][0]
    assert re.fullmatch("[0-9a-f]{9}" if name in ("list", "tag") else "call_[0-9a-f]{16}", call["id"])
    function = {"name": call["name"], "arguments": call["arguments"]}
    messages = [
        user(),
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": call["id"], "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": call["id"], "content": "42"},
    ]
    assert model.reply("So.", tools=TOOLS, messages=messages)["content"] == "So."


def test_required_calls_are_made_by_a_model_that_babbles(style):
    calls = [
        call
        for seed in range(12)
        for call in outcome(style[0].reply("No.", tools=TOOLS, tool_choice="required", seed=seed))[2]
    ]
    assert {name for name, _ in calls} == {"get", "get_time"} and len(calls) > 12
    for name, arguments in calls:
        jsonschema.validate(arguments, GET if name == "get" else {"const": {}})


def test_calls_go_back_into_the_prompt_as_the_model_writes_them(style):
    model, _, _ = style
    calls = [{"id": "a1b2c3d4e", "type": "function", "function": each} for each in OBJECTS]
    messages = [user(), {"role": "assistant", "content": None, "tool_calls": calls}]
    prompt = model.decode(model.reply(tools=TOOLS, messages=messages)["prompt"])
    written = prompt.split("<|im_start|>assistant\n")[1].removesuffix("<|im_end|>")
    assert outcome(model.reply(written, tools=TOOLS))[1:3] == ("", CALLS)
