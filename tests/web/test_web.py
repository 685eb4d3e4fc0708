"""The browser package's replies, against `ingot serve`'s and OpenAI's types. The model is random."""

import json
from contextlib import closing

import jsonschema
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from browsing import PACKAGE, WebHost
from packs import Variant, read_pack, write_pack
from schemas import TWINS
from served import serving

pytestmark = pytest.mark.heavy

PREFILL, DECODE = 2, 4
HELLO = [{"role": "user", "content": "Hello"}]
DIGITS = {str(byte): 100 for byte in b"0123456789"}
WEATHER = {
    "type": "object",
    "properties": {"at": {"enum": ["Å", "Ö"]}},
    "required": ["at"],
    "additionalProperties": False,
}
TOOL = {"type": "function", "function": {"name": "sky", "parameters": WEATHER}}
ENDLESS = {"messages": HELLO, "ignore_eos": True, "logit_bias": DIGITS, "seed": 1}

REQUESTS = {
    "greedy": {"temperature": 0, "max_tokens": 6},
    "choices": {"n": 2, "max_tokens": 3, "logit_bias": DIGITS},
    "logprobs": {"temperature": 0, "max_tokens": 2, "logprobs": True, "top_logprobs": 2},
    "thinking": {
        "max_tokens": 16,
        "logit_bias": DIGITS,
        "extra_body": {"enable_thinking": True, "thinking_budget": 2},
    },
    "schema": {
        "response_format": {"type": "json_object", "schema": json.dumps(WEATHER)},
        "enable_thinking": False,
    },
    "tool": {
        "tools": [TOOL],
        "tool_choice": {"type": "function", "function": {"name": "sky"}},
        "enable_thinking": False,
    },
    "text": {"prompt": "Once", "temperature": 0, "max_tokens": 3, "logprobs": 2},
    "echo": {"prompt": ["Once", "So"], "echo": True, "temperature": 0, "max_tokens": 1, "logprobs": 1},
}

CREATE = """
const result = await (request.prompt ? engine : engine.chat).completions.create(request);
return request.stream ? Array.fromAsync(result) : result;
"""


@pytest.fixture(scope="module")
def host(web_pack):
    with closing(WebHost(web_pack.parent)) as host:
        yield host


@pytest.fixture(scope="module")
def tab(browser, host, web_pack):
    """It has the pack loaded as `engine`."""
    with browser.tab() as tab:
        tab.run("globalThis.engine = await ingot.createEngine(url)", url=f"{host.url}/{web_pack.name}")
        yield tab


@pytest.fixture(scope="module")
def server(ingot, web_pack):
    with serving(ingot, web_pack) as server:
        yield server


def comparable(value):
    """Without what differs from run to run, and with numbers that need only be close."""
    varying = {"id", "created", "model", "extra", "prompt_tokens_details"}
    if isinstance(value, dict):
        kept = {key: item for key, item in value.items() if key not in varying}
        return {key: sorted(item) if key == "timings" else comparable(item) for key, item in kept.items()}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return pytest.approx(value, abs=0.02) if isinstance(value, float) else value


def by_choice(chunks):
    """The server's choices run side by side. The usage, which has none, stays last."""
    return sorted(chunks, key=lambda chunk: chunk["choices"][0]["index"] if chunk["choices"] else 128)


@pytest.mark.parametrize("name", REQUESTS)
def test_responses_are_the_servers(tab, server, name):
    is_raw = "prompt" in REQUESTS[name]
    path = "/v1/completions" if is_raw else "/v1/chat/completions"
    request = {"seed": 3, **({} if is_raw else {"messages": HELLO}), **REQUESTS[name]}
    whole = tab.run(CREATE, request=request)
    if name != "echo":  # the client's types lack the nulls that OpenAI sends for a prompt's first token
        (Completion if is_raw else ChatCompletion).model_validate(whole)
    assert comparable(whole) == comparable(server.ask(path, request).json)
    if name == "schema":
        jsonschema.validate(json.loads(whole["choices"][0]["message"]["content"]), WEATHER)
    if name == "tool":
        assert whole["choices"][0]["finish_reason"] == "tool_calls"
    if name == "thinking":
        assert whole["choices"][0]["message"]["reasoning_content"]

    request |= {"stream": True, "stream_options": {"include_usage": True}}
    chunks = tab.run(CREATE, request=request)
    assert comparable(by_choice(chunks)) == comparable(by_choice(server.ask(path, request).events[:-1]))
    assert is_raw or all(ChatCompletionChunk.model_validate(chunk) for chunk in chunks)


def test_a_reply_that_breaks_its_schema_fails_with_its_text(tab):
    form = {"type": "json_object", "schema": json.dumps(TWINS)}
    request = {"messages": HELLO, "response_format": form, "enable_thinking": False}
    script = "return engine.chat.completions.create(request).catch((error) => [error.code, error.choices])"
    code, [choice] = tab.run(script, request=request)
    assert code == "invalid_reply" and json.loads(choice["message"]["content"]) == [1, 1]


def test_a_later_turn_reuses_the_cache(tab):
    first = tab.run(CREATE, request=ENDLESS | {"max_tokens": 2})
    messages = [*HELLO, first["choices"][0]["message"], *HELLO]
    usage = tab.run(CREATE, request=ENDLESS | {"messages": messages, "max_tokens": 8})["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > first["usage"]["prompt_tokens"]
    assert all(figure > 0 for figure in usage["extra"].values())


@pytest.mark.parametrize("stream", [False, True])
def test_bad_requests_fail_when_they_are_made(tab, stream):
    for keys, code, words in [
        ({"temprature": 1}, "unsupported", "temprature"),
        ({"temperature": -1}, "invalid_request", "temperature"),
        ({"stream_options": {"include_usage": 1}}, "invalid_request", "include_usage"),
        ({"messages": [{"role": "user", "content": "7" * 2000}]}, "context_length_exceeded", "1024"),
    ]:
        request = {"messages": HELLO, "stream": stream} | keys
        found, message = tab.failure("await engine.chat.completions.create(request)", request=request)
        assert found == code and words in message


def test_an_error_names_its_key(tab):
    script = "return engine.chat.completions.create(request).catch((error) => error.param)"
    assert tab.run(script, request={"messages": HELLO, "top_p": 2}) == "top_p"


def test_interrupt_ends_running_and_waiting_requests(tab):
    reasons = tab.run(
        """
        const chunks = await engine.chat.completions.create({ ...request, stream: true });
        const waiting = engine.chat.completions.create(request);
        let last;
        for await (last of chunks) if (last.choices[0].delta.content) engine.interrupt();
        return [last, await waiting].map(({ choices }) => choices[0].finish_reason);
        """,
        request=ENDLESS,
    )
    assert reasons == ["abort", "abort"]


def test_requests_take_turns_and_survive_those_that_end_early(tab):
    short = ENDLESS | {"max_tokens": 4}
    expected = tab.run(CREATE, request=short)["choices"]
    replies, thrown = tab.run(
        """
        const { create } = engine.chat.completions;
        for await (const chunk of await create({ ...endless, stream: true })) break;
        await create({ ...short, stream: true }); // never read
        const controller = new AbortController();
        const onLogits = () => controller.abort();
        const aborted = create(endless, { signal: controller.signal, onLogits }).catch((error) => error.name);
        const broken = create(endless, { onLogits: () => null.x }).catch((error) => error.name);
        return [await Promise.all([create(short), create(short)]), [await aborted, await broken]];
        """,
        endless=ENDLESS,
        short=short,
    )
    assert [reply["choices"] for reply in replies] == [expected, expected]
    assert thrown == ["AbortError", "TypeError"]


def test_decoding_keeps_rounds_queued(tab):
    most = tab.run(
        """
        const { mapAsync } = GPUBuffer.prototype;
        let waiting = 0, most = 0;
        GPUBuffer.prototype.mapAsync = function (mode) {
          most = Math.max(most, ++waiting);
          return mapAsync.call(this, mode).finally(() => waiting--);
        };
        await engine.chat.completions.create(request);
        GPUBuffer.prototype.mapAsync = mapAsync;
        return most;
        """,
        request=ENDLESS | {"max_tokens": 5},
    )
    assert most >= 2


def test_firefox_is_prompted_to_look_for_finished_work(tab):
    tokens, later = tab.run(
        """
        const { mapAsync } = GPUBuffer.prototype, { submit } = GPUQueue.prototype;
        const finished = [], pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
        let submissions = 0;
        Object.defineProperty(navigator, "userAgent", { value: "Firefox/157.0", configurable: true });
        GPUBuffer.prototype.mapAsync = async function (mode) {
          await mapAsync.call(this, mode);
          await new Promise((resolve) => finished.push(resolve));
        };
        GPUQueue.prototype.submit = function (commands) {
          submissions++;
          finished.splice(0).forEach((tell) => tell());
          submit.call(this, commands);
        };
        const reply = await Promise.race([engine.chat.completions.create(request), pause(60_000)]);
        submissions = 0;
        await pause(20);
        delete navigator.userAgent;
        GPUBuffer.prototype.mapAsync = mapAsync;
        GPUQueue.prototype.submit = submit;
        finished.forEach((tell) => tell());
        return [reply?.usage.completion_tokens, submissions];
        """,
        request=ENDLESS | {"max_tokens": 2, "logprobs": True},
    )
    assert (tokens, later) == (2, 0)


@pytest.mark.platforms  # its kernels take half a minute to compile
@pytest.mark.parametrize("mode", ["ngram", "draft"])
def test_speculation_changes_no_reply(browser, tab, compile_roomy, roomy_model, tmp_path, mode):
    from random_drafter import write_drafter

    drafter = write_drafter(tmp_path / "drafter", roomy_model)
    keys = {"draft.weights": drafter, "draft.confidence_threshold": 0, "prefill_chunk_size": 8}
    pack = compile_roomy("--target", "webgpu", **keys)
    request = {
        "prompt": "777777",
        "temperature": 0,
        "max_tokens": 12,
        "logit_bias": {"55": 100},
        "logprobs": 0,
    }
    with closing(WebHost(pack.parent)) as host, browser.tab() as own:
        load = "globalThis.engine = await ingot.createEngine(url, options); return engine.info.speculate"
        options = {"speculate": "auto" if mode == "draft" else mode}
        assert own.run(load, url=f"{host.url}/{pack.name}", options=options) == mode
        reply = own.run(CREATE, request=request)
    plain = tab.run(CREATE, request=request)
    assert comparable(reply["choices"]) == comparable(plain["choices"])
    figures = reply["speculation"]
    assert figures["drafted"] >= figures["accepted"] > 0 and figures["passes"] < 12


def without_prefill(pack, path):
    """For prompts of one token. A prefill takes the decode's steps, so its own kernels are not compiled."""
    sections = read_pack(pack)
    for section in (section for section in sections if section.tag == b"VRNT"):
        variant = Variant(section.data)
        decode = next(program for program in variant.programs if program["role"] == DECODE)
        variant.programs = [
            decode | {"role": PREFILL} if p["role"] == PREFILL else p for p in variant.programs
        ]
        section.data = variant.encode()
    return write_pack(path, sections)


@pytest.mark.platforms
@pytest.mark.parametrize("prompt", ["Once", "The capital of France is"])
def test_smollm2_replies_as_on_vulkan(browser, ingot, compile_pack, smollm2, tmp_path, prompt):
    flags = ("--target", "lavapipe", "--target", "webgpu", "--quantization", "q4f16_1")
    pack = compile_pack(smollm2, *flags, context_window_size=32, prefill_chunk_size=8)
    if prompt == "Once":
        with closing(WebHost(tmp_path)) as host:
            host.publish(pack := without_prefill(pack, tmp_path / "model.ingot"))
    native = ingot.json("run", pack, "--raw", "-p", prompt, "-n", 3, "--temperature", 0, "--json")
    [(tokens, _)] = browser.generate(pack, "webgpu", [{"prompt": prompt, "max_tokens": 3, "temperature": 0}])
    assert tokens == native["tokens"] and len(set(tokens)) == 3


def test_the_package_is_small(browser):
    files = [PACKAGE / "ingot.js", PACKAGE / "ingot.wasm"]
    assert sum(file.stat().st_size for file in files) <= 240_000
