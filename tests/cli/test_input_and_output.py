"""Nothing that is typed or piped is lost, no output overwrites an input, and a cut answer is no success."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from programs import BUILD, TIME_LIMIT, Program

ONE_TOKEN = "-n", 1, "--json"
SAVED_AS = {
    "a byte order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian UTF-16": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


def prompt_ids(ingot, pack, text):
    return ingot.json("render", pack, "--ids", input=json.dumps({"messages": [user(text)]}))


def user(text):
    return {"role": "user", "content": text}


def saved_messages(path):
    return json.loads(path.read_text().split("\n", 1)[1])


def start(ingot, *arguments, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([ingot.path, *map(str, arguments)], env=ingot.environment(), **pipes | options)


@pytest.mark.heavy
def test_a_prompt_waits_for_a_slow_socket(ingot, roomy_pack):
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)  # as Node.js leaves it
    with ours, theirs, start(ingot, "run", roomy_pack, "-p", "Hi", *ONE_TOKEN, stdin=theirs) as run:
        assert b"waiting for standard input" in run.stderr.readline()
        ours.sendall(b"Text")
        ours.close()
        assert json.load(run.stdout)["prompt_tokens"] == prompt_ids(ingot, roomy_pack, "Text\n\nHi")
    assert run.returncode == 0


@pytest.mark.heavy
def test_piped_text_goes_before_the_flags(ingot, roomy_pack):
    result = ingot.json("run", roomy_pack, "--raw", "-p", "Hi", *ONE_TOKEN, input="Text")
    assert result["prompt_tokens"] == ingot.json("tokenize", roomy_pack, input="Text\n\nHi")
    decide = "decide", roomy_pack, "-c", "Good?", "--json"
    assert ingot.json(*decide, "-e", "Hi", input="Text") == ingot.json(*decide, input="Text\n\nHi")
    closed = ingot.json("run", roomy_pack, "-p", "Hi", *ONE_TOKEN, preexec_fn=lambda: os.close(0))
    assert closed["prompt_tokens"] == prompt_ids(ingot, roomy_pack, "Hi")


@pytest.mark.heavy
@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_other_systems_save_it(ingot, roomy_pack, tmp_path, form):
    save, text = SAVED_AS[form], "Naïve 🙂\n\nnotes\n"
    (tmp_path / "schema.json").write_bytes(save('{\n"const": "é"\n}\n'))
    result = ingot.json(
        "run", roomy_pack, "--json-schema", tmp_path / "schema.json", "--json", input=save(text)
    )
    assert json.loads(result["text"]) == "é"
    assert result["prompt_tokens"] == prompt_ids(ingot, roomy_pack, text)
    request = json.dumps({"messages": [user(text)]}, indent=1, ensure_ascii=False)
    assert ingot.json("render", roomy_pack, "--ids", input=save(request)) == result["prompt_tokens"]

    first, second = tmp_path / "first", tmp_path / "second"
    first.write_bytes(save(f'{{"format": "ingot-chat", "version": 1}}\n{json.dumps([user("a")])}\n'))
    ingot("chat", roomy_pack, "-n", 1, input=save(f"/load {first}\né🙂\n/save {second}\n"))
    assert saved_messages(second)[:2] == [user("a"), user("é🙂")]


def test_lines_are_answered_as_they_come(ingot, roomy_pack):
    line = json.dumps({"evidence": "🙂", "questions": [{"criterion": "b"}]}, ensure_ascii=False) + "\r\n"
    expected = ingot.json("decide", roomy_pack, "--lines", input=line)["answers"]
    data = (line * 2).encode("utf-16")
    inside_the_second_emoji = data.rindex("🙂".encode("utf-16-le")) + 3
    with start(ingot, "decide", roomy_pack, "--lines", bufsize=0) as decide:
        decide.stdin.write(data[:inside_the_second_emoji])
        assert json.loads(decide.stdout.readline())["answers"] == expected
        rest, _ = decide.communicate(data[inside_the_second_emoji:], TIME_LIMIT)
    assert decide.returncode == 0 and json.loads(rest)["answers"][0]["index"] == expected[0]["index"]


def test_what_is_not_text_is_named(roomy_pack):
    ingot = Program("ingot")
    for data, cause in [(b"ab\0", "NUL"), ("é".encode("cp1252"), "as UTF-8"), (b"\xff\xfea", "UTF-16")]:
        assert cause in ingot.fails("run", roomy_pack, input=data)
    for encoding in ["utf-8-sig", "utf-16"]:
        assert ingot.json("tokenize", roomy_pack, input="a\r\n".encode(encoding)) == list(b"a\r\n")


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--json-schema", '{"const": {"a": 1}}', "-n", 3], "--max-tokens"),
        (["--json-schema", '{"const": 1234}', "-n", 3, "--json"], "--max-tokens"),
        (["--json-schema", '{"const": "abcdefghijklmnopqrstuvwxyz"}', "--context", 32], "the context"),
        (["--choice", "1234", "--choice", "5678", "-n", 1], "--max-tokens"),
        (["--choice", "1", "--choice", "12", "-n", 1], "--max-tokens"),
        (["--choice", "1", "--choice", "2", "-n", 1], None),
        (["--json-schema", '{"const": "1"}', "-n", 3], None),
    ],
)
def test_a_cut_answer_is_a_failure(ingot, roomy_pack, flags, cause):
    result = ingot("run", roomy_pack, "-p", "a", *flags, status=1 if cause else 0)
    assert result.stdout.strip() and (not cause or cause in result.stderr)


@pytest.mark.heavy
def test_a_stop_string_gives_no_broken_json(ingot, roomy_pack):
    schema = "--json-schema", '{"const": [1, 2]}'
    result = ingot("run", roomy_pack, "-p", "a", *schema, "--stop", "2", status=None)
    assert result.returncode or json.loads(result.stdout) == [1, 2]


@pytest.mark.heavy
def test_a_failed_reply_keeps_the_chat(ingot, roomy_pack, tmp_path):
    preloaded = f"{BUILD}/lib/libunreliable_device.so {ingot.env['LD_PRELOAD']}"
    with start(
        ingot.with_env(LD_PRELOAD=preloaded), "chat", roomy_pack, "-n", 1, cwd=tmp_path, bufsize=0
    ) as chat:
        chat.stdin.write(b"first\n")
        assert any(b"cached" in line for line in chat.stderr)
        (tmp_path / "lost").touch()
        _, messages = chat.communicate(b"second\n/save kept\n", TIME_LIMIT)
    assert chat.returncode == 1 and b"the GPU fell off" in messages
    assert saved_messages(tmp_path / "kept")[::2] == [user("first")]


@pytest.mark.heavy
def test_load_keeps_the_system_message_of_the_flag(ingot, roomy_pack, tmp_path):
    script = "a\n/save plain\n"
    ingot("chat", roomy_pack, "-n", 1, input=script, cwd=tmp_path)
    exchange = saved_messages(tmp_path / "plain")
    for system, source in [("French", "plain"), ("German", "French")]:
        result = ingot(
            "chat", roomy_pack, "--system", system, input=f"/load {source}\n/save {system}\n", cwd=tmp_path
        )
        assert saved_messages(tmp_path / system) == [{"role": "system", "content": system}, *exchange]
        assert ("replaces" in result.stderr) == (source != "plain")


def test_no_output_overwrites_an_input(ingot, roomy_pack, tmp_path):
    pack = shutil.copy(roomy_pack, tmp_path / "a.ingot")
    shutil.copy(f"{roomy_pack}.json", f"{pack}.json")
    (tmp_path / "link").symlink_to(pack)
    (tmp_path / "hard").hardlink_to(pack)
    (tmp_path / "schema").write_text('{"type": "boolean"}')
    (tmp_path / "notes").write_text("Text")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    for name in ["a.ingot", "link", "hard", "a.ingot.json"]:
        assert "the pack" in ingot.fails("run", pack, "-p", "a", "--logits", name, cwd=tmp_path)
        assert "the pack" in ingot.fails("score", pack, "--tokens", "1", "--logits", name, cwd=tmp_path)
    assert ingot.fails("chat", pack, input="/save a.ingot\n/save link\n", cwd=tmp_path).count("the pack") == 2
    assert "inputs" in ingot.fails(
        "run", pack, "-p", "a", "--json-schema=schema", "--logits=schema", cwd=tmp_path
    )
    with (
        open(tmp_path / "notes") as notes,
        start(ingot, "run", pack, "--logits", notes.name, stdin=notes) as run,
    ):
        assert b"standard input" in run.stderr.read()
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_overlong_prompt_is_refused_by_its_start(ingot, tiny_pack):
    text = "a" * 100_000
    for arguments in [
        ["run", tiny_pack],
        ["run", tiny_pack, "--raw"],
        ["run", tiny_pack, "--system", text, "-p", "a"],
        ["decide", tiny_pack, "-c", "Good?"],
    ]:
        message = ingot.fails(*arguments, input="" if "-p" in arguments else text)
        assert "over 96 tokens, but the pack's context holds 48" in message
    assert len(prompt_ids(ingot, tiny_pack, text)) > 50_000


@pytest.mark.heavy
def test_an_overlong_history_can_still_be_dropped(ingot, tiny_pack, tmp_path):
    exchange = [user("a" * 10_000), {"role": "assistant", "content": "b"}]
    (tmp_path / "old").write_text(f'{{"format": "ingot-chat", "version": 1}}\n{json.dumps(exchange * 3)}')
    script = "/load old\nc\n/save new\n"
    assert "left out" in ingot.fails("chat", tiny_pack, "-n", 1, input=script, cwd=tmp_path)
    ingot("chat", tiny_pack, "-n", 1, "--overflow", "drop", input=script, cwd=tmp_path)
    assert saved_messages(tmp_path / "new")[::2] == [user("c")]
    assert "over 96" in ingot.fails("chat", tiny_pack, "--overflow", "drop", input="a" * 10_000)
