"""Reads what embedding/app.c prints, and says what it should."""

import functools

from programs import on_lavapipe


def numbers(output, word):
    """For each line that starts with the word, its numbers."""
    lines = (line.split() for line in output.splitlines())
    return [list(map(int, line[1:])) for line in lines if line[0] == word]


@functools.cache
def expected_reply(pack, first):
    prompt = ",".join(map(str, range(first, first + 40)))
    flags = ("--tokens", prompt, "-n", 8, "--temperature", 0, "--ignore-stop", "--json")
    return on_lavapipe("ingot").json("run", pack, *flags)["tokens"]


def assert_replies(output, pack, *firsts):
    """The reply to each prompt, known by its first token, is the one that `ingot run` gives."""
    for first in firsts:
        assert [token for (token,) in numbers(output, f"token{first}")] == expected_reply(pack, first)


def bury(pack, folder):
    """Puts the pack inside a larger file, past 4 GiB, and returns FILE, OFFSET and SIZE."""
    offset, archive = (4 << 30) + 13, folder / "archive"
    with archive.open("wb") as file:
        file.seek(offset)
        file.write(pack.read_bytes() + b"the next member")
    return archive, offset, pack.stat().st_size
