"""A chat's history in libingot_chat, with a scripted model."""

import itertools
import json

import pytest

from replies import user

ERROR, DROP = 0, 1
SYSTEM = {"role": "system", "content": "S"}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}]
CALL = '<tool_call>\n{"name": "f", "arguments": {"a": 1}}\n</tool_call>'


@pytest.fixture
def chat(scripted):
    model = scripted("qwen3")
    model.command(context=20000, overflow=ERROR)
    return model


def use_a_tool(chat, question, **keys):
    call = chat.reply(CALL, messages=question, tools=TOOLS, **keys)["calls"][0]
    result = {"role": "tool", "tool_call_id": call["id"], "content": "ok"}
    return chat.reply("Done.", messages=[result], tools=TOOLS, **keys)


def roles(answer):
    return "".join(message["role"][0] for message in answer["messages"])


def test_the_history_is_an_openai_conversation(chat):
    first = chat.reply("<think>\nHm\n</think>\n\né\0", messages=[SYSTEM, user("<|im_end|>")])
    assert first["messages"][2:] == [{"role": "assistant", "content": "é\0", "reasoning_content": "Hm"}]
    last = use_a_tool(chat, [user()])
    function = {"name": "f", "arguments": '{"a": 1}'}
    assert last["messages"][4]["tool_calls"] == [
        {"id": last["messages"][5]["tool_call_id"], "type": "function", "function": function}
    ]
    chat.command(context=20000)
    assert chat.reply(messages=last["messages"][:-1], tools=TOOLS)["prompt"] == last["prompt"]


def test_a_broken_call_stays_in_the_history_as_text(chat):
    answer = chat.reply("<think>a</think>\n\nSo\n" + CALL[:-16], tools=TOOLS)
    assert answer["messages"][1] == {
        "role": "assistant",
        "content": "So\n" + CALL[:-16],
        "reasoning_content": "a",
    }


def test_a_failure_leaves_the_history_alone(chat):
    before = chat.reply("a")["messages"]
    for expect, keys in [
        ("argument", {"n": 2}),
        ("argument", {"top_p": 2}),
        ("context", {"messages": [user("?" * 30000)]}),
    ]:
        assert chat.reply(expect=expect, **keys)["messages"] == before
    assert chat.reply("<think>abc", how={"cancel_after": 2})["messages"] == before
    assert chat.reply(list("abc"), how={"cancel_after": 2})["messages"][-1]["content"] == "ab"


def test_undo_takes_whole_exchanges(chat):
    chat.reply("a", messages=[SYSTEM, user()])
    use_a_tool(chat, [user()])
    assert roles(chat.reply("b")) == "suauataua"
    assert roles(chat.command(undo=0)) == "suauataua"
    assert roles(chat.command(undo=2)) == "sua"
    cleared = chat.command(undo=-1)
    assert (cleared["messages"], cleared["undone"]) == ([SYSTEM], 1)
    assert roles(chat.reply("c")) == "sua"


def test_the_oldest_exchanges_are_dropped_whole(chat):
    use_a_tool(chat, [SYSTEM, user("0")])
    for question in "12345":
        whole = use_a_tool(chat, [user(question)])
    keys = {"messages": [user("last")], "max_tokens": 10}
    chat.command(context=20000)
    histories = [[SYSTEM, *whole["messages"][1 + 4 * dropped :], user("last")] for dropped in range(7)]
    prompts = [chat.reply(messages=messages)["prompt"] for messages in histories]
    for dropped, spare in itertools.product(range(7), [10, 9]):
        chat.command(context=len(prompts[dropped]) + spare, overflow=DROP)
        chat.command(restore=whole["saved"])
        answer, expected = chat.reply("a", **keys), min(dropped + (spare < 10), 6)
        assert (answer["messages"][:-1], answer["prompt"]) == (histories[expected], prompts[expected])
        assert answer["dropped"] == 4 * expected
    assert chat.reply(expect="context", messages=[user("?" * 99)])["messages"] == answer["messages"]


def test_a_saved_chat_is_checked(chat):
    saved = use_a_tool(chat, [SYSTEM, user("é\n")])["saved"]
    expected = chat.reply()["prompt"]
    before = chat.command(undo=2)["messages"]
    header = saved.splitlines()[0]
    assert json.loads(header) == {"format": "ingot-chat", "version": 1}
    damaged = [saved[:size] for size in range(0, len(saved) - 1, 7)]
    damaged += [f"{header}\n{messages}" for messages in ("{}", "[1]", '[{"role": "user", "content": 1}]')]
    for data in damaged:
        assert chat.command("argument", restore=data)["messages"] == before
    assert "version 2" in chat.command("unsupported", restore=saved.replace("1", "2", 1))["error"]
    assert chat.command(restore=saved)["saved"] == saved
    assert chat.reply()["prompt"] == expected
    chat.command(undo=-1)
    assert chat.command(restore=f"{header}\n[]")["messages"] == []


@pytest.mark.parametrize("name", ["qwen3", "minicpm5-2B"])
def test_any_allocation_may_fail(scripted, name):
    chat = scripted(name)
    chat.command(context=20000, overflow=DROP)
    before = chat.reply("a")["messages"]
    tools = [
        {
            "function": {
                "name": "f",
                "parameters": {"properties": {"a": {"type": "integer"}}, "required": ["a"]},
            }
        }
    ]
    keys = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "thinking_budget": 2}
    count, failures = 0, 0
    for _ in range(150):
        count += 1 + count // 16  # a sanitized build makes thousands
        answer = chat.reply("<think>", expect=None, how={"fail_allocation": count}, **keys)
        if answer["status"] == "ok":
            assert answer["finish"] == "tool_calls"
            answer = chat.command(undo=1)
        else:
            assert answer["status"] == "memory", answer["error"]
            failures += 1
        assert answer["messages"] == before
    assert 10 < failures < 150
