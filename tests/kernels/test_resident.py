"""The resident kernel and its fallback, on tensor cores that are emulated with shuffles.

Lavapipe is slow to compile those, so the packs here keep only the programs that decode.
"""

import json

import numpy as np
import pytest

from check_logits import BOUND
from families import compile_family
from programs import on_lavapipe
from random_family import TINY, write_family
from reference import Reference, relative_l2
from variants import kernel_names, name_of, read_variants, write_variant

PREFILL, PICK = 2, 3
PATIENCE = 10_000_000  # spins: some seconds, since a busy machine may keep one of lavapipe's threads waiting
SMALL = {"device_subgroup_size": 8, "resident_groups": 2, "resident_unroll": 1, "resident_patience": PATIENCE}


def keep_only(pack, *names):
    """A prompt of one token needs no prefill, so the first program stands in for the other roles."""
    variant = read_variants(pack)["emulated"]
    assert "layers" in kernel_names(variant, "decode_resident")
    kept = [program for program in variant.programs if name_of(variant, program) in names]
    variant.programs = kept + [kept[0] | {"role": role} for role in (PREFILL, PICK)]
    return write_variant(pack, variant)


def decode(pack, model, count, threads):
    """The notices, and the worst row."""
    ingot, logits = on_lavapipe("ingot", 8).with_env(LP_NUM_THREADS=threads), pack.with_name("logits.npy")
    flags = "--tokens", 7, "-n", count, "--seed", 1, "--temperature", 1, "--ignore-stop", "--json"
    result = ingot("run", pack, *flags, "--logits", logits)
    tokens = json.loads(result.stdout)["tokens"]
    return result.stderr, relative_l2(np.load(logits), Reference(model).logits([7, *tokens[:-1]])).max()


@pytest.fixture(scope="module")
def convolving(ingotc, tmp_path_factory):
    """A model and its pack. It has no attention, which alone takes minutes to compile."""
    folder, shape = tmp_path_factory.mktemp("resident"), TINY["lfm2"]
    model = write_family(
        folder / "model", shape.with_keys(layer_types=["conv"] * 3, hidden_size=24, intermediate_size=30)
    )
    return model, compile_family(ingotc, model, folder, "emulated", SMALL, context_window_size=32)


@pytest.mark.heavy
def test_the_resident_kernel_hands_results_from_stage_to_stage(convolving):
    model, pack = convolving
    notices, error = decode(keep_only(pack, "decode_resident"), model, 6, threads=2)
    assert error <= BOUND and "timed out" not in notices


@pytest.mark.heavy
def test_the_chain_takes_over_when_its_workgroups_do_not_run_together(convolving):
    model, pack = convolving
    notices, error = decode(keep_only(pack, "decode_resident", "decode"), model, 4, threads=1)
    assert error <= BOUND and notices.count("decode_resident timed out") == 1
