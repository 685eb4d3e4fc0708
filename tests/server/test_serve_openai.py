"""The server through OpenAI's own client, which here checks each response against its types.

The model is random, so its replies are compared with `ingot run`, or steered by biases and schemas.
"""

import json
from typing import Literal

import numpy as np
import openai
import pydantic
import pytest
from scipy.special import log_softmax

from programs import ROOT
from served import serving

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # what the client calls /v1/completions

HELLO = [{"role": "user", "content": "Hello"}]
DIGITS = {str(byte): 100 for byte in b"0123456789"}  # each is one token, so the text gives the ids back
STOP = 327
NO_THINKING = {"enable_thinking": False}


class Weather(pydantic.BaseModel):
    city: Literal["Oslo", "Zürich"]
    metric: bool


@pytest.fixture(scope="module")
def pack(compile_roomy):
    return compile_roomy(chat_template=ROOT / "tests/served.jinja")


@pytest.fixture(scope="module")
def client(ingot, pack):
    with serving(ingot, pack, "--api-key", "sesame", "--name", "org/tiny") as server:
        options = {"base_url": f"http://127.0.0.1:{server.port}/v1", "api_key": "sesame", "max_retries": 0}
        http = openai.DefaultHttpxClient(trust_env=False)  # no proxy
        with openai.OpenAI(**options, http_client=http, _strict_response_validation=True) as client:
            yield client


def chat(client, **keys):
    return client.chat.completions.create(**{"model": "any", "messages": HELLO, "max_tokens": 12} | keys)


def streamed(client, **keys):
    """The stream as the client puts it together, and its chunks."""
    with client.chat.completions.stream(**{"model": "any", "messages": HELLO} | keys) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        return stream.current_completion_snapshot, chunks


def test_models_and_errors(client):
    [model] = client.models.list()
    assert (model.id, model.context_length) == ("org/tiny", 1024)
    assert client.models.retrieve("org/tiny") == model
    with pytest.raises(openai.NotFoundError):
        client.models.retrieve("other")
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.BadRequestError, match='"modalities" is not supported'):
        chat(client, modalities=["audio"])
    with pytest.raises(openai.BadRequestError, match="image_url"):
        chat(
            client, messages=[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": ""}}]}]
        )
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError) as raised:
            chat(client, messages=[{"role": "user", "content": "0" * 1024}], stream=stream)
        assert raised.value.code == "context_length_exceeded"


def test_a_reply_and_its_logprobs_are_those_of_run(client, ingot, pack, tmp_path):
    flags = ("--seed", 5, "--temperature", 0.9, "--top-p", 0.8, "-n", 12, "--logits", tmp_path / "rows.npy")
    run = ingot.json("run", pack, "-p", "Hello", "--json", *flags)
    rows = log_softmax(np.load(tmp_path / "rows.npy").astype(float), axis=1)
    keys = {
        "seed": 5,
        "temperature": 0.9,
        "top_p": 0.8,
        "max_tokens": 12,
        "logprobs": True,
        "top_logprobs": 3,
    }
    parts = [{"role": "user", "content": [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]}]
    whole = chat(client, messages=parts, **keys)
    joined, chunks = streamed(client, stream_options={"include_usage": True}, **keys)

    for reply in (whole, joined):
        [choice] = reply.choices
        assert (choice.message.content, choice.finish_reason) == (run["text"], run["finish_reason"])
        assert reply.usage.prompt_tokens == len(run["prompt_tokens"])
        assert reply.usage.total_tokens == len(run["prompt_tokens"]) + len(run["tokens"])
        assert (
            b"".join(bytes(e.bytes) for e in choice.logprobs.content).decode(errors="replace") == run["text"]
        )
        for entry, row, token in zip(choice.logprobs.content, rows, run["tokens"], strict=True):
            assert entry.logprob == pytest.approx(row[token], abs=0.01)
            assert [top.logprob for top in entry.top_logprobs] == pytest.approx(-np.sort(-row)[:3], abs=0.01)
    assert chunks[0].choices[0].delta.role == "assistant"
    assert (chunks[-1].choices, {chunk.usage for chunk in chunks[:-1]}) == ([], {None})
    assert {chunk.id for chunk in chunks} == {joined.id} != {whole.id}
    for timings in (whole.timings, chunks[-1].timings, chunks[-2].timings):
        assert timings["decode_tokens_per_second"] * timings["decode_seconds"] == pytest.approx(11, rel=1e-4)


def test_seeds_and_n(client):
    def texts(reply):
        return [choice.message.content for choice in reply.choices]

    keys = {"logit_bias": DIGITS, "temperature": 50, "max_tokens": 16}
    three = chat(client, n=3, seed=7, **keys)
    assert texts(three) == [texts(chat(client, seed=seed, **keys))[0] for seed in (7, 8, 9)]
    assert texts(three) == texts(streamed(client, n=3, seed=7, **keys)[0])
    assert (len(set(texts(three))), three.usage.completion_tokens) == (3, 48)
    assert three.usage.prompt_tokens == chat(client).usage.prompt_tokens
    assert texts(chat(client, **keys)) != texts(chat(client, **keys))


def test_stops(client):
    keys = {"logit_bias": DIGITS, "temperature": 5, "seed": 1, "max_tokens": 12}
    text = chat(client, **keys).choices[0].message.content
    stop = text[6:9]
    for reply in (chat(client, stop=stop, **keys), streamed(client, stop=["never", stop], **keys)[0]):
        [choice] = reply.choices
        assert (choice.message.content, choice.finish_reason) == (text[: text.index(stop)], "stop")
    [choice] = chat(client, logit_bias={str(STOP): 100}).choices
    assert (choice.message.content, choice.finish_reason) == ("", "stop")


def test_a_conversation_from_the_cache_is_the_same_as_afresh(client):
    keys = {"logit_bias": DIGITS, "temperature": 2, "seed": 3, "max_tokens": 24}
    first = chat(client, **keys)
    messages = [*HELLO, first.choices[0].message, {"role": "user", "content": "And then?"}]
    continued = chat(client, messages=messages, **keys)
    afresh = chat(client, messages=messages, prompt_cache_key="afresh", **keys)
    assert continued.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1
    assert afresh.usage.prompt_tokens_details.cached_tokens == 0
    assert continued.choices == afresh.choices


def test_prompt_progress(client):
    messages = [{"role": "user", "content": "1" * 100}]
    chunks = chat(client, messages=messages, stream=True, extra_body={"return_progress": True})
    steps = [chunk.prompt_progress for chunk in chunks if "prompt_progress" in chunk.model_extra]
    done = [step["processed"] for step in steps]
    assert len(done) > 2
    assert done == sorted(set(done))
    assert steps[0]["cache"] < done[0] < steps[0]["total"] <= done[-1] + 1


@pytest.mark.parametrize("place", [None, "extra_body", "chat_template_kwargs"])
def test_thinking(client, place):
    def keys(is_on):
        switch = {"enable_thinking": is_on}
        extra = {"thinking_budget": 5} | ({place: switch} if place else switch)
        return {"logit_bias": DIGITS, "seed": 1, "max_tokens": 30, "extra_body": extra}

    whole = chat(client, **keys(True))
    message, joined = whole.choices[0].message, streamed(client, **keys(True))[0].choices[0].message
    assert (len(message.reasoning_content), message.content.isdigit()) == (5, True)
    assert (joined.reasoning_content, joined.content) == (message.reasoning_content, message.content)
    assert whole.usage.completion_tokens_details.reasoning_tokens == 5 + len("\n</think>")
    plain = chat(client, **keys(False)).choices[0].message
    assert (len(plain.content), plain.model_extra) == (30, {})


def test_a_tool_call_and_its_result(client):
    tools = [openai.pydantic_function_tool(Weather)]
    choice = {"type": "function", "function": {"name": "Weather"}}
    keys = {"tools": tools, "tool_choice": choice, "seed": 2, "max_tokens": 200, "extra_body": NO_THINKING}
    [whole], [joined] = chat(client, **keys).choices, streamed(client, **keys)[0].choices
    [call], [joined_call] = whole.message.tool_calls, joined.message.tool_calls
    assert (whole.finish_reason, joined.finish_reason) == ("tool_calls", "tool_calls")
    assert (whole.message.content, call.function.name, joined_call.id) == (None, "Weather", call.id)
    assert joined_call.function.parsed_arguments == Weather.model_validate_json(call.function.arguments)

    del tools[0]["function"]["strict"]  # without a forced call, it needs <tool_call> to be one token
    result = {"role": "tool", "tool_call_id": call.id, "content": "Rain"}
    reply = chat(client, messages=[*HELLO, whole.message, result], tools=tools, logit_bias=DIGITS)
    assert (reply.choices[0].message.tool_calls, reply.choices[0].message.content.isdigit()) == (None, True)


def test_response_formats(client):
    keys = {"seed": 1, "max_tokens": 200, "extra_body": NO_THINKING}
    reply = client.chat.completions.parse(model="any", messages=HELLO, response_format=Weather, **keys)
    assert isinstance(reply.choices[0].message.parsed, Weather)
    brief = {str(ord('"')): 20, str(ord("}")): 20}
    reply = chat(client, response_format={"type": "json_object"}, logit_bias=brief, **keys)
    assert isinstance(json.loads(reply.choices[0].message.content), dict)


def test_text_completions(client, ingot, pack):
    biases = ",".join(f"{token}={bias}" for token, bias in DIGITS.items())
    run = ingot.json(
        "run", pack, "--raw", "-p", "Once", "--seed", 4, "-n", 16, "--logit-bias", biases, "--json"
    )
    ids, keys = run["prompt_tokens"], {"model": "any", "seed": 4, "logit_bias": DIGITS}
    for prompt in ("Once", ids, ["Once"], [ids]):
        [choice] = client.completions.create(prompt=prompt, echo=False, best_of=1, **keys).choices
        assert (choice.text, choice.finish_reason, choice.logprobs) == (run["text"], "length", None)

    batch = client.completions.create(prompt=["Twice", "Once"], n=2, logprobs=2, **keys)
    assert [(c.index, c.text == run["text"]) for c in batch.choices] == [(i, i == 2) for i in range(4)]
    logprobs = batch.choices[2].logprobs
    assert (logprobs.tokens, logprobs.text_offset) == (list(run["text"]), list(range(16)))
    tops = logprobs.top_logprobs
    assert [top[token] for top, token in zip(tops, logprobs.tokens, strict=True)] == logprobs.token_logprobs
    assert {len(top) for top in tops} <= {2, 3}

    # The client's types allow no chunk without a finish reason, though OpenAI sends them.
    lenient = client.copy(_extra_kwargs={"_strict_response_validation": False})
    options = {"include_usage": True}
    *chunks, last = lenient.completions.create(prompt="Once", stream=True, stream_options=options, **keys)
    assert "".join(chunk.choices[0].text for chunk in chunks) == run["text"]
    assert (last.usage.prompt_tokens, last.usage.completion_tokens) == (len(ids), 16)


def test_part_of_a_character_is_spelled_out(client):
    [choice] = chat(client, logit_bias={"226": 100}, logprobs=True, max_tokens=1).choices
    [entry] = choice.logprobs.content
    assert (entry.token, entry.bytes, entry.top_logprobs) == (r"bytes:\xe2", [226], [])
    assert choice.message.content == "\N{REPLACEMENT CHARACTER}"


def test_the_decide_route_answers_as_the_command_does(client, ingot, pack):
    request = {"evidence": "Hot", "questions": [{"criterion": "Tea?"}], "temperature": 2}
    [expected] = ingot.json("decide", pack, "--lines", input=json.dumps(request))["answers"]
    [answer] = client.post("/decide", body=request, cast_to=object)["answers"]
    assert answer.keys() == expected.keys()
    assert answer["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-3)
