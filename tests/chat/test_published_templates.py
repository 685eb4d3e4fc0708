"""Stops, reasoning and calls under the templates that llama.cpp has collected."""

import json

import pytest

from llama_cpp import source_folder
from replies import Model, checkpoint_with, outcome, user

PARAMETERS = {"type": "object", "properties": {"b": {"type": "boolean"}}, "required": ["b"]}
GET = {"name": "get", "description": "Gets.", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": GET}]
CALLED = [("get", {"b": True})]
OBJECT = '{"name": "get", "arguments": {"b": true}}'
TAGGED = f"<tool_call>\n{OBJECT}\n</tool_call>"
GRANITE = "<|end_of_text|> <|start_of_role|> <|end_of_role|>"

# The added tokens, of which the first ends a turn; and a call.
FAMILIES = {
    "google-gemma-2-2b-it": ("<end_of_turn> <start_of_turn>", None),
    "microsoft-Phi-3.5-mini-instruct": ("<|end|> <|user|> <|assistant|>", None),
    "ibm-granite-granite-3.3-2B-Instruct": (f"{GRANITE} <|tool_call|>", f"<|tool_call|>[{OBJECT}]"),
    "ibm-granite-granite-4.0": (f"{GRANITE} <tool_call> </tool_call>", TAGGED),
    "HuggingFaceTB-SmolLM3-3B": ("<|im_end|>", None),  # this copy of it offers no tools
    "LFM2.5-Instruct": (
        "<|im_end|> <|tool_call_start|> <|tool_call_end|>",
        "<|tool_call_start|>[get(b=True)]<|tool_call_end|>",
    ),
    "mistralai-Ministral-3-14B-Reasoning-2512": (
        "<|im_end|> [TOOL_CALLS] [ARGS] [THINK] [/THINK]",
        '[TOOL_CALLS]get[ARGS]{"b": true}',
    ),
}

THOUGHT = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
FINAL = "<|channel|>final<|message|>"
CALL = '<|channel|>commentary to=functions.get <|constrain|>json<|message|>{"b": true}'


def open_model(random_model, compile_pack, folder, name, tokens):
    template = source_folder() / f"models/templates/{name}.jinja"
    added = [token for token in tokens.split() if token != "<|im_end|>"]
    source = checkpoint_with(
        random_model(layers=1, spare_rows=8, context=1024), folder / "model", template, added
    )
    model = Model(source, compile_pack(source, "--target", "lavapipe"))
    model.command(context=20000)
    return model


@pytest.mark.heavy
@pytest.mark.parametrize("name", FAMILIES)
def test_a_turn_ends_and_a_call_is_read(random_model, compile_pack, tmp_path, name):
    tokens, call = FAMILIES[name]
    model = open_model(random_model, compile_pack, tmp_path, name, tokens)
    assert outcome(model.reply(f"Hi.{tokens.split()[0]}More.")) == ("", "Hi.", [], "stop")
    if call:
        assert outcome(model.reply(call, tools=TOOLS))[2:] == (CALLED, "tool_calls")
    if "[THINK]" in tokens:
        assert outcome(model.reply("[THINK]Hm.[/THINK]Hi."))[:2] == ("Hm.", "Hi.")
    model.close()


@pytest.fixture(scope="module")
def harmony(random_model, compile_pack, tmp_path_factory):
    tokens = "<|return|> <|call|> <|start|> <|end|> <|channel|> <|message|> <|constrain|>"
    model = open_model(
        random_model, compile_pack, tmp_path_factory.mktemp("harmony"), "openai-gpt-oss-120b", tokens
    )
    yield model
    model.close()


def test_harmony_splits_its_channels(harmony):
    assert harmony.parse(f"{THOUGHT}{FINAL}Hi.") == ("Hm.", "Hi.", [], "stop")
    assert outcome(harmony.reply(f"{FINAL}Hi.<|return|>More.")) == ("", "Hi.", [], "stop")
    assert outcome(harmony.reply(f"{THOUGHT}{THOUGHT}{FINAL}Hi."))[:2] == ("Hm.Hm.", "Hi.")


@pytest.mark.parametrize("call", [CALL, ' to=functions.get<|channel|>commentary json<|message|>{"b": true}'])
def test_harmony_calls_in_either_order(harmony, call):
    assert harmony.parse(THOUGHT + call, False, tools=TOOLS) == ("Hm.", "", CALLED, "tool_calls")
    preamble = "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant"
    reply = harmony.reply(f"{preamble}{call}<|call|>More.", tools=TOOLS)
    assert outcome(reply) == ("", "Wait.", CALLED, "tool_calls")


def test_harmony_under_constraints(harmony):
    schema = {"type": "json_schema", "json_schema": {"name": "x", "schema": PARAMETERS}}
    for start in "", THOUGHT:
        reply = harmony.reply(f'{start}{FINAL}{{"b": true}}', response_format=schema)
        assert (json.loads(reply["content"]), bool(reply["reasoning"])) == ({"b": True}, bool(start))
    forced = outcome(harmony.reply(f"{THOUGHT}{FINAL}No.", tools=TOOLS, tool_choice="required"))
    assert forced[:2] == ("Hm.", "") and [name for name, _ in forced[2]] == ["get"]
    strict = [{"type": "function", "function": GET | {"strict": True}}]
    assert outcome(harmony.reply(f"{THOUGHT}{FINAL}Hi.", tools=strict))[:3] == ("Hm.", "Hi.", [])
    assert outcome(harmony.reply(THOUGHT + CALL, tools=strict))[2] == CALLED


def test_harmony_gets_its_reasoning_back_with_a_result(harmony):
    call = {"id": "1", "type": "function", "function": {"name": "get", "arguments": '{"b": true}'}}
    asked = {"role": "assistant", "content": None, "reasoning_content": "Hm.", "tool_calls": [call]}
    messages = [user(), asked, {"role": "tool", "tool_call_id": "1", "content": "42"}]
    prompt = harmony.decode(harmony.reply(f"{FINAL}So.", tools=TOOLS, messages=messages)["prompt"])
    assert f"{THOUGHT} to=functions.get" in prompt and "<|start|>functions.get to=assistant" in prompt
