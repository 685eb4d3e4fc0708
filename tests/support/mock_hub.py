"""A Hugging Face hub on loopback, with a second server as the storage that large files redirect to."""

import contextlib
import hashlib
import json
import os
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

REPOSITORY = "test-org/tiny"
COMMIT = "c0ffee" + "0" * 34
EXPIRED_TOKEN = "hf_oauth_made_up"
LISTING = "the list of files"
CUT = 10000  # bytes that a broken answer delivers


@dataclass
class Request:
    server: str  # "hub" or "storage"
    method: str
    name: str
    authorization: str | None
    range: str | None


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.respond(self)

    do_HEAD = do_GET

    def answer(self, status, headers=(), body=b"", cut=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def send_file(self, data, fault):
        """A fault is a status, one of the words below, or a function to call before answering."""
        if isinstance(fault, int):
            return self.answer(fault)
        if callable(fault):
            fault()
        status, headers = 200, {}
        if self.headers["Range"] and fault != "ignore range":
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start, end = int(first) - (fault == "other range"), int(last or len(data) - 1) + 1
            status, headers = 206, {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"}
            data = data[start:end]
        if fault == "corrupt":
            data = data[:-1] + bytes([data[-1] ^ 1])
        if fault == "longer":
            data += b"more"
        with contextlib.suppress(ConnectionError):  # a client may have seen enough
            self.answer(status, headers, data, CUT if fault in ("cut", "stall") else None)
            if fault == "stall":
                self.rfile.read()  # until the client gives up
        return None


class Servers:
    def __init__(self):
        self.servers = []

    def start(self, respond, tls=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.respond = respond
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def stop(self):
        for server in self.servers:
            server.shutdown()
            server.server_close()
        self.servers.clear()


class MockHub(Servers):
    """Serves `files`. Each download from storage first takes a fault from `faults`, while there are any."""

    def __init__(self, folder, tls=None):
        super().__init__()
        self.files = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.revisions = {"main": COMMIT}
        self.token = None  # required, if set
        self.plain = False  # behave as a bare file server, with none of the hub's headers
        self.faults = []
        self.refusals = {}  # by a file's name or LISTING: a status and headers for each of its next requests
        self.requests = []
        self.url = self.start(self.respond_as_hub, tls)
        self.storage_url = self.start(self.respond_as_storage, tls)

    def record(self, server, handler, name):
        headers = handler.headers
        self.requests.append(
            Request(server, handler.command, name, headers["Authorization"], headers["Range"])
        )

    def downloads(self):
        return [request for request in self.requests if request.server == "storage"]

    def respond_as_hub(self, handler):
        path = urlsplit(handler.path).path  # a request to a proxy holds the whole address
        if path.startswith(f"/api/models/{REPOSITORY}/revision/") and not self.plain:
            self.record("hub", handler, LISTING)
            if self.refusals.get(LISTING):
                return handler.answer(*self.refusals[LISTING].pop(0))
            listing = {"siblings": [{"rfilename": name} for name in self.files]}
            return handler.answer(200, body=json.dumps(listing).encode())
        _, organization, model, action, revision, name = map(unquote, path.split("/", 5))
        self.record("hub", handler, name)
        if self.refusals.get(name):
            return handler.answer(*self.refusals[name].pop(0))
        if handler.headers["Authorization"] == f"Bearer {EXPIRED_TOKEN}":
            return handler.answer(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if f"{organization}/{model}" != REPOSITORY:
            return handler.answer(401, {"X-Error-Code": "RepoNotFound"})
        if self.token and handler.headers["Authorization"] != f"Bearer {self.token}":
            return handler.answer(401, {"X-Error-Code": "GatedRepo"})
        commit = self.revisions.get(revision, revision)
        if commit not in self.revisions.values():
            return handler.answer(404, {"X-Error-Code": "RevisionNotFound"})
        data = self.files.get(name)
        if self.plain:
            return handler.answer(404) if data is None else handler.answer(200, body=data)
        headers = {"X-Repo-Commit": commit}
        if data is None:
            return handler.answer(404, headers | {"X-Error-Code": "EntryNotFound"})
        if name.endswith((".safetensors", ".gguf", ".bin", ".ingot")):
            headers |= {"X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Linked-Size": len(data)}
            return handler.answer(302, headers | {"Location": f"{self.storage_url}/{quote(name)}"})
        etag = '"' + hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest() + '"'
        if action == "resolve":
            location = f"/{REPOSITORY}/cached/{commit}/{quote(name)}"
            return handler.answer(
                307, headers | {"X-Linked-Etag": etag, "Location": location}, b"Redirecting"
            )
        return handler.answer(200, headers | {"ETag": etag}, data)

    def respond_as_storage(self, handler):
        name = unquote(handler.path[1:])
        self.record("storage", handler, name)
        return handler.send_file(self.files[name], self.faults.pop(0) if self.faults else None)


def without_network_settings(program):
    """The program with none of the user's caches, tokens, certificates or proxies."""
    inherited = [
        name
        for name in os.environ
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_OFFLINE", "SSL_CERT_", "INGOT_CATALOG"))
        or name.lower().endswith(("_proxy", "_ca_bundle"))
    ]
    return program.with_env(**dict.fromkeys(inherited))
