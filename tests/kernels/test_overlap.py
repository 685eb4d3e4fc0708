"""Dispatches that do their own waiting. Lavapipe runs them in turn, so a stall has to be arranged."""

import json

import numpy as np
import pytest

from check_logits import BOUND
from families import compile_family
from programs import on_lavapipe
from reference import Reference, relative_l2
from speculating import driving
from variants import OVERLAPS, read_variants, steps_of, write_variant

pytestmark = pytest.mark.heavy

KEYS = {"overlap": 1, "addresses": 1, "resident_patience": 1000}


@pytest.fixture(scope="module")
def overlapping(ingotc, family, tmp_path_factory):
    model = family("llama")
    return model, compile_family(
        ingotc, model, tmp_path_factory.mktemp("overlap"), "portable", KEYS, prefill_chunk_size=8
    )


def stalling(pack, program):
    """A step of the program waits for one that does not exist."""
    variant = read_variants(pack)["portable"]
    [step for step in steps_of(variant, program) if step["flags"] & OVERLAPS][2]["p3"] += 1000 << 16
    return write_variant(pack, variant)


@pytest.mark.parametrize("stalls", [0, 1])
def test_decoding_is_right_whether_or_not_it_stalls(overlapping, stalls):
    model, pack = overlapping
    logits = pack.with_name("logits.npy")
    flags = "--tokens", 7, "-n", 6, "--seed", 1, "--temperature", 1, "--ignore-stop", "--json"
    result = on_lavapipe("ingot")(
        "run", stalling(pack, "decode_short") if stalls else pack, *flags, "--logits", logits
    )
    expected = Reference(model).logits([7, *json.loads(result.stdout)["tokens"][:-1]])
    assert relative_l2(np.load(logits), expected).max() <= BOUND
    assert result.stderr.count("stalled") == stalls


def test_a_score_that_stalls_is_right(overlapping):
    model, pack = overlapping
    tokens, logits = list(range(3, 14)), pack.with_name("scores.npy")
    flags = "--tokens", ",".join(map(str, tokens)), "--logits", logits
    result = on_lavapipe("ingot")("score", stalling(pack, "score8"), *flags)
    assert relative_l2(np.load(logits), Reference(model).logits(tokens)).max() <= BOUND
    assert result.stderr.count("stalled") == 1


def test_a_batch_that_stalls_gives_the_same_tokens(overlapping):
    requests = [{"prompt": [seed], "max_tokens": 8, "temperature": 1, "seed": seed} for seed in range(3)]
    results = []
    for pack in overlapping[1], stalling(overlapping[1], "batch8"):
        with driving(on_lavapipe("ingot"), pack, "3", driver="batch_driver") as drive:
            results.append(drive(requests))
    sound, stalled = ([reply["tokens"] for reply in result["replies"]] for result in results)
    assert sound == stalled and all(len(tokens) == 8 for tokens in sound)
    assert sum(results[1]["steps"]) > sum(results[0]["steps"]), "the rounds that stalled are repeated"
