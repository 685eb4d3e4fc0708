"""Mixtures of experts: their groups of tokens, their buffers, and their forms in checkpoints."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from check_logits import BOUND, bound_of, generation_error, random_prompt, scoring_error
from families import VOCABULARY, compile_family, runner
from interpreting import EXACT, interpreted_logits
from llama_cpp import convert_to_gguf
from random_family import TINY, experts, write_family
from reference import Reference, relative_l2
from variants import ingot_for, kernel_names, read_variants, steps_of

TOKENS = random_prompt(40, VOCABULARY)
EXPERTS = "model.layers.0.mlp.experts."
SLOW = [pytest.mark.heavy, pytest.mark.exhaustive]


def edited(checkpoint, folder, change, **keys):
    shutil.copytree(checkpoint, folder)
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(
        {name: tensor.copy() for name, tensor in tensors.items()},
        folder / "model.safetensors",
        {"format": "pt"},
    )
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | keys))
    return folder


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return write_family(tmp_path_factory.mktemp("qwen"), TINY["qwen3_moe"], "f32")


@pytest.mark.parametrize(
    ("variant", "chunk"),
    [
        ("lavapipe", 32),
        pytest.param("portable-int8", 32, marks=pytest.mark.heavy),
        pytest.param("coopmat8", 48, marks=pytest.mark.heavy),
        pytest.param("portable", 140, marks=SLOW),
        pytest.param("emulated", 48, marks=SLOW),
    ],
)
def test_a_prefill_groups_tokens_by_expert(ingotc, family, tmp_path, variant, chunk):
    model = family("gpt_oss")
    lengths = {"prefill_chunk_size": chunk, "context_window_size": max(200, 2 * chunk)}
    pack = compile_family(ingotc, model, tmp_path, variant, quantization="q4f16_1", **lengths)
    assert "group" in kernel_names(read_variants(pack)[variant], f"prefill{chunk}")
    run, reference = runner(ingot_for(variant), pack), Reference(model, "q4f16_1")
    assert generation_error(run, reference, random_prompt(2 * chunk - 5, VOCABULARY), 2) <= bound_of(variant)
    if variant == "lavapipe":  # one expert then fills several groups, and most have none
        assert generation_error(run, reference, [7] * chunk, 2) <= BOUND


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["gemma4_moe", "lfm2_moe", "qwen3_5_moe", "gpt_oss"])
def test_every_kind_of_routing(ingot, family, family_pack, name):
    run, reference = runner(ingot, family_pack(name)), Reference(family(name))
    for length in 9, 190:
        assert generation_error(run, reference, random_prompt(length, VOCABULARY), 5) <= BOUND


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_a_token_may_take_one_expert(ingotc, ingot, tmp_path):
    model = write_family(tmp_path / "model", TINY["gpt_oss"].with_keys(num_experts_per_tok=1))
    run = runner(ingot, compile_family(ingotc, model, tmp_path, "lavapipe", prefill_chunk_size=8))
    assert generation_error(run, Reference(model), random_prompt(20, VOCABULARY), 3) <= BOUND


@pytest.mark.heavy
def test_experts_may_span_buffers(ingotc, ingot, tmp_path):
    shape = TINY["qwen3_moe"].with_keys(num_hidden_layers=2, **experts(12, 2, 512))
    model = write_family(tmp_path / "model", shape)
    pack = compile_family(ingotc, model, tmp_path, "lavapipe", {"binding_mib": 2}, prefill_chunk_size=8)
    assert kernel_names(read_variants(pack)["lavapipe"], "decode").count("experts_gate_up") == 2
    assert scoring_error(runner(ingot, pack), Reference(model), TOKENS, len(TOKENS)) <= BOUND


@pytest.mark.heavy
def test_experts_without_fusion(ingotc, ingot, family, tmp_path):
    model = family("gpt_oss")
    pack = compile_family(ingotc, model, tmp_path, "lavapipe", prefill_chunk_size=8, fuse="false")
    assert generation_error(runner(ingot, pack), Reference(model), TOKENS[:8], 1) <= BOUND


@pytest.mark.heavy
def test_an_expert_beyond_the_range_of_f16(ingotc, ingot, qwen, tmp_path):
    def enlarge(tensors):
        for name in "gate_proj", "up_proj":
            tensors[f"{EXPERTS}2.{name}.weight"] *= 1000
        tensors[f"{EXPERTS}2.down_proj.weight"] /= 100

    model = edited(qwen, tmp_path / "model", enlarge)
    pack = compile_family(ingotc, model, tmp_path, "lavapipe", prefill_chunk_size=8)
    assert scoring_error(runner(ingot, pack), Reference(model), TOKENS, len(TOKENS)) <= BOUND


def test_a_token_reads_only_its_own_experts(ingotc, qwen, tmp_path):
    variant = read_variants(compile_family(ingotc, qwen, tmp_path, "portable", prefill_chunk_size=8))[
        "portable"
    ]
    steps = dict(zip(kernel_names(variant, "decode"), steps_of(variant, "decode"), strict=True))
    assert steps["experts_down"]["bytes"] == pytest.approx(3 * 80 * 64 * 2)  # three padded matrices of f16


def test_stacked_tensors_give_the_logits_of_single_ones(qwen, tmp_path):
    def stack(tensors):
        for scope in EXPERTS, EXPERTS.replace(".0.", ".2."):
            gate, up, down = (
                np.stack([tensors.pop(f"{scope}{expert}.{name}_proj.weight") for expert in range(7)])
                for name in ("gate", "up", "down")
            )
            tensors |= {f"{scope}gate_up_proj": np.concatenate([gate, up], 1), f"{scope}down_proj": down}

    stacked = edited(qwen, tmp_path / "model", stack)
    assert np.array_equal(interpreted_logits(stacked, TOKENS), interpreted_logits(qwen, TOKENS))


def dequantized(ingotc, source, folder, *flags):
    ingotc("dequantize", source, "-o", folder / "packed.safetensors", "--set=context_window_size=64", *flags)
    return load_file(folder / "packed.safetensors")


def test_routers_stay_in_16_bits(ingotc, qwen, tmp_path):
    packed, source = (
        dequantized(ingotc, qwen, tmp_path, "--quantization=q4"),
        load_file(qwen / "model.safetensors"),
    )
    router = "model.layers.0.mlp.gate.weight"
    assert np.array_equal(packed[router], np.float16(source[router]))
    own, rounded = source[f"{EXPERTS}5.up_proj.weight"], packed[f"{EXPERTS}up_proj.weight"][5 * 42 : 6 * 42]
    assert 0.03 < np.linalg.norm(rounded - own) / np.linalg.norm(own) < 0.15


@pytest.mark.heavy
def test_mxfp4_is_kept_exactly(ingotc, ingot, tmp_path):
    import torch
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    generator, stored = np.random.default_rng(0), {}

    def draw(tensors):
        for name in [name for name in tensors if name.endswith("_proj")]:
            count, columns, rows = tensors[name].shape
            blocks = generator.integers(0, 256, (count, rows, columns // 32, 16), np.uint8)
            scales = generator.integers(119, 124, blocks.shape[:-1], np.uint8)
            blocks[:, :count] *= "gate_up" in name  # the router's channels stay unwritten
            stored.update({f"{name}_blocks": blocks, f"{name}_scales": scales})
            tensors[name] = convert_moe_packed_tensors(
                torch.tensor(blocks), torch.tensor(scales), dtype=torch.float32
            ).numpy()

    def store(tensors):
        for name in [name for name in tensors if name.endswith("_proj")]:
            del tensors[name]
        tensors |= stored

    shape = TINY["gpt_oss"].with_keys(hidden_size=96, intermediate_size=32, swiglu_limit=7.0)
    floats = edited(write_family(tmp_path / "random", shape, "f32"), tmp_path / "floats", draw)
    model = edited(floats, tmp_path / "model", store, quantization_config={"quant_method": "mxfp4"})
    reference, name = Reference(floats), f"{EXPERTS}up_proj.weight"
    up = (
        load_file(floats / "model.safetensors")[f"{EXPERTS}gate_up_proj"][..., 1::2]
        .swapaxes(1, 2)
        .reshape(-1, 96)
    )
    for source in model, convert_to_gguf(model, tmp_path / "model.gguf"):
        assert relative_l2(interpreted_logits(source, TOKENS), reference.logits(TOKENS)).max() < EXACT
        assert np.array_equal(dequantized(ingotc, source, tmp_path)[name], up)
    assert np.array_equal(dequantized(ingotc, floats, tmp_path, "--quantization=mxfp4")[name], up)

    pack = tmp_path / "model.ingot"
    ingotc(
        "compile",
        model,
        "-o",
        pack,
        "--target=lavapipe",
        "--set=context_window_size=64",
        "--set=prefill_chunk_size=8",
    )
    assert generation_error(runner(ingot, pack), reference, TOKENS, 2) <= BOUND


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (
            lambda tensors: tensors.pop(f"{EXPERTS}4.up_proj.weight"),
            {},
            f"no tensor {EXPERTS}4.up_proj.weight",
        ),
        (len, {"num_local_experts": 6}, "mlp.gate.weight is 7 x 72, but the configuration calls for 6 x 72"),
        (len, {"moe_intermediate_size": 40}, "has 42 rows of 72, but the configuration calls for 40 of 72"),
        (len, {"num_experts_per_tok": 8}, "num_experts_per_tok is 8, and can be at most 7"),
    ],
)
def test_experts_that_do_not_fit_the_config_are_refused(ingotc, qwen, tmp_path, change, keys, message):
    model = edited(qwen, tmp_path / "model", change, **keys)
    result = ingotc(
        "compile", model, "-o", tmp_path / "model.ingot", "--set=context_window_size=64", status=1
    )
    assert message in result.stderr


@pytest.mark.heavy
def test_a_mixture_is_calibrated_and_verified(ingotc, qwen, tmp_path):
    text, importance = tmp_path / "text.txt", tmp_path / "importance.safetensors"
    text.write_text("The ferry left the harbour at six, an hour before sunrise. " * 3)
    calibrate = ["calibrate", qwen, "--text", text, "-o", importance, "--set=context_window_size=64"]
    ranked = [group["tensors"] for group in ingotc.json(*calibrate, "--bits=5", "--json")["ranking"]]
    assert [f"{EXPERTS}gate_proj.weight", f"{EXPERTS}up_proj.weight"] in ranked
    assert not any(name.endswith(".gate.weight") for names in ranked for name in names)
    assert load_file(importance)[f"{EXPERTS}down_proj.weight"].shape == (42,)
    keys = {
        "quantization": "q4",
        "importance": importance,
        "context_window_size": 64,
        "prefill_chunk_size": 8,
    }
    pack = compile_family(ingotc, qwen, tmp_path, "lavapipe", **keys)
    report = ingotc("verify", pack, "--weights", qwen, "--text", text, "--json", status=None).stdout
    assert json.loads(report)["gates"]["simulation"]["passed"]
