"""Constrained replies from a random model on the device. test_grammar.py tests the matcher itself."""

import json

import pytest

from schemas import MODELS, TWINS, ZOD, is_valid
from served import serving

# A random model would seldom end a string, a list or an object.
CLOSERS = {str(ord(character)): 4 for character in '"]}'}
SAMPLING = [
    {"temperature": 1},
    {"temperature": 1.5, "top_p": 0.8},
    {"temperature": 1, "top_k": 5},
    {"temperature": 0.7, "min_p": 0.1},
    {"temperature": 1, "presence_penalty": 0.3, "frequency_penalty": 0.05},
]
REASONING_TEMPLATE = "{{ messages[-1].content }}{{ '<think>\\n' if enable_thinking else '<think></think>' }}"


def ask(server, **keys):
    response = server.ask("/v1/chat/completions", {"messages": [{"role": "user", "content": "Go"}], **keys})
    assert response.status == 200, response.json
    return response.json["choices"]


@pytest.mark.heavy
def test_200_replies_validate(ingot, roomy_pack):
    schemas = [instance.model_json_schema() for instance in MODELS] + [ZOD]
    finished = set()
    with serving(ingot, roomy_pack) as server:
        for index in range(20):
            schema = schemas[index % 4]
            form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
            keys = {"seed": 10 * index, "max_tokens": 300, "logit_bias": CLOSERS}
            keys |= {"top_p": 1, "top_k": 0, "min_p": 0} | SAMPLING[index % 5]
            for choice in ask(server, response_format=form, n=10, **keys):
                if choice["finish_reason"] == "stop":
                    assert is_valid(schema, json.loads(choice["message"]["content"]))
                    finished.add(choice["message"]["content"])
    assert len(finished) >= 180


def test_a_reply_that_breaks_its_schema_is_a_failure_that_keeps_its_text(ingot, roomy_pack):
    form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": TWINS}}
    request = {"messages": [{"role": "user", "content": "Go"}], "response_format": form, "max_tokens": 99}
    with serving(ingot, roomy_pack) as server:
        whole = server.ask("/v1/chat/completions", request)
        streamed = server.ask("/v1/chat/completions", request | {"stream": True})
    *chunks, last = [event for event in streamed.events if event != "[DONE]"]
    assert whole.status == 422 and not any(chunk["choices"][0]["finish_reason"] for chunk in chunks)
    for error in (whole.json["error"], last["error"]):
        assert error["code"] == "invalid_reply" and '"uniqueItems"' in error["message"]
        assert json.loads(error["choices"][-1]["message"]["content"]) == [1, 1]
    result = ingot("run", roomy_pack, "-p", "Go", "--json-schema", json.dumps(TWINS), status=1)
    assert json.loads(result.stdout) == [1, 1] and '"uniqueItems"' in result.stderr


def test_tokens_that_are_taken_back_leave_no_trace(ingot, compile_roomy, tmp_path):
    """Reasoning runs ahead of the first mask, unless logprobs make it go a token at a time."""
    (tmp_path / "template.jinja").write_text(REASONING_TEMPLATE)
    keys = {
        "enable_thinking": True,
        "thinking_budget": 9,
        "max_tokens": 60,
        "seed": 1,
        "frequency_penalty": 2,
    }
    with serving(ingot, compile_roomy(chat_template=tmp_path / "template.jinja")) as server:
        ahead, stepwise = (ask(server, n=4, logprobs=logprobs, **keys) for logprobs in (False, True))
    assert all(choice["message"]["reasoning_content"] and choice["message"]["content"] for choice in ahead)
    assert [choice["message"] for choice in ahead] == [choice["message"] for choice in stepwise]
