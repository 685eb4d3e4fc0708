"""Drives libingot_chat with a scripted model and no device. See fakes/scripted_session.h."""

import importlib.metadata
import json
import shutil
import subprocess

import tokenizers

from programs import Program

PROMPT, TOKEN, REASONING, CONTENT, CALL, ARGUMENTS, DONE = range(1, 8)
FINISH_REASONS = [None, "stop", "length", "cancelled", "tool_calls"]
STATUSES = {0: "ok", 1: "argument", 3: "pack", 4: "unsupported", 5: "memory", 8: "context", 11: "reply"}

THINK = ["<think>", "</think>"]
MINICPM = [*THINK, "<function", "</function>", "<param", "</param>", "<arguments>", "</arguments>"]
QWEN = ["<tool_call>", "</tool_call>"]
ADDED_TOKENS = {
    "minicpm5-1B": MINICPM,
    "minicpm5-2B": MINICPM,
    "qwen2_5": QWEN,
    "qwen3": [*THINK, *QWEN],
    "qwen3_5_think": [*THINK, *QWEN],
    "qwen3_coder": QWEN,
    "llama3_1": ["<|eot_id|>", "<|python_tag|>"],
    "deepseek_r1_distill": [],
    "mistral_v2": [],
}


def user(text="Hello"):
    return {"role": "user", "content": text}


def published_template(name):
    return importlib.metadata.distribution("trl").locate_file(f"trl/chat_templates/{name}.jinja")


def checkpoint_with(model, folder, template, added):
    """A copy of a random model, with this template file and more added tokens."""
    shutil.copytree(model, folder)
    shutil.copy(template, folder / "chat_template.jinja")
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    last = tokenizer["added_tokens"][-1]
    tokenizer["added_tokens"] += [last | {"id": last["id"] + i, "content": t} for i, t in enumerate(added, 1)]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


class Model:
    """A running reply_driver."""

    def __init__(self, folder, pack):
        self.folder, self.pack = folder, pack
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        driver = Program("reply_driver")
        self.process = subprocess.Popen(
            [driver.path, pack], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=driver.environment()
        )

    def close(self):
        self.process.communicate()
        assert self.process.returncode == 0

    def encode(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False).ids

    def decode(self, tokens):
        return self.tokenizer.decode(tokens, skip_special_tokens=False)

    def command(self, expect="ok", **command):
        """`context` starts afresh, as a chat if it has `overflow`. A chat also takes `undo` and `restore`."""
        self.process.stdin.write(json.dumps(command).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        answer["status"] = STATUSES[answer["status"]]
        assert expect in (None, answer["status"]), answer["error"]
        if "messages" in answer:
            answer["messages"] = json.loads(answer["messages"])
            assert len(answer["messages"]) == answer["message_count"]
        return answer

    def reply(self, wishes="", *, expect="ok", how=None, **keys):
        """The answer to a request with these keys, if the model would say a text, or a list of its pieces."""
        how = how or {}
        request = json.dumps(keys if how.get("raw") else {"messages": [user()]} | keys)
        wishes = self.encode(wishes) if isinstance(wishes, str) else wishes
        answer = self.command(expect, request=request, wishes=wishes, **how)
        if answer["status"] == "ok":
            answer["finish"] = FINISH_REASONS[answer["finish"]]
            check_events(answer)
        return answer

    def refusal(self, expect="argument", **keys):
        return self.reply(expect=expect, **keys)["error"]

    def parse(self, text, every_cut=True, **keys):
        """(reasoning, content, calls, finish reason), which must be the same wherever the text is cut."""
        cuts = [[text[:at], text[at:]] for at in range(1, len(text))] if every_cut else []
        first, *others = (outcome(self.reply(pieces, **keys)) for pieces in [[text], list(text), text, *cuts])
        assert all(other == first for other in others)
        return first


def outcome(answer):
    """The arguments of a complete call are parsed, and those of any other stay text."""
    calls = [
        (c["name"], json.loads(c["arguments"]) if c["is_complete"] else c["arguments"])
        for c in answer["calls"]
    ]
    return answer["reasoning"], answer["content"], calls, answer["finish"]


def check_events(answer):
    def joined(kind, call=0):
        return "".join(text for type_, text, index in answer["events"] if (type_, index) == (kind, call))

    kinds = [kind for kind, _, _ in answer["events"]]
    assert kinds[0] == PROMPT and kinds.index(DONE) == len(kinds) - 1
    assert kinds.count(TOKEN) == answer["generated"]
    assert (joined(REASONING), joined(CONTENT)) == (answer["reasoning"], answer["content"])
    for index, call in enumerate(answer["calls"]):
        assert (joined(CALL, index), joined(ARGUMENTS, index)) == (call["name"], call["arguments"])
    assert len({call["id"] for call in answer["calls"]}) == kinds.count(CALL)
