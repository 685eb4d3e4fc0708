"""Runs `ingot serve` on a free loopback port, and speaks plain HTTP to it."""

import http.client
import json
import signal
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from programs import on_unreliable_device

PATIENCE = 60  # seconds; only a hang takes this long


def wait_until(holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    folder: Path

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)

    def send(self, path, body=None, headers=None, method=None):
        """Sends a request, and returns its connection without waiting for the response."""
        connection = self.connect()
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def ask(self, *arguments, **options):
        return receive(self.send(*arguments, **options))

    def await_load(self, running, waiting):
        wait_until(
            lambda: self.ask("/health").json == {"status": "ok", "running": running, "waiting": waiting}
        )

    def await_slow_step(self):
        (self.folder / "slowed").unlink(missing_ok=True)
        wait_until((self.folder / "slowed").exists)

    @contextmanager
    def device(self, state):
        """Makes the device "slow" or "lost" for a while. See fakes/unreliable_device.c."""
        (self.folder / state).touch()
        try:
            yield
        finally:
            (self.folder / state).unlink()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")


def receive(connection):
    """The response, with its `json` or, for a stream, its `events`."""
    with closing(connection):
        response = connection.getresponse()
        text = response.read().decode()
    if response.getheader("Content-Type") == "text/event-stream":
        response.events = parse_events(text)
    elif text:
        response.json = json.loads(text)
    return response


def parse_event(text):
    """An event has a name if, and only if, its data has a type."""
    *names, line = text.split("\n")
    assert line.startswith("data: ")
    data = "[DONE]" if line == "data: [DONE]" else json.loads(line.removeprefix("data: "))
    assert names == ([f"event: {data['type']}"] if "type" in data else [])
    return data


def parse_events(text):
    *events, rest = text.split("\n\n")
    assert not rest
    return [parse_event(event) for event in events]


@contextmanager
def serving(ingot, pack, *flags):
    """Yields a Server, and expects it to stop cleanly at the end."""
    program = on_unreliable_device(ingot).with_env(INGOT_API_KEY=ingot.env.get("INGOT_API_KEY"))
    command = [program.path, "serve", pack, "--port", "0", *map(str, flags)]
    host = flags[flags.index("--host") + 1] if "--host" in flags else "127.0.0.1"
    with (
        program.validated() as (environment, _),
        tempfile.TemporaryDirectory() as folder,
        Path(folder, "log").open("w") as log,
        subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        server = Server(process, 0, Path(folder))
        try:
            line = process.stdout.readline().decode()
            assert line.startswith(f"listening on http://{host}:"), server.log()
            server.port = int(line.rpartition(":")[2])
            yield server
            process.send_signal(signal.SIGTERM)
            assert process.wait(PATIENCE) == 0, server.log()
        finally:
            process.kill()
