"""docs/reference/limits.md: what is over a limit is refused by name, and what is large but under them works.

Nothing is timed. Each input would take minutes or gigabytes if its cost grew with the square of its size.
"""

import json

import pytest

from tokenizing import FAMILIES, Compiled, train
from variants import WORK, name_of, read_variants, steps_of, write_target

NARROW = {"hidden": 32, "intermediate": 32, "heads": 2, "kv_heads": 1}
FLAGSHIP_LAYERS = 42
PREFILL = 2


def repeated(pattern, count):
    return "".join(pattern.replace("@", str(index)) for index in range(count))


RECIPES = {
    "size": ("name: " + "x" * 2**22, "may have 4 MiB"),
    "brackets": ("name: " + "[" * 5000, "4096 of the characters [ { &"),
    "anchors": (f"tokenizer_files: [{repeated('&a@ 1,', 5000)}]", "4096 of the characters [ { &"),
    "depth": ("name:\n " + "- " * 33, "nested too deeply"),
    "aliased values": (
        "a0: &a0 [1, 1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(25)),
        "too many values",
    ),
    "aliased text": (f"tokenizer_files: [&a {'x' * 10**6}{', *a' * 90000}]", "over 16 MiB"),
    "long key": (f"tokenizer_info:\n  ? {'k' * 10**6}\n  : {{{repeated('a@: 1,', 9000)}}}", "over 16 MiB"),
    "context": ("context_window_size: 16777217", "from 1 to 16777216"),
    "layers": ("model_config: {num_hidden_layers: 4097}", "4096"),
    "stop ids": (f"eos_token_id: [{'1,' * 257}]", "recipe.yaml:2: eos_token_id has more than 256"),
    "stop strings": (f"conv_template: {{stop_str: [{repeated('s@,', 257)}]}}", "stop_str has more than 256"),
}
TEMPLATES = {
    "nesting": ("{% if x %}" * 1000, "nested too deeply"),
    "constants": (repeated("{{ @ }}", 5000), "4096 different constants"),
    "variables": ("{% for " + repeated("a@, ", 5000) + "b in x %}{% endfor %}", "4096 variables"),
    "macros": (repeated("{% macro m@() %}{% endmacro %}", 5000), "4096 macros"),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_over_a_limit(workbench, name):
    text, message = RECIPES[name]
    assert message in workbench.refusal(workbench.write(f"weights: model\n{text}\n"))


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_over_a_limit(workbench, name):
    text, message = TEMPLATES[name]
    workbench.edit("tokenizer_config.json", chat_template=text)
    assert message in workbench.refusal()


def add_tokens(workbench, texts):
    tokens = json.loads((workbench.model / "tokenizer.json").read_text())["added_tokens"]
    workbench.edit("tokenizer.json", added_tokens=tokens + [{"content": text} for text in texts])


def test_a_checkpoint_over_a_limit(workbench, random_model):
    workbench.use(random_model(layers=1, spare_rows=3))
    workbench.edit("generation_config.json", stop_strings=["a"] * 257)
    assert "generation_config.json:2: stop_strings has more than 256" in workbench.refusal()
    workbench.write('{"a":' * 3000, "model/generation_config.json")
    assert "maximum parsing depth" in workbench.refusal()
    workbench.write("{}", "model/generation_config.json")
    add_tokens(workbench, ["a" * 1025])
    assert "added token 3 has more than 1024 bytes" in workbench.refusal()


@pytest.mark.heavy
def test_many_added_tokens(workbench, random_model, ingot):
    count = 100_000
    workbench.use(random_model(layers=1, vocab=331 + count, spare_rows=count, tied=True, **NARROW))
    add_tokens(workbench, [f"<{index}>" for index in range(count)])
    workbench.compile(None, "--quantization", "q0f16")
    assert ingot.json("tokenize", workbench.output, input=f"<0><{count - 1}>") == [331, 330 + count]


@pytest.mark.heavy
@pytest.mark.parametrize("unit", ["ing", " "])
def test_a_prompt_of_10_mb_in_one_piece(tmp_path, unit):
    compiled, text = Compiled(tmp_path, train(FAMILIES["minicpm5"])), unit * (10**7 // len(unit))
    tokens = [data for _, _, data in compiled.describe()]
    (ids,) = compiled.encode([text])
    assert ids[:1000] == compiled.oracle.encode(text[:100_000]).ids[:1000]
    same = b"".join(map(tokens.__getitem__, ids)) == text.encode()
    assert same and len(ids) < len(text)


@pytest.mark.heavy
def test_ten_times_the_layers_add_only_steps(random_model, compile_pack):
    targets = "--target", "portable", "--target", "lavapipe"

    def plan(layers):
        pack = compile_pack(random_model(layers=layers, **NARROW), "--quantization", "q0f16", *targets)
        return {
            name: (len(v.kernels), v.buffers[0]["size"], len(steps_of(v, "decode")))
            for name, v in read_variants(pack).items()
            if v.buffers[0]["kind"] == WORK
        }

    usual, deep = plan(FLAGSHIP_LAYERS), plan(10 * FLAGSHIP_LAYERS)
    assert len(deep) > 1 and usual.keys() == deep.keys()
    for name, (kernels, work, steps) in usual.items():
        assert deep[name][:2] == (kernels, work) and 9 * steps < deep[name][2] <= 10 * steps, name


def test_ten_times_the_context_adds_only_cache(random_model, compile_pack):
    """Filling it takes lavapipe too long for here; see docs/internals/extending.md."""
    model = random_model(layers=1, context=40960, head_dim=32, **NARROW)
    usual, long = (compile_pack(model, "--target", "portable", context_window_size=n) for n in (4096, 40960))
    plans = [read_variants(pack)["portable"] for pack in (usual, long)]
    assert len(plans[0].kernels) == len(plans[1].kernels) and len(plans[0].steps) == len(plans[1].steps)
    assert plans[0].buffers[0] == plans[1].buffers[0]
    caches = [sum(buffer["bytes_per_position"] for buffer in plan.buffers) for plan in plans]
    assert caches == [2 * 32 * 2] * 2  # a key and a value, in f16


def test_prefill_chunks_shrink_as_the_context_grows(random_model, compile_pack, tmp_path):
    target = write_target(tmp_path, "portable", submit_gflop=1)
    model = random_model(layers=2, context=40960, **NARROW)
    variant = read_variants(compile_pack(model, "--target", target, context_window_size=40960))["portable"]
    limits = {name_of(variant, p): p["position_limit"] for p in variant.programs if p["role"] == PREFILL}
    flops = 4 * 2 * 16  # of attention, for each row and position
    expected = {f"prefill{rows}": 10**9 // (flops * rows) for rows in (512, 1024)}
    assert limits == {"prefill8": 0, "prefill32": 0, "prefill128": 0} | expected


@pytest.mark.heavy
@pytest.mark.parametrize("start", ["a", "<tool_call>"])
def test_a_model_that_writes_only_spaces(scripted, start):
    model = scripted("qwen3")
    model.command(context=2**20)
    tools = [{"type": "function", "function": {"name": "f"}}]
    reply = model.reply([start, *[" " * 100] * 10_000], tools=tools)
    same = reply["content"] == start + " " * 10**6
    assert same
