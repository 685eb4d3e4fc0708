"""`ingotc verify` holds a pack to the simulation of its own formats, up to the end of the context."""

import hashlib
import json
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import conversions
from checkpoints import custom_checkpoint
from packs import read_pack, write_pack
from verifying import BRIEF, FLAGS, TINY, failed, report, verify, with_config

pytestmark = pytest.mark.heavy

RULES = "--set=quantization_rules=[{tensors: '*.down_proj', format: q8}]"


@pytest.fixture(scope="module")
def model(random_model):
    return random_model(**TINY, dtype="f32")


@pytest.fixture(scope="module")
def weakened(tmp_path_factory):
    """Damage that is much less than what rounding to 4 bits does."""
    folder = tmp_path_factory.mktemp("weakened")
    with custom_checkpoint(folder, **TINY) as tensors:
        tensors["model.layers.0.self_attn.o_proj.weight"] *= 0.85
    return folder


@pytest.fixture(scope="module")
def calibrated(model, tmp_path_factory):
    """The flag that names an importance file."""
    path, random = tmp_path_factory.mktemp("importance") / "importance.safetensors", np.random.default_rng(0)
    matrices = {name: t for name, t in load_file(model / "model.safetensors").items() if t.ndim == 2}
    save_file({name: random.random(t.shape[1], np.float32) ** 8 for name, t in matrices.items()}, path)
    return f"--set=importance={path}"


def rewrite(pack, sections):
    """Keeps the manifest tied to the pack."""
    manifest, digest = Path(f"{pack}.json"), hashlib.sha256(write_pack(pack, sections).read_bytes())
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"sha256": digest.hexdigest()}))


def test_the_error_is_that_of_transformers(compile_pack, ingot, reference, model, weakened, tmp_path):
    text = "Seven tall ships sailed north."
    (tmp_path / "text").write_text(text)
    pack = compile_pack(weakened, *FLAGS, "--quantization=q4f16_1")
    found = report(
        pack, "--weights", model, BRIEF, "--set=verify.max_simulation_error=1", "--text", tmp_path / "text"
    )
    ids = (ingot.json("tokenize", pack, input=text) * 48)[:47]
    actual, expected = (reference(each, "q4f16_1").logits(ids, last=24)[:, :-3] for each in (weakened, model))
    actual, expected = (each - each.mean(axis=1, keepdims=True) for each in (actual, expected))
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    assert found["gates"]["long_context"]["value"] == pytest.approx(error, rel=0.05)


def test_a_pack_carries_how_it_was_rounded(compile_pack, model, weakened, calibrated, tmp_path):
    for name, source in ("healthy", model), ("weakened", weakened):
        shutil.copy(compile_pack(source, *FLAGS, RULES, calibrated), tmp_path / name)
    assert not report(tmp_path / "healthy", "--weights", model, BRIEF)["skipped"]
    assert failed(report(tmp_path / "weakened", "--weights", model, BRIEF, status=1)) == {"simulation"}


def test_a_released_pack_needs_its_recipe_for_that(ingotc, model, calibrated, tmp_path):
    pack = tmp_path / "model.ingot"
    for flag in RULES, calibrated:
        ingotc("compile", model, "-o", pack, *FLAGS, flag)
        sections = [section for section in read_pack(pack) if section.tag != b"IMPT"]
        sections[0].data = sections[0].data.replace(b"quantization_rules\0", b"x" * 18 + b"\0")
        rewrite(pack, sections)
        assert report(pack, "--weights", model, BRIEF)["skipped"].keys() == {"simulation"}
        assert not report(pack, "--weights", model, BRIEF, flag)["skipped"]


def test_quantized_sources_and_adapters_are_simulated(compile_pack, model, tmp_path):
    def add_quantized_head(writer):
        kind = gguf.GGMLQuantizationType.Q8_0
        head = writer.tensors[0].pop("output.weight").tensor
        writer.add_tensor("output.weight", gguf.quantize(head, kind), raw_dtype=kind)

    mixed = conversions.write_gguf(model, tmp_path / "mixed.gguf", add_quantized_head)
    conversions.write_mlc(model, tmp_path / "mlc", "q4f16_1")
    adapter = tmp_path / "adapter"
    adapter.mkdir()
    config = {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "base_model_name_or_path": str(model)}
    (adapter / "adapter_config.json").write_text(json.dumps(config))
    name = "base_model.model.model.layers.0.mlp.up_proj.lora_{}.weight"
    halves = {
        name.format(half): np.full(size, 0.2, np.float32) for half, size in [("A", (1, 96)), ("B", (160, 1))]
    }
    save_file(halves, adapter / "adapter_model.safetensors")
    for source in mixed, tmp_path / "mlc", adapter:
        assert not report(compile_pack(source, *FLAGS), "--weights", source, BRIEF)["skipped"]
    assert failed(report(compile_pack(adapter, *FLAGS), "--weights", model, BRIEF, status=1)) >= {
        "simulation"
    }


def test_a_fault_far_into_the_context_fails(compile_pack, random_model, tmp_path):
    model, saved = random_model(**TINY, context=4096), tmp_path / "reference"
    scaling = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
    scaled = with_config(
        model, tmp_path / "m", rope_scaling=scaling | {"original_max_position_embeddings": 16384}
    )
    pack = compile_pack(scaled, "--target=lavapipe", "--quantization=q8", BRIEF, prefill_chunk_size=16)
    found = report(pack, "--weights", model, status=1)
    assert failed(found) == {"long_context"} and "4096 tokens" in found["gates"]["long_context"]["detail"]
    assert "long_context" in report(pack, "--weights", model, "--set=verify.context_tokens=0")["skipped"]

    # A reference that was saved for other formats has only the source's answers.
    verify(model, "--simulate", BRIEF, "--save-reference", saved)
    found = report(pack, "--reference", saved, status=1)
    assert failed(found) == {"long_context"} and found["skipped"].keys() == {"simulation"}


def test_a_failure_stands_until_its_gate_is_judged_again(ingotc, model, weakened, tmp_path):
    pack, same, other = tmp_path / "model.ingot", tmp_path / "same", tmp_path / "other"
    ingotc("compile", weakened, "-o", pack, *FLAGS, BRIEF)
    verify(model, "--simulate", *FLAGS, BRIEF, "--save-reference", same)
    verify(model, "--simulate", *FLAGS, BRIEF, "--save-reference", other, "--quantization=q8")
    assert failed(report(pack, "--reference", same, status=1)) == {"simulation"}
    assert "an earlier run failed the gate `simulation`" in verify(pack, "--reference", other).stderr
    assert "failed `ingotc verify`" in ingotc.fails("publish", pack, "-o", tmp_path / "site")
    verify(pack, "--weights", weakened)
    ingotc("publish", pack, "-o", tmp_path / "site")


def test_a_pack_that_breaks_down_has_failed(ingotc, model, tmp_path):
    pack = tmp_path / "model.ingot"
    ingotc("compile", model, "-o", pack, *FLAGS)
    sections = read_pack(pack)
    (weights,) = [section for section in sections if section.tag == b"WGHT"]
    weights.data = b"\xff" * len(weights.data)
    rewrite(pack, sections)
    assert not verify(pack, "--weights", model, BRIEF, status=1).stdout
    assert "failed `ingotc verify`" in ingotc.fails("publish", pack, "-o", tmp_path / "site")
