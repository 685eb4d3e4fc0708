"""How clients share the server: its slots, and what is cached in them."""

from contextlib import closing

import pytest

from served import receive, serving

TEXT, CHAT = "/v1/completions", "/v1/chat/completions"
SHORT = {"prompt": [1, 2], "max_tokens": 6, "seed": 1, "temperature": 1, "ignore_eos": True}
DECISION = {"evidence": "a secret", "questions": [{"criterion": "?"}]}


@pytest.fixture(scope="module")
def server(ingot, roomy_pack):
    with serving(ingot, roomy_pack, "--slots", 7) as running:
        yield running


def cached_tokens(response):
    usage = response.json["usage"]
    return (usage.get("prompt_tokens_details") or usage["input_tokens_details"])["cached_tokens"]


def test_choices_run_side_by_side_on_half_of_the_slots(server):
    *chunks, _ = server.ask(TEXT, SHORT | {"n": 7, "max_tokens": 24, "stream": True}).events
    running, most, texts = set(), 0, [""] * 7
    for (choice,) in (chunk["choices"] for chunk in chunks):
        (running.discard if choice["finish_reason"] else running.add)(choice["index"])
        most = max(most, len(running))
        texts[choice["index"]] += choice["text"]
    assert most == 3 and ["timings" in chunk for chunk in chunks].index(True) == len(chunks) - 1
    alone = [server.ask(TEXT, SHORT | {"seed": 1 + i, "max_tokens": 24}).json for i in range(7)]
    assert texts == [response["choices"][0]["text"] for response in alone]


def test_choices_keep_their_order_their_prompts_and_their_grammars(server):
    body = SHORT | {"prompt": ["a", "b"], "n": 2, "ignore_eos": False, "max_tokens": 30, "echo": True}
    body["choices"] = ["yes", "yonder", "no", "nothing at all", "perhaps"]
    choices = server.ask(TEXT, body).json["choices"]
    alone = [server.ask(TEXT, body | {"prompt": p, "n": 1, "seed": s}).json for p in "ab" for s in (1, 2)]
    assert choices == [response["choices"][0] | {"index": i} for i, response in enumerate(alone)]


def test_many_choices_keep_nobody_waiting_and_end_with_their_client(server):
    endless = SHORT | {"n": 128, "max_tokens": 1000}
    with closing(server.send(TEXT, endless)), closing(server.send(TEXT, endless)):
        server.await_load(2, 0)
        assert server.ask(TEXT, SHORT).status == 200
    server.await_load(0, 0)


def test_choices_take_turns_with_requests_that_wait(ingot, roomy_pack):
    few = SHORT | {"n": 3, "max_tokens": 2}
    with serving(ingot, roomy_pack, "--slots", 1) as server:
        alone = server.ask(TEXT, few).json
        with closing(server.send(TEXT, SHORT | {"n": 128, "max_tokens": 20})) as many:
            server.await_load(1, 0)
            assert server.ask(TEXT, few).json["choices"] == alone["choices"]
            server.await_load(1, 0)  # the many are not done

            # A client that leaves between its turns frees its place in the queue at once.
            with closing(server.send(TEXT, SHORT | {"max_tokens": 1000, "stream": True})) as long:
                stream = long.getresponse()
                with closing(stream), server.device("slow"):
                    server.await_load(1, 1)
                    many.close()
                    server.await_load(1, 0)


def test_four_alternating_chats_each_reuse_their_history(server):
    histories, lengths = [[] for _ in range(4)], [0] * 4
    for turn in range(12):
        messages = histories[turn % 4]
        messages.append({"role": "user", "content": f"{turn} says hello"})
        body = {"messages": messages, "max_tokens": 3, "logit_bias": {str(ord("7")): 100}}
        response = server.ask(CHAT, body)
        assert cached_tokens(response) >= lengths[turn % 4]
        lengths[turn % 4] = response.json["usage"]["total_tokens"] - 1
        messages.append(response.json["choices"][0]["message"])


def test_simultaneous_requests_read_a_system_prompt_once(server):
    bodies = [
        SHORT | {"prompt": [*range(100, 250), i], "max_tokens": 1, "user": "together"} for i in range(4)
    ]
    responses = [receive(connection) for connection in [server.send(TEXT, body) for body in bodies]]
    assert sorted(map(cached_tokens, responses)) == [0, 150, 150, 150]


@pytest.mark.parametrize(
    ("path", "body"),
    [("/v1/responses", {"input": "a secret", "max_output_tokens": 1}), ("/v1/decide", DECISION)],
)
def test_the_other_routes_keep_clients_apart(server, path, body):
    owners = [{"user": "a"}, {"user": "a"}, {"user": "b"}, {"prompt_cache_key": "a"}, {"cache_salt": "a"}]
    assert [cached_tokens(server.ask(path, body | owner)) > 0 for owner in owners] == [0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("path", "body"),
    [(TEXT, SHORT), ("/v1/responses", {"input": "a secret", "max_output_tokens": 1})],
)
def test_extra_body_cannot_change_the_client(server, path, body):
    body = body | {"user": "stamped by a proxy"}
    server.ask(path, body)
    for same in None, body["user"]:
        assert cached_tokens(server.ask(path, body | {"extra_body": {"user": same}})) > 0
    error = server.ask(path, body | {"extra_body": {"user": "another"}}).json["error"]
    assert error["param"] == "user" and "extra_body" in error["message"]


def test_a_request_begins_and_ends_during_a_decision(server):
    with server.device("slow"):
        decision = server.send("/v1/decide", DECISION | {"evidence": "7" * 600})
        server.await_load(1, 0)
        assert server.ask(TEXT, SHORT | {"max_tokens": 2}).status == 200
        assert server.ask("/health").json["running"] == 1
    assert receive(decision).status == 200


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_each_choice_of_a_stream_may_have_its_own_share_of_logprobs(ingot, roomy_pack):
    """Together, the echoes have more than one response may hold."""
    body = SHORT | {"prompt": [7] * 1000, "n": 14, "max_tokens": 1, "echo": True, "logprobs": 20}
    with serving(ingot, roomy_pack, "--slots", 28) as server:
        assert server.ask(TEXT, body | {"stream": True}).events[-1] == "[DONE]"
