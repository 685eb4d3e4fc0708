"""Every key in the request types of OpenAI's client, and the keys that shape a response."""

import json
import typing

import numpy as np
import pytest
import typing_extensions
from openai.types import completion_create_params as text_params
from openai.types.chat import ChatCompletion, ChatCompletionChunk, ChatCompletionMessageParam
from openai.types.chat import completion_create_params as chat_params
from scipy.special import log_softmax

from programs import ROOT
from served import serving

TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hello"}]
FUNCTION = {"name": "f", "parameters": {"type": "object", "properties": {}, "additionalProperties": False}}
TOOL = {"type": "function", "function": FUNCTION}

# Where a type does not say which values make sense.
VALUES = {
    "messages": HELLO, "prompt": "a", "logit_bias": {"5": 1}, "name": "f", "arguments": "{}",
    "parameters": FUNCTION["parameters"], "schema": {"type": "object"}, "strict": False,
}  # fmt: skip
NEEDS = {
    "tool_choice": {"tools": [TOOL]},
    "function_call": {"functions": [FUNCTION]},
    "top_logprobs": {"logprobs": True},
}
# A request that mentions one of these asks for what is missing.
MISSING = [
    "audio",
    "moderation",
    "web_search_options",
    "suffix",
    "custom",
    "image_url",
    "input_audio",
    "file",
]


@pytest.fixture(scope="module")
def pack(compile_roomy):
    return compile_roomy(chat_template=ROOT / "tests/served.jinja")


@pytest.fixture(scope="module")
def server(ingot, pack):
    with serving(ingot, pack) as server:
        yield server


def samples(kind, name=None):
    """Values of a type, which between them have every key, every member of a union and every literal."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if name in VALUES:
        return [VALUES[name]]
    if origin in (typing.Union, typing_extensions.Required):
        return [value for argument in arguments for value in samples(argument)]
    if origin is typing.Literal:
        return list(arguments)
    if typing_extensions.is_typeddict(kind):
        fields = fields_of(kind)
        count = max(map(len, fields.values()))
        return [{key: values[i % len(values)] for key, values in fields.items()} for i in range(count)]
    if origin is dict:
        return [TOOL if arguments[1] is object else {"a": "b"}]
    if origin:
        return [[value] for value in samples(arguments[0])]
    return {str: ["a"], int: [1], float: [0, 1], bool: [True, False], type(None): [None]}[kind]


def fields_of(kind):
    return {key: samples(hint, key) for key, hint in typing_extensions.get_type_hints(kind).items()}


def assert_is_taken_or_named(server, path, request, key):
    text = json.dumps({key: request[key]} if request[key] is not None else {})
    is_missing = any(f'"{word}"' in text.replace('"audio": null', "") for word in MISSING)
    response = server.ask(path, {"max_tokens": 0} | request)
    assert response.status == (400 if is_missing else 200), (request, response.json)
    assert not is_missing or response.json["error"]["param"] == key


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("path", "module", "start"), [(CHAT, chat_params, "messages"), (TEXT, text_params, "prompt")]
)
def test_every_key_of_the_openai_package(server, path, module, start):
    fields = fields_of(module.CompletionCreateParamsStreaming)
    fields["model"] = fields["model"][:2]
    assert len(fields) > 15
    for key, values in fields.items():
        for value in values:
            assert_is_taken_or_named(
                server, path, {start: VALUES[start], key: value} | NEEDS.get(key, {}), key
            )


def test_every_message_of_the_openai_package(server):
    for kind in typing.get_args(ChatCompletionMessageParam):
        fields = fields_of(kind)
        required = {key: fields[key][0] for key in ("role", "content")}
        for key, values in fields.items():
            for value in values:
                assert_is_taken_or_named(
                    server, CHAT, {"messages": [*HELLO, required | {key: value}]}, "messages"
                )


def test_an_error_names_its_key(server):
    bad = {
        "temperature": -1, "temprature": 1, "n_predict": "a", "stop": [1], "logit_bias": {"a": 1},
        "tools": [{"function": {"name": "f", "strict": 1}}], "tool_choice": "any", "reasoning_effort": "most",
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "colour"}}},
        "messages": [{"role": "user", "content": "0" * 1024}], "chat_template_kwargs": [], "documents": 1,
        "stream_options": {"include_usage": 1}, "continue_final_message": 1, "top_logprobs": 1,
        "stream": 1,
    }  # fmt: skip
    for key, value in bad.items():
        assert server.ask(CHAT, {"messages": HELLO} | {key: value}).json["error"]["param"] == key
    assert server.ask(CHAT, b"{").json["error"]["param"] is None


def test_an_echoed_prompt_has_the_logprobs_of_transformers(server, roomy_model, reference):
    prompts = [list(range(40, 61)), [70, 71], [80]]
    for limit, stream in [(1, False), (0, False), (1, True)]:
        keys = {"prompt": prompts, "echo": True, "logprobs": 1, "max_tokens": limit, "temperature": 0}
        response = server.ask(TEXT, keys | {"stream": stream, "return_tokens_as_token_ids": True})
        parts = (
            [event["choices"][0] for event in response.events[:-1]] if stream else response.json["choices"]
        )
        for index, prompt in enumerate(prompts):
            own = [part for part in parts if part["index"] == index]
            assert "".join(part["text"] for part in own).startswith(bytes(prompt).decode())
            names, logprobs, tops, offsets = (
                [item for part in own if part["logprobs"] for item in part["logprobs"][key]]
                for key in ("tokens", "token_logprobs", "top_logprobs", "text_offset")
            )
            tokens = [int(name.removeprefix("token_id:")) for name in names]
            assert (tokens[: len(prompt)], offsets) == (prompt, list(range(len(prompt) + limit)))
            rows = log_softmax(np.asarray(reference(roomy_model).logits(tokens), float), axis=1)[:-1]
            assert (logprobs[0], tops[0]) == (None, None)
            assert logprobs[1:] == pytest.approx(rows[np.arange(len(rows)), tokens[1:]], abs=0.02)
            assert [max(top.values()) for top in tops[1:]] == pytest.approx(rows.max(axis=1), abs=0.02)


def test_an_echo_changes_no_reply(server):
    keys = {"prompt": "Once é", "seed": 1, "max_tokens": 4, "allowed_token_ids": list(b"01")}
    plain = server.ask(TEXT, keys).json["choices"][0]["text"]
    assert len(plain) == 4 and set(plain) <= set("01")
    for more in ({}, {"logprobs": 0}):
        assert server.ask(TEXT, keys | more | {"echo": True}).json["choices"][0]["text"] == "Once é" + plain


def test_functions_are_answered_in_their_own_form(server):
    keys = {"functions": [FUNCTION], "function_call": {"name": "f"}, "enable_thinking": False, "seed": 1}
    [choice] = ChatCompletion.model_validate(server.ask(CHAT, keys | {"messages": HELLO}).json).choices
    call = choice.message.function_call
    assert (choice.finish_reason, choice.message.tool_calls) == ("function_call", None)
    assert (call.name, json.loads(call.arguments)) == ("f", {})
    chunks = server.ask(CHAT, keys | {"messages": HELLO, "stream": True}).events[:-1]
    deltas = [ChatCompletionChunk.model_validate(chunk).choices[0].delta.function_call for chunk in chunks]
    assert (deltas[1].name, "".join(delta.arguments for delta in deltas if delta)) == ("f", call.arguments)
    messages = [*HELLO, choice.message.model_dump(), {"role": "function", "name": "f", "content": "1"}]
    assert server.ask(CHAT, keys | {"messages": messages, "max_tokens": 1}).status == 200


def test_reasoning_may_be_left_out(server):
    keys = {"messages": HELLO, "reasoning_effort": "low", "max_tokens": 2, "logit_bias": {"48": 100}}
    assert server.ask(CHAT, keys).json["choices"][0]["message"]["reasoning_content"] == "00"
    for stream in (False, True):
        response = server.ask(CHAT, keys | {"include_reasoning": False, "stream": stream})
        assert "reasoning_content" not in json.dumps(response.events if stream else response.json)


@pytest.mark.parametrize("key", ["user", "safety_identifier", "prompt_cache_key", "cache_salt"])
def test_clients_do_not_share_a_cache(server, key):
    def cached(owner):
        usage = server.ask(TEXT, {"prompt": list(key.encode()), "max_tokens": 1, key: owner}).json["usage"]
        return usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached(owner) > 0 for owner in ("a", "a", "b", None, None, "a")] == [0, 1, 0, 0, 1, 1]
