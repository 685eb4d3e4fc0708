"""The keys that other servers' clients send, in libingot_chat with a scripted model."""

import pytest

from replies import outcome, user

TOOLS = [{"type": "function", "function": {"name": name}} for name in ("rain", "snow")]
SCHEMA = {"enum": ["x"]}
QUIET = {"enable_thinking": False}


def call(name):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {{}}}}\n</tool_call>'


def effect(answer):
    return answer["prompt"], answer["sampling"], outcome(answer)


@pytest.mark.parametrize(
    ("keys", "meaning"),
    [
        ({"top_p": 0}, {"top_p": 1, "temperature": 0}),
        ({"top_k": 40.0, "seed": -1, "max_tokens": -1}, {"top_k": 40}),
        ({"n_predict": 3, "repeat_penalty": 1.5}, {"max_tokens": 3, "repetition_penalty": 1.5}),
        ({"n_predict": -1, "max_tokens": 3}, {"max_new_tokens": 3}),
        ({"stop_sequences": ["b"]}, {"stop": "b"}),
        ({"logit_bias": [[9, -2]]}, {"logit_bias": {"9": -2}}),
        ({"reasoning_effort": "none"}, QUIET),
        ({"reasoning_effort": "high"}, {"enable_thinking": True}),
        ({"reasoning_effort": "low", "thinking_budget_tokens": 1}, {"thinking_budget": 1}),
        ({"guided_choice": ["x"]} | QUIET, {"choices": ["x"]} | QUIET),
        ({"structured_outputs": {"choice": ["x"], "regex": None}} | QUIET, {"choices": ["x"]} | QUIET),
        *(
            (
                keys | QUIET,
                {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}} | QUIET,
            )
            for keys in [
                {"guided_json": SCHEMA},
                {"json_schema": SCHEMA, "response_format": {"type": "text"}},
                {"structured_outputs": {"json": SCHEMA}},
                {"response_format": {"type": "json_object", "schema": SCHEMA}},
            ]
        ),
        ({"functions": [tool["function"] for tool in TOOLS]}, {"tools": TOOLS}),
        # These ask for nothing, or for nothing that could change a reply.
        ({"mirostat": 0, "mirostat_tau": 5, "typical_p": 1.0, "grammar": "", "repeat_last_n": 64}, {}),
        ({"use_beam_search": False, "length_penalty": 2, "bad_words": [], "priority": 1, "best_of": 1}, {}),
        ({"cache_prompt": True, "id_slot": -1, "mode": "chat", "litellm_trace_id": "a", "top_n": 1}, {}),
    ],
    ids=lambda keys: " ".join(keys),
)
def test_keys_that_mean_the_same(scripted, keys, meaning):
    model = scripted("qwen3")
    wishes = model.encode("<think>so so</think>abc")
    assert effect(model.reply(wishes, **keys)) == effect(model.reply(wishes, **meaning))


def test_what_would_change_the_reply_is_refused(scripted):
    model = scripted("qwen3")
    missing = {
        "mirostat": 2, "typical_p": 0.5, "grammar": "root ::= [a]", "use_beam_search": True, "best_of": 2,
        "bad_words": ["a"], "system": "Be brief", "prompt_logprobs": 0, "structured_outputs": {"regex": "a"},
    }  # fmt: skip
    for key, value in missing.items():
        assert key in model.refusal("unsupported", **{key: value})
    assert "not both" in model.refusal(n_predict=1, max_tokens=2)


def test_a_near_miss_is_refused_with_the_likely_key(scripted):
    misses = {
        "temprature": "temperature", "maxTokens": "max_tokens", "max_token": "max_tokens", "topP": "top_p",
        "tool": "tools", "sotp": "stop", "reasoning-efort": "reasoning_effort", "N": "n", "steam": "stream",
    }  # fmt: skip
    for key, likely in misses.items():
        assert f'did you mean "{likely}"' in scripted("qwen3").refusal("unsupported", **{key: 1})


def test_a_low_effort_is_a_budget(scripted):
    answer = scripted("qwen3").reply(["<think>", *"a" * 300], reasoning_effort="minimal")
    assert (len(answer["reasoning"]), len(answer["content"])) == (256, 44)


def test_allowed_tools(scripted):
    model = scripted("qwen3")
    for mode in ("auto", "required"):
        choice = {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": TOOLS[1:]}}
        answer = model.reply(call("snow"), tools=TOOLS, tool_choice=choice, **QUIET)
        assert effect(answer) == effect(model.reply(call("snow"), tools=TOOLS[1:], tool_choice=mode, **QUIET))
        assert outcome(answer)[2] == [("snow", {})]
    assert '"snow"' in model.refusal(tools=TOOLS[:1], tool_choice=choice)


def test_min_tokens_puts_off_every_stop(scripted):
    model = scripted("qwen2_5")
    assert model.reply("a", min_tokens=5)["generated"] == 6
    assert model.reply([model.encode(c)[0] for c in "a.b.c"], stop=".", min_tokens=2)["content"] == "a.b"
    assert "min_tokens" in model.refusal(min_tokens=3, max_tokens=2)


def test_a_stop_string_may_stay(scripted):
    assert scripted("qwen2_5").parse("aENDb", stop="END", include_stop_str_in_output=True)[1] == "aEND"


def test_a_continued_message_goes_on_where_it_ends(scripted):
    model = scripted("qwen3")
    for field, last, expected in [
        (True, {"content": "So"}, ("", "a</think>b")),
        (True, {"content": "<think>So"}, ("a", "b")),
        ("reasoning_content", {"reasoning_content": "So"}, ("a", "b")),
    ]:
        keys = {"messages": [user(), {"role": "assistant"} | last], "continue_final_message": field}
        assert outcome(model.reply(["a</think>b"], **keys))[:2] == expected
    model.command(context=1000, overflow=0)
    assert model.reply(["a</think>b"], **keys)["messages"][1:] == [
        {"role": "assistant", "content": "b", "reasoning_content": "Soa"}
    ]
    keys["continue_final_message"] = True
    assert "continue_final_message" in model.refusal("unsupported", choices=["a"], **keys)
