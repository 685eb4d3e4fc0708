"""The server as a server: who may call, its limits, its queue, clients that leave, and how it ends."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from served import parse_events, receive, serving

TEXT, CHAT, DECIDE = "/v1/completions", "/v1/chat/completions", "/v1/decide"
SHORT = {"prompt": [1, 2], "max_tokens": 2, "seed": 1, "ignore_eos": True}
ENDLESS = SHORT | {"max_tokens": 1000, "n": 128}  # on a slow device, hours
HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}
QUEUE, MIB = 8, 1 << 20


@pytest.fixture(scope="module")
def server(ingot, roomy_pack):
    with serving(ingot, roomy_pack, "--slots", 1, "--queue", QUEUE) as server:
        yield server


def error_of(response):
    error = response.json["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status, error["code"]


@pytest.mark.parametrize(
    ("path", "body", "status", "code", "message"),
    [
        ("/v1/moderations", {}, 404, "not_found", "/v1/moderations"),
        ("/%ff", None, 404, "not_found", "/?"),
        (CHAT, None, 405, "method_not_allowed", "takes POST"),
        ("/health", {}, 405, "method_not_allowed", "takes GET"),
        (CHAT, b"", 400, "invalid_request", "not valid JSON"),
        (CHAT, b'{"a": "\xff"}', 400, "invalid_request", "not valid JSON"),
        (CHAT, b"[" * 100000, 400, "invalid_request", "depth"),
        (CHAT, b"[]", 400, "invalid_request", "JSON object"),
        (CHAT, {}, 400, "invalid_request", '"messages"'),
        (CHAT, HELLO | {"tool_choice": {"function": {"name": "é" * 400}}}, 400, "invalid_request", "names"),
        (CHAT, HELLO | {"stream": "yes"}, 400, "invalid_request", '"stream"'),
        (CHAT, HELLO | {"stream_options": {"include_usage": 1}}, 400, "invalid_request", '"include_usage"'),
        (CHAT, HELLO | {"return_progress": True}, 400, "invalid_request", 'needs "stream"'),
        (TEXT, {}, 400, "invalid_request", '"prompt"'),
        (TEXT, {"prompt": []}, 400, "invalid_request", "empty"),
        (TEXT, {"prompt": [9999]}, 400, "invalid_request", '"prompt"'),
        (TEXT, SHORT | {"suffix": "a"}, 400, "unsupported_parameter", '"suffix"'),
        (TEXT, SHORT | {"best_of": 2}, 400, "unsupported_parameter", '"best_of"'),
        (TEXT, SHORT | {"logprobs": 21}, 400, "invalid_request", '"logprobs"'),
        (TEXT, {"prompt": ["a", "b"], "n": 65}, 400, "invalid_request", "at most 128"),
        (DECIDE, {"evidence": "x"}, 400, "invalid_request", '"questions"'),
    ],
    ids=lambda value: str(value)[:24],
)
def test_bad_requests(server, path, body, status, code, message):
    response = server.ask(path, body)
    assert error_of(response) == (status, code)
    assert message in response.json["error"]["message"]


def test_a_pack_without_a_name_goes_by_its_file(server, roomy_pack):
    assert server.ask(TEXT, SHORT).json["model"] == roomy_pack.name


def test_a_body_may_begin_with_a_byte_order_mark(server):
    assert server.ask(TEXT, '{"prompt": [1], "max_tokens": 1}'.encode("utf-8-sig")).status == 200


def test_the_size_limit(server):
    body = b'{"prompt": [1], "max_tokens": 1}'.ljust(4 * MIB)
    assert server.ask(TEXT, body).status == 200
    assert server.ask(TEXT, iter([body[:9], body[9:99]])).status == 200
    too_large = (413, "request_too_large")
    assert error_of(server.ask(TEXT, body + b" ")) == too_large
    assert error_of(server.ask(TEXT, iter([body, b" "]))) == too_large  # in chunks, with no declared size
    assert error_of(server.ask(TEXT, b"", {"Content-Length": 1 << 40})) == too_large


def test_web_pages_are_kept_out(server):
    for host in ("localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        assert server.ask("/v1/models", headers={"Host": host}).status == 200
    for host in ("rebound.example", "localhost.example:80", "127.0.0.1.example", "x" * 300):
        assert error_of(server.ask("/v1/models", headers={"Host": host})) == (403, "host_not_allowed")
    for headers in ({"Origin": "https://page.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}):
        for method in ("POST", "OPTIONS"):
            response = server.ask(TEXT, SHORT, headers, method)
            assert error_of(response) == (403, "origin_not_allowed")
            assert not response.getheader("Access-Control-Allow-Origin")


def test_only_the_servers_own_page_may_call(server):
    def status(origin, host="localhost:8080", **headers):
        return server.ask(TEXT, SHORT, {"Origin": origin, "Host": host, **headers}).status

    assert status("http://localhost:8080") == status("https://[::1]", "[::1]") == 200
    assert status("http://localhost:3000") == status("http://localhost") == 403
    assert status("https://localhost:8080", **{"Sec-Fetch-Site": "cross-site"}) == 403
    assert status("http://rebound.example", "rebound.example") == 403


@pytest.mark.parametrize(("flags", "by_name"), [((), 403), (("--api-key", "sesame"), 200)])
def test_on_a_network_the_page_needs_an_address_or_the_key(ingot, tiny_pack, flags, by_name):
    with serving(ingot, tiny_pack, "--host", "0.0.0.0", *flags) as server:
        for host, status in ("192.0.2.1:80", 200), ("[2001:db8::1]", 200), ("rebound.example", by_name):
            headers = {"Host": host, "Origin": f"http://{host}", "Authorization": "Bearer sesame"}
            assert server.ask("/v1/models", headers=headers).status == status


def test_input_tokens_are_counted_as_a_completion_counts_them(server):
    count = server.ask(f"{CHAT}/input_tokens", HELLO).json["input_tokens"]
    assert count == server.ask(CHAT, HELLO | {"max_tokens": 1}).json["usage"]["prompt_tokens"]
    assert error_of(server.ask(f"{CHAT}/input_tokens", {})) == (400, "invalid_request")


def test_a_key_an_origin_and_a_host(ingot, roomy_pack):
    page = {"Origin": "https://page.example"}
    flags = ("--cors", page["Origin"], "--allow-host", "proxy.example")
    with serving(ingot.with_env(INGOT_API_KEY="sesame"), roomy_pack, *flags) as server:
        for key in ("", "Bearer ", "Bearer sesam", "Bearer sesamE", "Bearer sesamesesame", "Basic sesame"):
            for path, body in ((TEXT, SHORT), ("/v1/models", None), (DECIDE, {})):
                assert error_of(server.ask(path, body, {"Authorization": key})) == (401, "invalid_api_key")
        assert server.ask("/health", headers={"Host": "proxy.example:443"}).status == 200

        preflight = server.ask(TEXT, None, page | {"Access-Control-Request-Headers": "x-a, x-b"}, "OPTIONS")
        assert (preflight.status, preflight.getheader("Access-Control-Allow-Headers")) == (204, "x-a, x-b")
        key = {"Authorization": "bearer sesame"}
        stream, refusal = (
            server.ask(TEXT, SHORT | {"stream": True}, page | key),
            server.ask(TEXT, SHORT, page),
        )
        assert (stream.events[-1], refusal.status) == ("[DONE]", 401)
        for response in (preflight, stream, refusal):
            assert response.getheader("Access-Control-Allow-Origin") == page["Origin"]
        assert server.ask(TEXT, SHORT, key | {"Origin": "https://other.example"}).status == 403


def test_wrong_flags_and_a_busy_port(ingot, roomy_pack, server):
    assert f"port {server.port}: Address already in use" in ingot.fails(
        "serve", roomy_pack, "--port", server.port
    )
    for flag, value in (
        ("--port", 65536),
        ("--queue", 513),
        ("--slots", 0),
        ("--cors", "https://page.example/"),
    ):
        assert flag in ingot.fails("serve", roomy_pack, flag, value, status=2)
    assert "key is empty" in ingot.fails("serve", roomy_pack, "--api-key", "", status=2)


def test_the_queue_is_bounded_and_those_who_leave_it_make_room(server):
    with server.device("slow"), closing(server.send(TEXT, ENDLESS)):
        server.await_load(1, 0)
        waiting = [server.send(TEXT, SHORT | {"stream": i % 2 == 1}) for i in range(QUEUE)]
        server.await_load(1, QUEUE)
        refusal = server.ask(TEXT, SHORT)
        assert (*error_of(refusal), refusal.getheader("Retry-After")) == (429, "queue_full", "1")
        for connection in waiting[1:-1]:
            connection.close()
        server.await_load(1, 2)
    assert [receive(waiting[i]).status for i in (0, -1)] == [200, 200]


def test_leaving_a_stream_cancels_it(server):
    with server.device("slow"):
        with closing(server.send(TEXT, ENDLESS | {"stream": True})) as connection:
            assert connection.getresponse().readline().startswith(b"data: ")
        server.await_load(0, 0)


@pytest.mark.parametrize("path", [TEXT, DECIDE])
def test_leaving_cancels_a_prefill(server, path):
    text = "7" * 600
    body = {"prompt": text} if path == TEXT else {"evidence": text, "questions": [{"criterion": "?"}]}
    with server.device("slow"):
        with closing(server.send(path, body)):
            server.await_slow_step()
        server.await_load(0, 0)
    assert 0 < server.ask(path, body).json["usage"]["prompt_tokens_details"]["cached_tokens"] < len(text) - 1


def test_a_client_that_does_not_read_holds_nobody_up(ingot, roomy_pack):
    with serving(
        ingot, roomy_pack, "--slots", 1, "--name", "n" * 100000
    ) as server:  # every chunk has the name
        stalled = server.send(TEXT, ENDLESS | {"stream": True})
        response = stalled.getresponse()
        assert server.ask(TEXT, SHORT).status == 200
        text = response.read().decode()
        stalled.close()
    assert 8 * MIB < len(text) < 64 * MIB
    assert "read too slowly" in parse_events(text)[-1]["error"]["message"]


def test_only_a_clients_own_silence_times_out(ingot, roomy_pack):
    with serving(ingot, roomy_pack, "--idle-timeout", 1) as server, server.device("slow"):
        requests = [
            server.send(TEXT, SHORT | {"max_tokens": 7, "stream": stream}) for stream in (False, True)
        ]
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as silent:
            silent.sendall(b"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
            assert silent.recv(1) == b""
        assert receive(requests[0]).json["usage"]["completion_tokens"] == 7
        assert receive(requests[1]).events[-1] == "[DONE]"


def start_stream_and_queue_another(server):
    stream = server.send(TEXT, ENDLESS | {"stream": True}).getresponse()
    queued = server.send(CHAT, HELLO)
    server.await_load(1, 1)
    return stream, queued


def test_a_signal_tells_the_clients_and_stops_it(ingot, roomy_pack):
    with (
        serving(ingot, roomy_pack, "--slots", 1) as server,
        server.device("slow"),
        closing(server.connect()) as idle,
    ):
        idle.connect()
        stream, queued = start_stream_and_queue_another(server)
        server.process.send_signal(signal.SIGINT)
        assert parse_events(stream.read().decode())[-1]["error"]["code"] == "shutting_down"
        assert error_of(receive(queued)) == (503, "shutting_down")
        assert server.process.wait(60) == 0


def test_a_lost_device_shows_in_health(ingot, roomy_pack):
    with serving(ingot, roomy_pack, "--slots", 1) as server, server.device("slow"):
        stream, queued = start_stream_and_queue_another(server)
        with server.device("lost"):
            assert parse_events(stream.read().decode())[-1]["error"]["code"] == "device_lost"
        assert error_of(receive(queued)) == error_of(server.ask(TEXT, SHORT)) == (503, "device_lost")
        health = server.ask("/health")
        assert (health.status, health.json["status"]) == (503, "device_lost")
        assert "the GPU fell off" in health.json["error"]["message"]


def test_requests_run_side_by_side(ingot, roomy_pack):
    bodies = [SHORT | {"max_tokens": 9, "logit_bias": {str(ord(letter)): 100}} for letter in "abcdefgh"]
    with serving(ingot, roomy_pack, "--slots", 4) as server, closing(server.send(TEXT, ENDLESS)):
        server.await_load(1, 0)
        responses = [receive(connection) for connection in [server.send(TEXT, body) for body in bodies]]
        assert [response.json["choices"][0]["text"] for response in responses] == [9 * c for c in "abcdefgh"]
        server.await_load(1, 0)


def test_32_clients_at_once(ingot, roomy_pack):
    bodies = [SHORT | {"prompt": [i, 7, i], "seed": i, "max_tokens": 8} for i in range(32)]
    with serving(ingot, roomy_pack, "--slots", 1, "--queue", 24) as server:
        expected = [server.ask(TEXT, body).json["choices"][0]["text"] for body in bodies]
        assert len(set(expected)) == 32

        def outcome(i):
            if i % 4 == 3:
                with closing(connections[i]):
                    response = connections[i].getresponse()
                    return "left" if response.status == 200 and response.readline() else response.status
            response = receive(connections[i])
            if response.status != 200:
                return error_of(response)[0]
            chunks = response.events[:-1] if i % 2 else [response.json]
            return (
                "right"
                if "".join(chunk["choices"][0]["text"] for chunk in chunks) == expected[i]
                else "wrong"
            )

        with ThreadPoolExecutor(32) as pool:
            with server.device("slow"), closing(server.send(TEXT, ENDLESS)):  # holds them until all are there
                server.await_load(1, 0)
                changes = [{"stream": i % 2 == 1} | (ENDLESS if i % 4 == 3 else {}) for i in range(32)]
                connections = list(pool.map(lambda i: server.send(TEXT, bodies[i] | changes[i]), range(32)))
                server.await_load(1, 24)
            outcomes = list(pool.map(outcome, range(32)))
        assert set(outcomes) <= {"right", "left", 429}
        assert outcomes.count("right") + outcomes.count("left") >= 24
        server.await_load(0, 0)


def send_a_mixture(server, requests):
    """Returns the server's memory in KiB afterwards, and its number of open files."""
    for i in range(requests // 5):
        server.send(TEXT, ENDLESS | {"stream": i % 2 == 1}).close()
        assert server.ask(TEXT, SHORT | {"logprobs": 5, "prompt": [i % 300], "max_tokens": 1}).status == 200
        assert server.ask(CHAT, HELLO | {"stream": True}).events[-1] == "[DONE]"
        assert server.ask(CHAT, HELLO | {"top_p": 7}).status == 400
        assert server.ask("/v1/models").status == 200
    server.await_load(0, 0)
    process = Path("/proc", str(server.process.pid))
    kib = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1])
    return kib, len(list((process / "fd").iterdir()))


@pytest.mark.heavy
def test_memory_stays_flat(ingot, roomy_pack):
    with serving(ingot, roomy_pack) as server:
        # Lavapipe compiles a kernel when it first runs, and those of a batch need requests that overlap.
        for connection in [server.send(TEXT, SHORT | {"max_tokens": 300}) for _ in range(4)]:
            assert receive(connection).status == 200
        kib, files = send_a_mixture(server, 200)
        later_kib, later_files = send_a_mixture(server, 1000)
    assert later_kib - kib < 512
    assert later_files - files < 8  # the last connections may not have closed yet
