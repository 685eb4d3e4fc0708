"""A pack runs at any context up to its ceiling, which costs the default context nothing."""

import shutil

import numpy as np
import pytest

from check_logits import BOUND
from families import compile_family
from reference import relative_l2
from variants import STATE, read_variants


def contexts(workbench, *settings):
    metadata = workbench.metadata(None, *(f"--set={setting}" for setting in settings))
    return metadata["context_window_size"], metadata["max_context_window_size"]


def test_the_recipe_sets_the_default_and_the_ceiling(workbench):
    workbench.edit(max_position_embeddings=131072)
    assert contexts(workbench) == (4096, 131072)
    assert contexts(workbench, "context_window_size=64") == (64, 64)
    assert contexts(workbench, "context_window_size=64", "max_context_window_size=99") == (64, 99)
    assert contexts(workbench, "max_context_window_size=99") == (99, 99)
    flags = "--set=context_window_size=64", "--set=max_context_window_size=63"
    assert "less than the context_window_size of 64" in workbench.refusal(None, *flags)


def test_longrope_keeps_its_short_factors_unless_the_recipe_raises_the_ceiling(workbench, random_model):
    workbench.model = random_model(head_dim=16, context=131072)
    factors = {"short_factor": [1] * 8, "long_factor": [2] * 8, "original_max_position_embeddings": 4096}
    rope = {"rope_type": "longrope", "rope_theta": 10000} | factors
    workbench.model = shutil.copytree(workbench.model, workbench.folder / "long")
    workbench.edit(rope_scaling=rope, rope_parameters=rope, rope_theta=10000)
    assert contexts(workbench) == (4096, 4096)
    assert contexts(workbench, "max_context_window_size=8192") == (4096, 8192)


@pytest.mark.parametrize("default", [8, pytest.param(64, marks=pytest.mark.exhaustive)])
def test_logits_hold_past_the_default(ingot, ingotc, family, reference, tmp_path, default):
    """The window is longer than the first default, and a ring under the second."""
    keys = {"context_window_size": default, "max_context_window_size": 120, "prefill_chunk_size": 8}
    pack = compile_family(ingotc, family("gemma3"), tmp_path, "lavapipe", **keys)
    tokens = np.random.default_rng(0).integers(0, 256, 120).tolist()
    score = "score", pack, "--tokens", ",".join(map(str, tokens)), "--logits", tmp_path / "logits.npy"
    assert f"the context holds {default}" in ingot.fails(*score)
    assert "121 is more than the pack's 120" in ingot.fails(*score, "--context", 121)
    ingot(*score, "--context", 120)
    expected = reference(family("gemma3")).logits(tokens)
    assert relative_l2(np.load(tmp_path / "logits.npy"), expected).max() < BOUND


def test_a_context_that_cannot_be_bound_is_refused(ingot, random_model, compile_pack):
    model = random_model(layers=2, heads=8, kv_heads=8, head_dim=256, context=131072)
    pack = compile_pack(model, "--target", "lavapipe", prefill_chunk_size=8)
    caches = [buffer for buffer in read_variants(pack)["lavapipe"].buffers if buffer["kind"] == STATE]
    assert len(caches) == 2  # they would share a buffer if only the default counted
    run = "run", pack, "--tokens", 1, "--context"
    assert "256 MiB is too large for the device, at a context of 32768" in ingot.fails(*run, 32768)
    assert "32769 is more than a CPU's 32768" in ingot.fails(*run, 32769)
