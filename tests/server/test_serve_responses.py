"""/v1/responses through OpenAI's client and its Agents SDK. Replies are compared with chat completions."""

import asyncio
import json
from typing import Literal

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from programs import ROOT
from served import parse_events, serving

PATH = "/v1/responses"
EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
DIGITS = {"seed": 1, "logit_bias": {str(byte): 100 for byte in b"0123456789"}}
SEVENS = {"seed": 1, "logit_bias": {str(ord("7")): 100}, "stop": "777", "include_stop_str_in_output": True}
NO_THINKING = {"effort": "none"}


class Weather(pydantic.BaseModel):
    city: Literal["Oslo", "Zürich"]
    metric: bool


TOOL = {"type": "function", "name": "weather", "parameters": Weather.model_json_schema()}
TOOL["parameters"]["additionalProperties"] = False


@pytest.fixture(scope="module")
def server(ingot, compile_roomy):
    with serving(ingot, compile_roomy(chat_template=ROOT / "tests/served.jinja"), "--slots", 1) as server:
        yield server


def options(server):
    url = f"http://127.0.0.1:{server.port}/v1"
    return {"base_url": url, "api_key": "none", "max_retries": 0, "_strict_response_validation": True}


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(**options(server), http_client=openai.DefaultHttpxClient(trust_env=False)) as client:
        yield client


def without_ids(response):
    return [item.model_dump(exclude={"id"}) for item in response.output]


def respond(server, **body):
    """The response, once its stream has been found to be well formed and to say the same."""
    whole = Response.model_validate(server.ask(PATH, body).json)
    events = [EVENT.validate_python(event) for event in server.ask(PATH, body | {"stream": True}).events]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [events[i].type for i in (0, 1, -1)] == [
        f"response.{status}" for status in ("created", "in_progress", whole.status)
    ]
    streamed = events[-1].response
    assert without_ids(streamed) == without_ids(whole)
    for index, item in enumerate(streamed.output):
        added, *within, done = (event for event in events if getattr(event, "output_index", None) == index)
        assert (added.type, added.item.status, done.item) == (
            "response.output_item.added",
            "in_progress",
            item,
        )
        assert {event.item_id for event in within} == {item.id}
        text = item.arguments if item.type == "function_call" else item.content[0].text
        assert "".join(event.delta for event in within if event.type.endswith(".delta")) == text
    return whole


def test_text_and_reasoning_are_those_of_a_chat(server, client):
    keys = DIGITS | {"thinking_budget": 5, "temperature": 2}
    request = {"instructions": "Be brief", "input": "Hello", "reasoning": {"effort": "low"}}
    response = respond(server, **request, max_output_tokens=24, **keys)
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hello"}]
    chat = client.chat.completions.create(
        model="any", messages=messages, reasoning_effort="low", max_tokens=24, extra_body=keys
    )
    thought, answer = response.output
    message, usage = chat.choices[0].message, response.usage
    assert (thought.content[0].text, response.output_text) == (message.reasoning_content, message.content)
    assert (thought.status, answer.status, response.status) == ("completed", "incomplete", "incomplete")
    assert (response.incomplete_details.reason, response.instructions) == ("max_output_tokens", "Be brief")
    assert (usage.input_tokens, usage.output_tokens) == (chat.usage.prompt_tokens, 24)
    assert (
        usage.output_tokens_details.reasoning_tokens == chat.usage.completion_tokens_details.reasoning_tokens
    )


def test_items_make_the_same_prompt_as_messages(server):
    def call(name):
        return {"type": "function_call", "call_id": name, "name": "weather", "arguments": '{"a": 0.1}'}

    def parts(kind, *texts):
        return [{"type": kind, "text": text} for text in texts]

    items = [
        {"role": "developer", "content": "Be brief"},
        {"type": "message", "role": "user", "content": parts("input_text", "Hel", "lo")},
        {"type": "reasoning", "id": "rs_1", "summary": [], "content": parts("reasoning_text", "Hm")},
        {"role": "assistant", "content": parts("output_text", "Wait")},
        call("a"),
        call("b"),
        {"type": "function_call_output", "call_id": "a", "output": "Rain"},
        {"type": "function_call_output", "call_id": "b", "output": parts("input_text", "Sun")},
    ]
    calls = [{"id": name, "type": "function", "function": call(name)} for name in "ab"]
    messages = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "reasoning_content": "Hm", "content": "Wait", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "Rain"},
        {"role": "tool", "tool_call_id": "b", "content": "Sun"},
    ]
    size = server.ask("/v1/chat/completions", {"messages": messages, "max_tokens": 1}).json["usage"][
        "prompt_tokens"
    ]
    usage = server.ask(PATH, {"input": items, "max_output_tokens": 1}).json["usage"]
    assert (usage["input_tokens"], usage["input_tokens_details"]["cached_tokens"]) == (size, size - 1)


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "weather"},
        {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "weather"}]},
    ],
)
def test_a_tool_loop(server, client, choice):
    keys = {"model": "any", "tools": [TOOL], "reasoning": NO_THINKING, "parallel_tool_calls": False}
    items = [{"role": "user", "content": "Hello"}]
    [call] = respond(server, input=items, tool_choice=choice, **keys, **SEVENS).output
    assert (call.name, call.status) == ("weather", "completed")
    Weather.model_validate_json(call.arguments)
    items += [call, {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}]
    with client.responses.stream(input=items, extra_body=SEVENS, **keys) as stream:
        assert stream.get_final_response().output_text == "777"


def test_a_call_that_is_cut_off_is_incomplete(server):
    keys = {"input": "Hello", "tools": [TOOL], "tool_choice": "required", "reasoning": NO_THINKING, "seed": 1}
    whole = server.ask(PATH, keys | {"parallel_tool_calls": False}).json
    response = respond(server, **keys, max_output_tokens=whole["usage"]["output_tokens"] - 22)
    assert (response.status, response.output[0].status) == ("incomplete", "incomplete")


def test_structured_output(client):
    keys = {"model": "any", "input": "Hello", "reasoning": NO_THINKING, "extra_body": {"seed": 1}}
    assert isinstance(client.responses.parse(text_format=Weather, **keys).output_parsed, Weather)


def test_the_agents_sdk_completes_a_tool_loop(server):
    import agents  # here, since it takes seconds

    agents.set_tracing_disabled(True)  # traces would go to OpenAI
    cities = []

    @agents.function_tool(strict_mode=False)  # a strict tool needs <tool_call> to be one token
    def weather(city: Literal["Oslo", "Zürich"]) -> str:
        cities.append(city)
        return "Rain"

    weather.params_json_schema["additionalProperties"] = False
    settings = agents.ModelSettings(
        tool_choice="required", parallel_tool_calls=False, reasoning=NO_THINKING, extra_body=SEVENS
    )

    async def run():
        http = openai.DefaultAsyncHttpxClient(trust_env=False)
        async with openai.AsyncOpenAI(**options(server), http_client=http) as client:
            model = agents.OpenAIResponsesModel("any", client)
            agent = agents.Agent(
                "Forecaster", instructions="Be brief", tools=[weather], model=model, model_settings=settings
            )
            whole = await agents.Runner.run(agent, "Hello")
            streamed = agents.Runner.run_streamed(agent, "Hello")
            async for _ in streamed.stream_events():
                pass
            return whole.final_output, streamed.final_output

    assert asyncio.run(run()) == ("777", "777")
    assert cities in (2 * ["Oslo"], 2 * ["Zürich"])


@pytest.mark.parametrize(
    ("keys", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": {"id": "c"}}, "conversation", "stores nothing"),
        ({"background": True}, "background", '"background"'),
        ({"extra_body": {"n": 2}}, "n", '"n"'),
        ({"include": ["message.output_text.logprobs"]}, "include", "logprobs"),
        ({"tools": [{"type": "web_search"}]}, "tools", "web_search"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools", '"name"'),
        ({"tool_choice": {"type": "file_search"}}, "tool_choice", "file_search"),
        ({"messages": []}, "messages", '"input"'),
        ({"input": None}, "input", '"input"'),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input", "item_reference"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input", "input_image"),
        ({"input": "0" * 1024, "stream": True}, "input", "context"),
        ({"instructions": 1}, "instructions", "a string"),
        ({"max_output_tokens": "many"}, "max_output_tokens", '"max_output_tokens"'),
        ({"reasoning": {"effort": "some"}}, "reasoning.effort", '"reasoning.effort"'),
        ({"text": {"format": {"type": "xml"}}}, "text.format", "text.format"),
    ],
)
def test_refusals(server, keys, param, words):
    response = server.ask(PATH, {"input": "Hello", "max_output_tokens": 1} | keys)
    assert (response.status, response.json["error"]["param"]) == (400, param)
    assert words in response.json["error"]["message"]


def test_values_that_ask_for_nothing_and_a_byte_order_mark(server):
    keys = {"background": False, "truncation": "disabled", "conversation": None, "store": True, "tools": []}
    keys |= {"include": ["reasoning.encrypted_content"], "text": {"format": {"type": "text"}}, "metadata": {}}
    body = json.dumps({"input": "Hello", "max_output_tokens": 1} | keys).encode("utf-8-sig")
    assert server.ask(PATH, body).json["store"] is False


def test_an_error_ends_a_stream_as_a_typed_event(ingot, roomy_pack):
    with serving(ingot, roomy_pack, "--slots", 1) as server, server.device("slow"):
        stream = server.send(PATH, {"input": "Hello", "ignore_eos": True, "stream": True}).getresponse()
        server.process.terminate()
        events = parse_events(stream.read().decode())
        assert server.process.wait(60) == 0
    error = EVENT.validate_python(events[-1])
    assert (error.type, error.code, error.sequence_number) == ("error", "shutting_down", len(events) - 1)
