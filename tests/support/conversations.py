"""Generated chat requests, and what transformers makes of them."""

import copy
import json
import random
from pathlib import Path

import jinja2

TEMPLATES = sorted((Path(__file__).parents[1] / "templates").glob("*.jinja"))

PHRASES = [
    "What is the weather?",
    "  padded  ",
    "\nline one\nline two\n",
    "naïve café, 你好，世界 🌍 مرحبا",
    "$$x^2$$ and $1 and \\1 {{ x }}",
    "if (a < b && c) \"quoted\" 'single' \\ \t",
    "\u3000wide\u00a0space\u200b",
    "42",
    "",
]
ARGUMENTS = [
    *PHRASES,
    3,
    -0.25,
    1e21,
    True,
    None,
    [1, "x", "it's", [False]],
    {"k": {"深": [None, 2.0]}},
]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "get_weather",
            "description": "Weather in a città: 天气",
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": 'The "city"'},
                    "days": {"type": "array", "items": {"type": "integer", "maximum": 2**64 - 1}},
                    "margin": {"type": "number", "default": 0.1},
                },
                "required": ["city"],
            },
        },
    },
    {
        "type": "function",
        "function": {"name": "now", "description": "", "parameters": {"type": "object", "properties": {}}},
    },
]


def text(rng):
    return " ".join(rng.choices(PHRASES, k=rng.randint(1, 2)))


def reply(rng):
    message = {"role": "assistant", "content": text(rng)}
    style = rng.randrange(4)
    if style == 0:
        message[rng.choice(["reasoning_content", "reasoning"])] = text(rng)
    elif style == 1:
        message["content"] = f"<think>\n{text(rng)}\n</think>\n\n{message['content']}"
    return message


def tool_exchange(rng):
    calls, results = [], []
    for _ in range(rng.choice([1, 1, 2])):
        arguments = {
            name: rng.choice(ARGUMENTS) for name in rng.sample(["city", "days", "ü"], rng.randrange(4))
        }
        function = {"name": "get_weather", "arguments": rng.choice([arguments, json.dumps(arguments)])}
        calls.append({"id": f"call{rng.randrange(10**5):05}", "type": "function", "function": function})
        result = rng.choice([text(rng), text(rng), {"ok": True, "text": text(rng)}])
        results.append({"role": "tool", "tool_call_id": calls[-1]["id"], "content": result})
    message = reply(rng) | {"tool_calls": calls}
    message["content"] = rng.choice([None, "", message["content"]])
    return [message, *results]


def conversation(seed, tools=True):
    """An OpenAI chat request."""
    rng = random.Random(seed)
    request = {"model": "any", "messages": []}
    messages = request["messages"]
    if tools and rng.random() < 0.6:
        request["tools"] = TOOLS[: rng.randint(1, 2)]
    if rng.random() < 0.5:
        messages.append({"role": "system", "content": text(rng)})
    for turns_left in reversed(range(rng.randint(1, 3))):
        messages.append({"role": "user", "content": text(rng)})
        if "tools" in request and rng.random() < 0.6:
            messages += tool_exchange(rng)
        if turns_left:
            messages.append(reply(rng))
    if rng.random() < 0.2:
        messages.append(reply(rng))
        request["add_generation_prompt"] = False
    if rng.random() < 0.6:
        request["chat_template_kwargs"] = {"enable_thinking": rng.random() < 0.5}
    return request


def apply_chat_template(tokenizer, request, template=None):
    """The text, or None if the template fails. transformers wants a call's arguments already parsed."""
    messages = copy.deepcopy(request["messages"])
    for message in messages:
        for call in message.get("tool_calls", []):
            if isinstance(call["function"]["arguments"], str):
                call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    try:
        return tokenizer.apply_chat_template(
            messages,
            tools=request.get("tools"),
            add_generation_prompt=request.get("add_generation_prompt", True),
            chat_template=template,
            tokenize=False,
            **request.get("chat_template_kwargs", {}),
        )
    except (TypeError, jinja2.TemplateError):
        return None
