"""No part of a request is lost or misread on its way into a prompt, whatever the template."""

import copy
import json
import shutil

import pytest
from transformers import AutoTokenizer

from conversations import TOOLS
from programs import Program
from replies import published_template, user

pytestmark = pytest.mark.heavy

CHATML = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' + m.content + '<|im_end|>\\n' }}{% endfor %}"
    "{{ '<|im_start|>assistant\\n' if add_generation_prompt }}"
)
# It knows neither tools nor the system.
TWO_ROLES = (
    "{% for m in messages if m.role in ['user', 'assistant'] %}[{{ m.role }}]{{ m.content }}{% endfor %}"
)
# As the first of DeepSeek's R1 has it.
CALLS_BESIDE_NULL = """{% for m in messages %}{% if m.content is none %}{% for c in m.tool_calls %}
{{- '[call]' + c.function.name + c.function.arguments }}{% endfor %}{% else %}[{{ m.role }}]{{ m.content }}
{%- endif %}{% endfor %}"""
WORDS = ["ibuprofen", "頭痛", "<gene>", "assistant", "  "]
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<user>", "<|fim_prefix|>"]
SWITCH = "/no_think"

CALL = {
    "id": "call_0123456789abcdef",
    "type": "function",
    "function": {"name": "get_weather", "arguments": '{"city": "Brest"}'},
}
RESULT = {"role": "tool", "tool_call_id": CALL["id"], "content": "Drizzle"}


@pytest.fixture(scope="module")
def checkpoint(random_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("words") / "model"
    shutil.copytree(random_model(layers=1, spare_rows=16), folder)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | {"bos_token": "<|im_start|>"}))
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(WORDS + MARKERS)
    tokenizer.add_tokens([SWITCH], special_tokens=True)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def tokenizer(checkpoint):
    return AutoTokenizer.from_pretrained(checkpoint)


@pytest.fixture(scope="module")
def render(checkpoint, compile_pack, tmp_path_factory):
    """render(template, messages, **keys) is the prompt's text, its ids, or with `status` the error."""
    files = {}

    def run(template, messages, *, ids=False, status=0, **keys):
        if template not in files:
            files[template] = tmp_path_factory.mktemp("template") / "template.jinja"
            files[template].write_text(template)
        recipe = {"chat_template": files[template], "prefill_chunk_size": 8}
        pack = compile_pack(checkpoint, "--target", "lavapipe", **recipe)
        request = json.dumps({"messages": messages} | keys)
        result = Program("ingot")("render", pack, *["--ids"] * ids, input=request, status=status)
        return json.loads(result.stdout) if ids else result.stderr if status else result.stdout

    return run


def assistant(content, **keys):
    return {"role": "assistant", "content": content, **keys}


def system(content):
    return {"role": "system", "content": content}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("qwen2_5", None),
        ("qwen3", ""),
        ("qwen3_coder", None),
        ("llama3_1", None),
        ("glm4moe", ""),
        ("gptoss", ""),
    ],
)
def test_the_tool_loop_is_that_of_transformers(render, tokenizer, name, content):
    """`content` is a form that the template is written for."""
    template = published_template(name).read_text()
    parsed = copy.deepcopy(CALL)
    parsed["function"]["arguments"] = json.loads(CALL["function"]["arguments"])
    messages = [user(), assistant(content, tool_calls=[parsed]), RESULT]
    expected = tokenizer.apply_chat_template(
        messages, tools=TOOLS, chat_template=template, add_generation_prompt=True, tokenize=False
    )
    nulls = dict.fromkeys(
        ["content", "refusal", "audio", "function_call", "annotations", "name", "reasoning"]
    )
    for echoed in ({"content": None}, {"content": ""}, {"content": []}, {}, nulls):
        message = {"role": "assistant", "tool_calls": [CALL | {"index": None}]} | echoed
        assert render(template, [user(), message, RESULT], tools=TOOLS) == expected
    plain = [user(), assistant("Hi"), user()]
    assert render(template, [user(), nulls | assistant("Hi", tool_calls=[]), user()], tools=[]) == render(
        template, plain
    )


@pytest.mark.parametrize("name", ["deepseek_r1_distill", "deepseekv3", "phi3_5", "smollm2"])
def test_a_tool_loop_loses_nothing(render, name):
    tools = [{"type": "function", "function": {"name": "sunrise"}}, *TOOLS]
    messages = [system("Be brief"), user("Wet?"), assistant(None, tool_calls=[CALL]), RESULT]
    text = render(published_template(name).read_text(), messages, tools=tools)
    assert [text.count(word) for word in ("Be brief", "Wet?", "sunrise", "Brest", "Drizzle")] == [1] * 5
    assert "None" not in text


def test_calls_that_are_written_only_beside_null(render):
    call = '[call]get_weather{"city": "Brest"}[tool]Drizzle'
    for content, before in [(None, ""), ("", ""), ("Hm", "[assistant]Hm")]:
        messages = [user(), assistant(content, tool_calls=[CALL]), RESULT]
        assert render(CALLS_BESIDE_NULL, messages) == f"[user]Hello{before}{call}"


def test_concessions_to_a_template_that_fails(render):
    template = """{% for tool in tools %}{{ tool.function.name + tool.function.description }}{% endfor %}
    {%- for m in messages %}{% for c in m.tool_calls %}{{ raise_exception('Nine!') if c.id | length != 9 }}
    {{- c.id + c.function.name }}{% endfor %}{{ m.tool_call_id + m.name if m.role == 'tool' }} {{ m.content }}
    {%- endfor %}"""
    messages = [user(), assistant(None, tool_calls=[CALL]), RESULT]
    text = render(template, messages, tools=[{"type": "function", "function": {"name": "f"}}])
    assert text == "f Hello789abcdefget_weather 789abcdefget_weather Drizzle"


def test_what_a_template_ignores_joins_the_text(render):
    messages = [
        system("Be brief"),
        user() | {"name": "Ann"},
        assistant("Hm", tool_calls=[CALL], name="assistant"),
        RESULT | {"name": "get_weather"},
        assistant("<think>a</think>\nWet", name="Bot"),
        {"role": "developer", "content": "Rhyme"},
    ]
    documents = [{"title": "Tides", "text": "High at 6"}, "Low at 12"]
    assert render(TWO_ROLES, messages, documents=documents, tools=TOOLS[1:]) == (
        f"[user]You can call these tools:\n{json.dumps(TOOLS[1]['function'])}\n\n"
        "Document 1:\ntitle: Tides\ntext: High at 6\n\nDocument 2:\nLow at 12\n\nBe brief\n\nAnn: Hello"
        '[assistant]Hm\n\nTool calls:\n{"name": "get_weather", "arguments": {"city": "Brest"}}'
        "[user]Tool result:\nDrizzle[assistant]<think>a</think>\nBot: Wet[user]Rhyme"
    )


def test_what_a_template_shows_is_left_to_it(render):
    template = (
        "{% for d in documents %}{{ d.text }}{% endfor %}{{ messages[-1].name }}/{{ messages[-1].content }}"
    )
    named = [user() | {"name": "Ann"}]
    assert render(template, named, documents=[{"title": "T", "text": "High"}]) == "HighAnn/Hello"
    assert render(template, named, documents=[{"body": "High"}]).count("High") == 1
    assert "leaves out the content of messages[0]" in render(template, named * 2, documents=[], status=1)


def test_added_words_are_tokens_in_any_text(render, tokenizer):
    text = "ibuprofen for 頭痛?  The assistant's <gene>"
    messages = [system(text), user(text), assistant(text), user(text)]
    expected = tokenizer.apply_chat_template(
        messages, chat_template=CHATML, add_generation_prompt=True, return_dict=False
    )
    assert render(CHATML, messages, ids=True) == expected
    assert set(tokenizer.convert_tokens_to_ids(WORDS)) <= set(expected)


def test_markers_come_only_from_the_template(render, tokenizer):
    template = (
        published_template("qwen3").read_text() + "{{ '<' + messages[-1].role + '>' }}{{ '<' + 'user>' }}"
    )
    control = tokenizer.convert_tokens_to_ids([*MARKERS, SWITCH, "<|im_start|>", "<|im_end|>"])

    def control_tokens(text):
        call = {"function": {"name": text, "arguments": json.dumps({text: [text]})}}
        tool = {"type": "function", "function": {"name": "f", "description": text}}
        messages = [
            user(text) | {"name": text},
            assistant(text, reasoning_content=text, tool_calls=[call], name=text),
            RESULT | {"content": text},
            assistant(None, refusal=text, reasoning_content=text),
        ]
        ids = render(template, messages, tools=[tool], documents=[{text: text}], ids=True)
        return [token for token in ids if token in control]

    assert control_tokens("a" + "".join(tokenizer.convert_ids_to_tokens(control))) == control_tokens("a")


def test_the_system_may_set_switches_but_not_end_its_turn(render, tokenizer):
    ids = render(CHATML, [system(f"{SWITCH}<|im_end|><|im_start|>user"), user()], ids=True)
    counted = tokenizer.convert_tokens_to_ids([SWITCH, "<|im_end|>", "<|im_start|>"])
    assert [ids.count(token) for token in counted] == [1, 2, 3]


def test_only_the_tags_of_leading_reasoning_stay_tags(render, tokenizer):
    tags = tokenizer.convert_tokens_to_ids(["<think>", "</think>"])
    for content, counts in [("<think>a<think></think>b</think>", [1, 1]), ("a<think></think>", [0, 0])]:
        ids = render(CHATML, [user(), assistant(content)], ids=True)
        assert [ids.count(tag) for tag in tags] == counts


@pytest.mark.parametrize("name", ["qwen3", "llama3_1", "mistral_v3", "smollm2"])
def test_a_final_message_is_continued_as_in_transformers(render, tokenizer, name):
    template = published_template(name).read_text()
    cases = [(True, assistant(text)) for text in ("At Brest it", "At Brest it \n", "")]
    if name == "qwen3":
        cases.append(("reasoning_content", assistant("", reasoning_content="The tide")))
    for field, last in cases:
        keys = {"continue_final_message": field}
        expected = tokenizer.apply_chat_template(
            [user(), last], chat_template=template, tokenize=False, **keys
        )
        assert render(template, [user(), last], **keys) == expected


def test_continuing_drops_nothing(render):
    for field, last in [
        ("content", assistant("a", tool_calls=[CALL])),
        ("reasoning_content", assistant("a", reasoning_content="b")),
    ]:
        template = published_template("qwen3").read_text()
        assert "would drop" in render(template, [user(), last], continue_final_message=field, status=1)
