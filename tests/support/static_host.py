"""A static file server on loopback that can misbehave."""

import threading
from dataclasses import dataclass
from urllib.parse import urlsplit

from mock_hub import Servers


@dataclass
class Fetch:
    name: str
    range: str | None
    query: str


class StaticHost(Servers):
    """Serves a folder. Each GET of a pack or shard takes a fault from `faults`, or else has `always`."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.faults = []
        self.always = None
        self.fetches = []
        self.lock = threading.Lock()
        self.url = self.start(self.respond)

    def respond(self, handler):
        address = urlsplit(handler.path)
        path, fault = self.folder / address.path[1:], None
        if not path.is_file():
            return handler.answer(404)
        if handler.command == "GET" and path.suffix != ".json":
            with self.lock:
                self.fetches.append(Fetch(path.name, handler.headers["Range"], address.query))
                fault = self.faults.pop(0) if self.faults else self.always
        return handler.send_file(path.read_bytes(), fault)
