"""The WebGPU variants: what they ask of a device, and their logits in Chromium against transformers.

SwiftShader takes seconds to compile each pack's kernels, so formats and shapes are spread over the variants.
"""

import json
import os
import re
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from browsing import DAWN, UNBUNDLED, WebHost, run_node, run_on_dawn
from check_logits import BOUND, INT8_BOUND, generation_error, random_prompt
from checkpoints import dequantized_checkpoint, write_blank_checkpoint
from families import VOCABULARY as TINY_VOCABULARY
from families import compile_family
from formats import OTHER_FORMATS, SOME_FORMATS, as_rules, by_matrix
from random_checkpoint import PRESETS
from random_drafter import write_drafter
from random_family import TINY, write_family
from reference import Reference, relative_l2
from variants import kernel_names, module_of, name_of, read_variants, write_target

VARIANTS = ["webgpu-subgroup32-int8", "webgpu-subgroup32", "webgpu-portable"]
POSITION, ROWS, TOKENS = 1, 2, 6
FEATURE, LIMIT, SUBGROUPS = 10, 11, 13
VOCABULARY = PRESETS["small"].vocab
STEPS = 3  # rows checked after each prompt
SCORED = 7  # one less than the program's rows

# The package has no call that scores, so this takes hold of its runner, and runs a verify round.
GENERATE_AND_SCORE = """
const { enqueue } = Runner.prototype, { prepare } = Model.prototype;
let runner, model;
Runner.prototype.enqueue = function (...given) { return enqueue.apply((runner = this), given); };
Model.prototype.prepare = function (programs) { return prepare.call((model = this), programs); };
const engine = await createEngine(url, { variant, cache: false, speculate: "ngram" });
const replies = [];
for (const prompt of prompts) {
  const tokens = [...prompt], rows = [];
  const onLogits = (logits, token) => (tokens.push(token), rows.push(...logits));
  const request = { prompt, max_tokens: steps, temperature: 1, seed: 1, ignore_eos: true };
  await engine.completions.create(request, { onLogits });
  replies.push([tokens.slice(0, -1), rows]);
}

for (const [{ buffer, offset }, words] of writes)
  runner.write(buffer, offset, new Uint8Array(Uint32Array.from(words).buffer));
const logits = new Float32Array(count), report = model.buffers[model.variant.report.buffer];
runner.enqueue(model.variant.programs.findIndex(({ name }) => name === "verify8"), logits.byteLength);
runner.submit(0);
await runner.wait();
runner.collect(new Uint8Array(report.size), new Uint8Array(logits.buffer));
await engine.unload();
return [replies, [...logits]];
"""

# The adapter poses as a GPU, and the clock moves only when steps are submitted: 80 ms for each.
ON_A_SLOW_GPU = """
const { submit } = Runner.prototype;
Object.defineProperty(GPUAdapterInfo.prototype, "isFallbackAdapter", { value: false });
let now = 0, slices = [], dispatches;
const { dispatchWorkgroups } = GPUComputePassEncoder.prototype;
GPUComputePassEncoder.prototype.dispatchWorkgroups = function (...groups) {
  dispatches++;
  dispatchWorkgroups.apply(this, groups);
};
performance.now = () => now;
Runner.prototype.submit = function (run, first = 0, end = Infinity, ...rest) {
  dispatches = 0;
  const result = submit.call(this, run, first, end, ...rest);
  slices.push(dispatches);
  now += 80 * dispatches;
  return result;
};
const engine = await createEngine(url, { variant: "webgpu-portable", cache: false });
const tokens = [...prompt], rows = [];
await engine.completions.create({ prompt: prompt.slice(1), max_tokens: 2, seed: 1, ignore_eos: true });
slices = [];
const onLogits = (logits, token) => (tokens.push(token), rows.push(...logits));
await engine.completions.create({ prompt, max_tokens: steps, seed: 1, ignore_eos: true }, { onLogits });
await engine.unload();
return [tokens.slice(0, -1), rows, slices];
"""

# It compiles only the self-test, which checks the subgroups' size.
SELF_TEST_AS_ON_WINDOWS = """
Object.defineProperty(GPUAdapterInfo.prototype, "subgroupMaxSize", { value: 128 });
const { prepare } = Model.prototype;
Model.prototype.prepare = function (all) { return prepare.call(this, all.filter((one) => one.expected)); };
const sources = [], { createShaderModule: create } = GPUDevice.prototype;
GPUDevice.prototype.createShaderModule = function (it) {
  return sources.push(it.code), create.call(this, it);
};
await (await createEngine(url, { cache: false })).unload();
return sources;
"""

# The second prompt departs from the first near its end, after a reply that is longer than the rings.
TWO_TURNS = """
const engine = await ingot.createEngine(url, { variant: "webgpu-portable", cache: false });
await engine.completions.create({ prompt: first, max_tokens: 40, seed: 1, ignore_eos: true });
const tokens = [...second], rows = [];
const onLogits = (logits, token) => (tokens.push(token), rows.push(...logits));
const request = { prompt: second, max_tokens: steps, seed: 1, ignore_eos: true };
const { usage } = await engine.completions.create(request, { onLogits });
await engine.unload();
return [tokens.slice(0, -1), rows, usage.prompt_tokens_details.cached_tokens];
"""

DIAGNOSE = """
const adapter = await navigator.gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: features });
const found = [];
for (const [name, code] of kernels) {
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  found.push(...messages.map(({ lineNum, message }) => `${name}:${lineNum}: ${message}`));
}
device.destroy();
return found;
"""


def worst_error(run, pack, variant, reference, prompts):
    """Of each prompt's reply, and of a verify round. `run` takes the script and its variables."""
    scored = random_prompt(SCORED, VOCABULARY)
    fields = {field["id"]: field for field in read_variants(pack)[variant].fields}
    writes = [[fields[POSITION], [0]], [fields[ROWS], [SCORED]], [fields[TOKENS], scored]]
    given = {"variant": variant, "prompts": prompts, "steps": STEPS, "writes": writes}
    replies, scores = run(UNBUNDLED + GENERATE_AND_SCORE, count=SCORED * VOCABULARY, **given)
    results = [(tokens, np.reshape(rows, (-1, VOCABULARY))) for tokens, rows in [*replies, (scored, scores)]]
    assert [len(rows) for _, rows in results] == [STEPS] * len(prompts) + [SCORED]
    return max(relative_l2(rows, reference.logits(tokens, last=len(rows))).max() for tokens, rows in results)


def shape(heads, head_dim, **others):
    return {"hidden": 70, "intermediate": 45, "heads": heads, "kv_heads": 1, "head_dim": head_dim} | others


@pytest.fixture
def compiled(ingotc, random_model, compile_pack, tmp_path):
    """A pack of one variant, its reference, and prompts on both sides of each prefill size."""

    def make(variant, mix, settings, chunk, **target):
        model, formats = (
            random_model(dtype="f32", **settings),
            f"--set=quantization_rules={json.dumps(as_rules(mix))}",
        )
        reference = Reference(dequantized_checkpoint(ingotc, model, tmp_path / "held", formats))
        file = write_target(tmp_path, variant, **target)
        pack = compile_pack(model, "--target", file, formats, prefill_chunk_size=chunk)
        lengths = sorted({1, 8, 9, chunk, chunk + 1, settings["context"] - STEPS + 1})
        return pack, reference, [random_prompt(length, VOCABULARY) for length in lengths]

    return make


# A chunk over 8 has a GEMM, and one over 32 the attention of long prefills.
CASES = {
    "webgpu-portable": (SOME_FORMATS, shape(3, 24, model_type="qwen2", context=50), 9),
    "webgpu-subgroup4": (
        OTHER_FORMATS | {"down_proj": "q6_k", "v_proj": "q4_k"},
        shape(2, 40, model_type="qwen3", context=14),
        8,
    ),
}


@pytest.mark.heavy
def test_a_slow_gpu_gets_slices_in_chromium(browser, web_pack, roomy_model, reference):
    given = {"prompt": random_prompt(20, VOCABULARY), "steps": STEPS}
    with closing(WebHost(web_pack.parent)) as host, browser.tab() as tab:
        tokens, rows, slices = tab.run(UNBUNDLED + ON_A_SLOW_GPU, url=f"{host.url}/{web_pack.name}", **given)
    expected = reference(roomy_model).logits(tokens, last=STEPS)
    assert relative_l2(np.reshape(rows, expected.shape), expected).max() <= BOUND
    assert 80 * max(slices) < 1000 and 80 * np.mean(slices) < 250


@pytest.mark.heavy
def test_an_adapter_with_a_range_of_subgroup_sizes_is_pinned(browser, random_model, compile_pack, tmp_path):
    target = write_target(tmp_path, "webgpu-subgroup4")
    pack = compile_pack(
        random_model(layers=1), "--target", target, prefill_chunk_size=8, context_window_size=16
    )
    with closing(WebHost(pack.parent)) as host, browser.tab() as tab:
        sources = tab.run(UNBUNDLED + SELF_TEST_AS_ON_WINDOWS, url=f"{host.url}/{pack.name}")
    assert any("@subgroup_size(4)" in source for source in sources)


@pytest.mark.heavy
@pytest.mark.parametrize("variant", CASES)
def test_logits_in_chromium(browser, compiled, variant):
    pack, reference, prompts = compiled(variant, *CASES[variant])
    with closing(WebHost(pack.parent)) as host, browser.tab() as tab:
        run = partial(tab.run, url=f"{host.url}/{pack.name}")
        assert worst_error(run, pack, variant, reference, prompts) <= BOUND


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name",
    [
        "gemma2",
        "lfm2",
        *(
            pytest.param(name, marks=pytest.mark.exhaustive)
            for name in TINY
            if name not in ("gemma2", "lfm2", "qwen3_5", "gpt_oss")  # which the quick tests take
        ),
    ],
)
def test_each_family_in_chromium(browser, ingotc, family, tmp_path, name):
    pack = compile_family(ingotc, family(name), tmp_path, "webgpu-portable", prefill_chunk_size=8)
    first = random_prompt(90, TINY_VOCABULARY)  # goes round their rings
    given = {"first": first, "second": [*first[:-4], *random_prompt(9, TINY_VOCABULARY)], "steps": STEPS}
    with closing(WebHost(pack.parent)) as host, browser.tab() as tab:
        tokens, rows, _ = tab.run(TWO_TURNS, url=f"{host.url}/{pack.name}", **given)
    expected = Reference(family(name)).logits(tokens, last=STEPS)
    assert relative_l2(np.reshape(rows, expected.shape), expected).max() <= BOUND


@pytest.mark.heavy
def test_a_recurrence_and_its_snapshot_in_chromium(browser, ingotc, family, tmp_path):
    pack = compile_family(ingotc, family("qwen3_5"), tmp_path, "webgpu-portable", prefill_chunk_size=8)
    first = random_prompt(30, TINY_VOCABULARY)
    given = {"first": first, "second": [*first[:-4], *random_prompt(9, TINY_VOCABULARY)], "steps": STEPS}
    with closing(WebHost(pack.parent)) as host, browser.tab() as tab:
        tokens, rows, cached = tab.run(TWO_TURNS, url=f"{host.url}/{pack.name}", **given)
    expected = Reference(family("qwen3_5")).logits(tokens, last=STEPS)
    assert relative_l2(np.reshape(rows, expected.shape), expected).max() <= BOUND
    assert cached == len(first) - 4


@pytest.mark.heavy
def test_experts_and_sinks_in_chromium(browser, ingotc, family, tmp_path):
    pack = compile_family(ingotc, family("gpt_oss"), tmp_path, "webgpu-portable", prefill_chunk_size=16)
    first = random_prompt(14, TINY_VOCABULARY)
    given = {"first": first, "second": [*first, *random_prompt(13, TINY_VOCABULARY)], "steps": STEPS}
    with closing(WebHost(pack.parent)) as host, browser.tab() as tab:
        tokens, rows, _ = tab.run(TWO_TURNS, url=f"{host.url}/{pack.name}", **given)
    expected = Reference(family("gpt_oss")).logits(tokens, last=STEPS)
    assert relative_l2(np.reshape(rows, expected.shape), expected).max() <= BOUND


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_gemma4_with_its_table_in_shards_on_dawn(ingotc, tmp_path):
    keys = {
        "vocab_size": VOCABULARY,
        "vocab_size_per_layer_input": VOCABULARY,
        "hidden_size_per_layer_input": 512,
    }
    model, variant = write_family(tmp_path / "model", TINY["gemma4"].with_keys(**keys)), "webgpu-portable"
    pack = compile_family(ingotc, model, tmp_path, variant, {"binding_mib": 1}, prefill_chunk_size=8)
    assert kernel_names(read_variants(pack)[variant], "decode").count("embed_layers") > 2
    run = partial(run_on_dawn, lanes=8, url=pack.as_uri())
    assert worst_error(run, pack, variant, Reference(model), [random_prompt(30, VOCABULARY)]) <= BOUND


@pytest.mark.heavy
def test_subgroups_of_32_on_dawn(compiled, monkeypatch):
    """SwiftShader is too slow to compile kernels that play 32 lanes on its 4. Lavapipe has 16."""
    monkeypatch.setenv("GALLIVM_PERF", "nopt")  # the kernels are long, and run only briefly
    variant, settings = "webgpu-subgroup32", shape(3, 10, layers=1, hidden=78, context=50)
    short_code = {"gemm_registers": 1, "flash_rows": 8}
    pack, reference, prompts = compiled(
        variant, by_matrix(*["q4"] * 8), settings, 33, device_subgroup_size=16, **short_code
    )
    run = partial(run_on_dawn, lanes=16, url=pack.as_uri())
    assert worst_error(run, pack, variant, reference, prompts) <= BOUND


@pytest.mark.heavy
def test_the_dawn_command_times_and_checks_int8(compiled):
    settings = shape(1, 10, layers=1, context=20)
    pack, reference, _ = compiled("webgpu-portable", by_matrix(*["q4"] * 8), settings, 9, int8=2)

    def run(arguments, text=""):
        return run_node(DAWN / "ingot.js", arguments[0], pack, *arguments[1:], lanes=8, input=text)

    assert generation_error(run, reference, random_prompt(9, VOCABULARY), STEPS) <= INT8_BOUND / 2
    figures = json.loads(run(["bench", "--only", "pp9,tg4", "--repeats", "1"]))
    assert figures["variant"] == "webgpu-portable" and min(figures["pp9"], figures["tg4"]) > 0


@pytest.mark.heavy
def test_apples_gpus_pass_over_int8(browser, random_model, compile_pack, tmp_path):
    pack = compile_pack(random_model(layers=1), "--target", write_target(tmp_path, "webgpu-portable", int8=1))
    script = """
    Object.defineProperty(GPUAdapterInfo.prototype, "vendor", { value: "apple" });
    await ingot.createEngine(url, { cache: false });
    """
    with closing(WebHost(pack.parent)) as host, browser.tab() as tab:
        code, message = tab.failure(script, url=f"{host.url}/{pack.name}")
    assert code == "device" and message.endswith("it is not for apple GPUs")


@pytest.fixture(scope="module")
def drafted(random_model, compile_pack, tmp_path_factory):
    """It has every kind of kernel."""
    model = random_model(model_type="qwen3")
    drafter = write_drafter(tmp_path_factory.mktemp("drafter"), model)
    return read_variants(compile_pack(model, "--target", "webgpu", draft=drafter))


@pytest.fixture(scope="module")
def flagship(ingotc, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flagship")
    settings = replace(PRESETS["minicpm5-2b"], layers=1, tied=True, context=4096)
    model, pack = write_blank_checkpoint(folder / "model", settings), folder / "model.ingot"
    ingotc("compile", model, "-o", pack, "--target", "webgpu", "--quantization", "q4f16_1")
    variants = read_variants(pack)
    pack.unlink()
    return variants


def requirements_of(variant):
    return {name_of(variant, record): record for record in variant.requirements}


def sources_of(variant):
    return [[name_of(variant, kernel), module_of(variant, kernel).decode()] for kernel in variant.kernels]


@pytest.mark.heavy
def test_tint_has_nothing_to_say(browser, flagship, drafted):
    with browser.tab() as tab:
        for name, variant in [*flagship.items(), *drafted.items()]:
            features = [key for key, record in requirements_of(variant).items() if record["kind"] == FEATURE]
            assert tab.run(DIAGNOSE, kernels=sources_of(variant), features=features) == [], name


def demands_of(source):
    arrays = re.findall(r"var<workgroup> \w+: (?:array<(?:vec(\d))?.*, (\d+)>)?", source)
    threads = int(re.search(r"@workgroup_size\((\d+)\)", source)[1])
    return {
        "maxComputeInvocationsPerWorkgroup": threads,
        "maxComputeWorkgroupSizeX": threads,
        "maxComputeWorkgroupStorageSize": sum(
            (4 * int(lanes or 1) * int(length or 1) + 15) // 16 * 16 for lanes, length in arrays
        ),
        "maxStorageBuffersPerShaderStage": source.count("var<storage"),
    }


DEFAULT_LIMITS = {
    "maxComputeInvocationsPerWorkgroup": 256,
    "maxComputeWorkgroupSizeX": 256,
    "maxComputeWorkgroupStorageSize": 16384,
    "maxStorageBuffersPerShaderStage": 8,
}


@pytest.mark.heavy
def test_variants_state_every_limit_that_they_raise(flagship, drafted):
    for variants in flagship, drafted:
        assert list(variants) == VARIANTS
        for variant in variants.values():
            raised = {key: r["a"] for key, r in requirements_of(variant).items() if r["kind"] == LIMIT}
            for name, source in sources_of(variant):
                for limit, needed in demands_of(source).items():
                    assert needed <= (DEFAULT_LIMITS | raised)[limit], (name, limit)
        portable = variants["webgpu-portable"]
        assert not portable.requirements
        assert (
            max(buffer["size"] + buffer["bytes_per_position"] * 4096 for buffer in portable.buffers)
            <= 1 << 27
        )
        sizes = [
            (r["a"], r["b"]) for v in variants.values() for r in v.requirements if r["kind"] == SUBGROUPS
        ]
        assert sizes == [(32, 32)] * 2


@pytest.mark.heavy
def test_decoding_reads_its_input_with_whole_vectors(flagship):
    """The kernel stores single words to the same buffer."""
    source = next(source for name, source in sources_of(flagship["webgpu-portable"]) if name == "gate_up")
    assert re.findall(r"work\d: array<(\w+)>", source) == ["vec4u", "u32"]


def test_vulkan_passes_over_them(ingot, ingotc, random_model, tmp_path):
    model, pack, dump = random_model(layers=1, spare_rows=3), tmp_path / "model.ingot", tmp_path / "dump"
    ingotc("compile", model, "-o", pack, "--target", "webgpu-portable", "--dump", dump)
    assert [variant["name"] for variant in ingot.json("inspect", pack, "--json")["variants"]] == VARIANTS[-1:]
    assert "--target vulkan" in ingot.fails("run", pack, "--tokens", "1")
    assert "fn main(" in (dump / "webgpu-portable/00-self_test.wgsl").read_text()


@pytest.mark.parametrize("key", ["addresses", "wide_loads", "vendor_id", "device_type"])
def test_keys_of_vulkan_are_refused(ingotc, random_model, tmp_path, key):
    target = write_target(tmp_path, "webgpu-portable", **{key: 1})
    message = ingotc.fails("compile", random_model(), "-o", tmp_path / "model.ingot", "--target", target)
    assert "a WebGPU target needs" in message and key in message


def test_two_c_compilers_give_the_same_wgsl(ingotc, random_model, tmp_path):
    if not os.environ.get("INGOT_OTHER_BUILD"):
        pytest.skip("INGOT_OTHER_BUILD does not name a build")
    other = replace(ingotc, build=Path(os.environ["INGOT_OTHER_BUILD"]).resolve())
    for name, program in ("one", ingotc), ("other", other):
        program("compile", random_model(), "-o", tmp_path / f"{name}.ingot", "--target", "webgpu")
    assert (tmp_path / "one.ingot").read_bytes() == (tmp_path / "other.ingot").read_bytes()
