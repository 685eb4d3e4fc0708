"""What an operator watches: /metrics, and /health while the server is crowded."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from prometheus_client.parser import text_string_to_metric_families

from served import receive, serving

TEXT, KEY = "/v1/completions", {"Authorization": "Bearer sesame"}
SHORT = {"prompt": [1, 2, 3], "max_tokens": 2, "ignore_eos": True}
ENDLESS = SHORT | {"max_tokens": 1000, "stream": True}
CROWD = 400  # about twice the limit on connections


def scrape(server):
    with closing(server.send("/metrics", headers=KEY)) as connection:
        response = connection.getresponse()
        assert response.getheader("Content-Type").startswith("text/plain; version=0.0.4")
        families = text_string_to_metric_families(response.read().decode())
    return {(s.name.removeprefix("ingot_"), *s.labels.values()): s.value for f in families for s in f.samples}


def test_metrics(ingot, roomy_pack):
    with serving(ingot, roomy_pack, "--slots", 1, "--api-key", "sesame") as server:
        assert [server.ask(path).status for path in ("/metrics", '/"')] == [401, 404]
        usages = [server.ask(TEXT, SHORT, KEY).json["usage"] for _ in range(2)]
        other = server.ask("/v1/responses", {"input": "Hi", "max_output_tokens": 3}, KEY).json["usage"]
        values = scrape(server)
        with (
            server.device("slow"),
            closing(server.send(TEXT, ENDLESS, KEY)),
            closing(server.send(TEXT, ENDLESS, KEY)),
        ):
            server.await_load(1, 1)
            busy = scrape(server)

    requests = {key[1:]: value for key, value in values.items() if key[0] == "requests_total"}
    assert requests == {
        ("/metrics", "401"): 1,
        ("other", "404"): 1,
        (TEXT, "200"): 2,
        ("/v1/responses", "200"): 1,
    }
    assert values["prompt_tokens_total",] == 6 + other["input_tokens"]
    assert values["cached_tokens_total",] == usages[1]["prompt_tokens_details"]["cached_tokens"] > 0
    assert values["generated_tokens_total",] == 4 + other["output_tokens"]
    buckets = [value for key, value in values.items() if key[0] == "time_to_first_token_seconds_bucket"]
    assert buckets == sorted(buckets)
    assert buckets[-1] == values["time_to_first_token_seconds_count",] == 3
    assert values["time_to_first_token_seconds_sum",] > 0
    for name, before in (("requests_running", 0), ("requests_waiting", 0), ("slots", 1)):
        assert (values[name,], busy[name,]) == (before, 1)


def test_a_crowd_shuts_nobody_out(ingot, roomy_pack):
    with serving(ingot, roomy_pack, "--slots", 1, "--queue", 1) as server, ExitStack() as stack:
        with server.device("slow"), closing(server.send(TEXT, ENDLESS)):
            server.await_load(1, 0)
            accepted = server.send(TEXT, SHORT)
            server.await_load(1, 1)
            for i in range(CROWD):
                idle = stack.enter_context(closing(server.connect()))
                idle.connect()
                idle.send([b"", b"GET /hea"][i % 2])
            assert server.ask("/health").json == {"status": "ok", "running": 1, "waiting": 1}
            with ThreadPoolExecutor(8) as pool:
                excess = list(pool.map(lambda _: server.send(TEXT, SHORT), range(CROWD)))
            assert {receive(connection).status for connection in excess} == {429}
        assert receive(accepted).json["usage"]["completion_tokens"] == 2
