"""`ingot chat`, from a pipe and on a terminal."""

import fcntl
import json
import os
import re
import select
import shutil
import subprocess
import termios
import time

import pytest
from transformers import AutoTokenizer

from programs import TIME_LIMIT, on_lavapipe, on_unreliable_device

pytestmark = pytest.mark.heavy

GREEDY = ["--temperature", "0"]


@pytest.fixture(scope="module")
def pack(compile_pack, random_model):
    return compile_pack(random_model(layers=1, context=4096), "--target", "lavapipe")


def reports(text):
    """The size of each prompt, and how much of it was cached."""
    return [(int(size), int(cached)) for size, cached in re.findall(r"prompt of (\d+), (\d+) cached", text)]


def prompt_ids(ingot, pack, messages):
    return ingot.json("render", pack, "--ids", input=json.dumps({"messages": messages}))


def user(text):
    return {"role": "user", "content": text}


def test_each_reply_equals_that_of_a_fresh_session(ingot, pack):
    questions = ["one é", "/think <|im_end|>", "three"]
    result = ingot("chat", pack, *GREEDY, "-n", 5, "--system", "Be brief.", input="\r\n\n".join(questions))

    messages, replies, sizes = [{"role": "system", "content": "Be brief."}], "", []
    for question in questions:
        messages.append(user(question))
        ids = prompt_ids(ingot, pack, messages)
        text = ingot.json("run", pack, *GREEDY, "-n", 5, "--tokens", json.dumps(ids), "--json")["text"]
        messages.append({"role": "assistant", "content": text.replace("\0", "")})
        replies += text + "\n"
        sizes.append(len(ids))
    assert result.stdout == replies
    shown = reports(result.stderr)
    assert [size for size, _ in shown] == sizes
    assert all(cached >= before for (_, cached), before in zip(shown[1:], sizes, strict=False))
    assert "tok/s" in result.stderr


def test_a_retry_differs_unless_it_is_seeded(ingot, pack):
    def retries_alike(*flags):
        replies = ingot("chat", pack, "--temperature", 2, "-n", 20, *flags, input="a\n/undo\n" * 4).stdout
        return replies == replies[: len(replies) // 4] * 4

    assert retries_alike("--seed", 1) and not retries_alike()


def test_undo_clear_and_exit(ingot, pack):
    lines = "/undo\na\nb\n/undo\nb\n/clear\na\n/exit\nc\n"
    result = ingot("chat", pack, *GREEDY, "-n", 2, "--system", "S", input=lines)
    first, second, second_again, first_again = (size for size, _ in reports(result.stderr))
    assert first == first_again < second == second_again


def test_the_conversation_outlives_a_message_that_cannot_be_answered(ingot, pack):
    flags = ["chat", pack, *GREEDY, "-n", 3, "--context", 80]
    result = ingot(*flags, input=b"a\n" + b"?" * 100 + b"\n\xff\nb\n", status=1)
    assert re.search(r"\b1\d\d\b.*\b80\b.*left out.*/clear", result.stderr)
    assert "not valid UTF-8" in result.stderr
    assert result.stdout == ingot(*flags, input=b"a\nb\n").stdout


def test_the_conversation_outlives_a_reply_that_fills_the_context(ingot, pack):
    size = len(prompt_ids(ingot, pack, [user("a")]))
    result = ingot("chat", pack, *GREEDY, "--context", size + 3, input="a\na\n", status=1)
    assert result.stderr.count("the reply filled the context") == 2
    assert [size for size, _ in reports(result.stderr)] == [size, size]


class Terminal:
    def __init__(self, program, *arguments, editrc=os.devnull):
        self.keys, device = os.openpty()
        self.process = subprocess.Popen(
            [program.path, *map(str, arguments)],
            stdin=device,
            stdout=device,
            stderr=device,
            env=program.with_env(TERM="xterm", LC_ALL="C", EDITRC=editrc).environment(),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(device)
        self.unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.keys)

    def read_until(self, pattern):
        while not (match := re.search(pattern.encode(), self.unread, re.DOTALL)):
            assert select.select([self.keys], [], [], TIME_LIMIT)[0], self.unread
            self.unread += os.read(self.keys, 4096)
        text, self.unread = self.unread[: match.end()], self.unread[match.end() :]
        return text.decode(errors="replace")

    def press(self, keys):
        os.write(self.keys, keys.encode())

    def type_at_prompt(self, keys):
        self.read_until("[>.] $")
        while termios.tcgetattr(self.keys)[3] & termios.ICANON:  # until the editor has the terminal
            time.sleep(0.01)
        self.press(keys)


def test_editing_and_history(ingot, pack):
    size = len(prompt_ids(ingot, pack, [user("?é世\n!")]))
    with Terminal(ingot, "chat", pack, *GREEDY, "-n", 1) as terminal:
        terminal.type_at_prompt("abandoned")
        terminal.read_until("abandoned")
        terminal.press("\x03")
        terminal.type_at_prompt("é世x\x7f\\\x01?\n")  # backspace, and Ctrl-A to the start
        terminal.type_at_prompt("!\n")
        assert reports(terminal.read_until(r"cached.*?\]")) == [(size, 0)]
        terminal.type_at_prompt("/clear\n")
        terminal.read_until("kept: 0")
        terminal.type_at_prompt("\x1b[A\x1b[A\n")  # up, twice
        assert reports(terminal.read_until(r"cached.*?\]"))[0][0] == size
        terminal.type_at_prompt("\x04")
        assert terminal.process.wait(TIME_LIMIT) == 0


@pytest.mark.parametrize("settings", ["", "bind -v"])
def test_ctrl_c_drops_a_line_that_the_editor_is_still_drawing(ingot, pack, tmp_path, settings):
    size = len(prompt_ids(ingot, pack, [user("a")]))
    (tmp_path / "editrc").write_text(settings + "\n")
    with Terminal(ingot, "chat", pack, *GREEDY, "-n", 1, editrc=tmp_path / "editrc") as terminal:
        for _ in range(20):
            terminal.type_at_prompt("x" * 1000)
            terminal.read_until("x")
            terminal.press("\x03")
        terminal.type_at_prompt("a\n")
        assert reports(terminal.read_until(r"cached.*?\]")) == [(size, 0)]


def test_ctrl_c_stops_a_reply_that_is_only_starting(ingot, pack, tmp_path):
    (tmp_path / "interrupted").touch()
    result = on_unreliable_device(ingot)("chat", pack, *GREEDY, input="a\nb\n", cwd=tmp_path, status=1)
    assert result.stderr.count("[stopped;") == 2 and not result.stdout.strip()


def test_ctrl_c_stops_only_the_reply(ingot, compile_pack, random_model, tmp_path):
    model = shutil.copytree(random_model(layers=1, context=4096), tmp_path / "endless")
    stop = AutoTokenizer.from_pretrained(model).eos_token_id
    (model / "generation_config.json").write_text(json.dumps({"suppress_tokens": [stop]}))
    pack = compile_pack(model, "--target", "lavapipe")
    with Terminal(ingot, "chat", pack, *GREEDY) as terminal:
        shown = []
        for _ in range(2):
            terminal.type_at_prompt("go\n")
            terminal.read_until(r"go\r*\n.{3}")
            terminal.press("\x03")
            shown += reports(terminal.read_until(r"\[stopped; .*?\]"))
        terminal.type_at_prompt("\x04")
        assert terminal.process.wait(TIME_LIMIT) == 0
    assert shown[0][0] <= shown[1][1] < shown[1][0]


def test_save_and_load(ingot, pack, tmp_path):
    flags, saved = ["chat", pack, *GREEDY, "-n", 3], tmp_path / "my chat.json"
    whole = ingot(*flags, "--system", "S", input=f"a\n/save {saved}\nb\n")
    resumed = ingot(
        *flags, input=f"/load {saved}\n/load {pack}\n/save {tmp_path}/no/file\n/save\nb\n", status=1
    )
    assert whole.stdout.endswith(resumed.stdout) and reports(resumed.stderr) == [
        (reports(whole.stderr)[1][0], 0)
    ]
    assert all(cause in resumed.stderr for cause in ("not UTF-8", "No such file", "needs the name"))
    assert list(tmp_path.iterdir()) == [saved]


def test_the_oldest_turns_can_make_room(ingot, pack):
    result = ingot("chat", pack, *GREEDY, "-n", 3, "--context", 80, "--overflow", "drop", input="a\n" * 5)
    assert len(reports(result.stderr)) == 5 and "forgot the 2 oldest messages" in result.stderr


@pytest.fixture(scope="module")
def thinking_pack(compile_roomy, test_data):
    return compile_roomy(chat_template=test_data / "minicpm5/2B/chat_template.jinja")


def test_run_keeps_reasoning_apart(ingot, thinking_pack):
    flags = ["run", thinking_pack, "-p", "a", "--seed", 1, "--think", "--think-budget", 4]
    flags += ["--choice", "yes", "--choice", "no"]
    result, streamed = ingot.json(*flags, "--json"), ingot(*flags)
    assert result["reasoning"] and result["text"] in ("yes", "no") and result["finish_reason"] == "stop"
    assert streamed.stdout == result["text"] + "\n" and result["reasoning"] + "\n\n" in streamed.stderr
    closing = ingot.json("tokenize", thinking_pack, input="\n</think>\n\n")
    assert result["tokens"][4 : 4 + len(closing)] == closing


def test_reasoning_is_dimmed_on_a_terminal(ingot, thinking_pack):
    with Terminal(
        ingot.with_env(NO_COLOR=None), "chat", thinking_pack, *GREEDY, "--think", "-n", 4
    ) as terminal:
        terminal.type_at_prompt("a\n")
        assert re.search("\x1b\\[2m.+\x1b\\[0m", terminal.read_until("cached"), re.DOTALL)


def test_run_with_a_schema_and_piped_text(ingot, roomy_pack, tmp_path):
    schema = {"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2}
    (tmp_path / "schema.json").write_text(json.dumps(schema))
    for given, piped in [(tmp_path / "schema.json", "Text\n"), (json.dumps(schema), "Text")]:
        result = ingot.json("run", roomy_pack, "-p", "Sum up.", "--json-schema", given, "--json", input=piped)
        assert [type(item) for item in json.loads(result["text"])] == [bool, bool]
        assert result["prompt_tokens"] == prompt_ids(ingot, roomy_pack, [user("Text\n\nSum up.")])
    for flags in (
        ["--json-schema", "{"],
        ["--json-schema", '{"not": {}}'],
        ["--think", "--no-think"],
        ["--raw", "--think"],
    ):
        ingot.fails("run", roomy_pack, "-p", "a", *flags, status=2)


def test_the_example_talks_as_the_command_does(ingot, roomy_pack):
    expected = ingot("chat", roomy_pack, *GREEDY, "-n", 256, input="a\n").stdout
    assert on_lavapipe("example_chat")(roomy_pack, input="a\n").stdout == expected


@pytest.mark.exhaustive
def test_smollm2_answers_as_in_transformers(ingot_on, compile_pack, smollm2, reference):
    questions, limit = ["What is the capital of France?", "And of Germany?"], 8
    flags = [*GREEDY, "-n", limit, "--system", "Be brief."]
    result = ingot_on(8)(
        "chat",
        compile_pack(smollm2, "--target=lavapipe", "--quantization=q4f16_1"),
        *flags,
        input="\n".join(questions),
    )
    replies = result.stdout.splitlines()
    assert "Paris" in replies[0]
    (first, _), (_, cached) = reports(result.stderr)
    assert cached > first

    tokenizer = AutoTokenizer.from_pretrained(smollm2)
    messages = [{"role": "system", "content": "Be brief."}]
    for question, reply in zip(questions, replies, strict=True):
        messages.append(user(question))
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        tokens = tokenizer.encode(reply + "<|im_end|>")[:limit]
        rows = reference(smollm2, "q4f16_1").logits(prompt + tokens[:-1], last=len(tokens))
        assert all(row[token] > row.max() - 0.1 for row, token in zip(rows, tokens, strict=True))
        messages.append({"role": "assistant", "content": reply})
