"""Speculative decoding changes no reply, and costs little if it fails. See drivers/speculation_driver.c."""

import json
import random
from collections import Counter

import numpy as np
import pytest

from programs import on_lavapipe
from random_drafter import write_drafter
from served import serving
from speculating import DRAFT, NGRAM, driving
from variants import ingot_for, write_target

STOP, LENGTH, CANCELLED = 1, 2, 3
CONTEXT, VOCABULARY = 256, 331
LETTERS = list(b"abcd")  # with so few tokens allowed, a random model repeats its prompt now and then

# Milliseconds for each role, and for each row of a prefill.
GPU = {"decode": 0.76, "verify": 1.65, "draft": 0.65, "drafter-verify": 1.65, "pick": 0.2, "row": 0.02}
GPU |= {"prefill": 1.4, "drafter-prefill": 1.42}
SLOW = GPU | {"verify": 8, "drafter-verify": 8, "row": 0.5}

SAMPLING = [
    {"temperature": 1},
    {"temperature": 0.8, "top_p": 0.7},
    {"temperature": 1.5, "top_k": 3, "frequency_penalty": 0.4, "repetition_penalty": 1.2},
    {"repetition_penalty": 1.5},
]


@pytest.fixture(scope="module")
def model(random_model):
    return random_model(layers=3)


@pytest.fixture(scope="module")
def drafter(model, tmp_path_factory):
    return write_drafter(tmp_path_factory.mktemp("drafter"), model, taps="0,2", heads=4, intermediate=64)


@pytest.fixture(scope="module")
def compile_with_drafter(model, drafter, compile_pack):
    def make(target="lavapipe", quantization="q0f16", **keys):
        flags = ("--target", target, "--quantization", quantization)
        return compile_pack(model, *flags, draft=drafter, prefill_chunk_size=32, **keys)

    return make


@pytest.fixture(scope="module")
def pack(compile_with_drafter):
    return compile_with_drafter()


@pytest.fixture(scope="module")
def drive(ingot, pack):
    with driving(ingot, pack) as driver:
        yield driver


def letters(seed, count):
    return random.Random(seed).choices(LETTERS, k=count)


def compare(drive, request, right=(7, 2, 0, 5)):
    """Each mode's reply, which must be the plain one. The drafter's drafts are made partly right."""
    plain = drive(request)
    assert plain["tokens"] and not plain["error"]
    replies = [
        drive(request | {"mode": mode, "script": plain["tokens"], "right": right}) for mode in (NGRAM, DRAFT)
    ]
    for reply in replies:
        for key in ("error", "tokens", "texts", "finish"):
            assert reply[key] == plain[key]
        cut_blocks = reply["passes"] + reply["accepted"] - len(reply["tokens"])
        assert 0 <= cut_blocks <= (reply["passes"] if "mask_from" in request else 1)
        assert reply["logprobs"] == pytest.approx(plain["logprobs"], abs=5e-3)
    return replies


def assert_all_speculated(rows, least):
    for replies in zip(*rows, strict=True):
        drafted, accepted = (sum(reply[key] for reply in replies) for key in ("drafted", "accepted"))
        assert least <= accepted < drafted


@pytest.mark.heavy
def test_greedy_replies_are_unchanged(drive):
    requests = [{"prompt": letters(seed, 1 + seed % 40), "max_tokens": 2 + seed % 7} for seed in range(200)]
    assert_all_speculated([compare(drive, request | {"allowed": LETTERS}) for request in requests], 100)


@pytest.mark.heavy
def test_a_seed_gives_the_same_reply_and_logprobs(drive):
    request = {"max_tokens": 20, "allowed": LETTERS, "logprobs": True}
    requests = [
        request | SAMPLING[seed % 4] | {"prompt": letters(seed, 50), "seed": seed} for seed in range(12)
    ]
    assert_all_speculated([compare(drive, request) for request in requests], 20)


def test_the_drafters_own_drafts_change_nothing(drive):
    for seed, sampling in enumerate(SAMPLING):
        request = sampling | {"prompt": letters(seed, 1 + 9 * seed), "seed": seed, "max_tokens": 12}
        reply = drive(request | {"mode": DRAFT})
        assert reply["tokens"] == drive(request)["tokens"] and reply["drafted"]
        # One wait for each round: the check is queued behind the draft.
        assert all(queued for role, queued in reply["runs"] if role == "drafter-verify")


def chi_square(first, second):
    """Of two samples of one size."""
    a, b = Counter(first), Counter(second)
    return sum((a[key] - b[key]) ** 2 / (a[key] + b[key]) for key in a | b)


@pytest.mark.heavy
def test_sampling_keeps_its_distribution_and_a_wrong_rule_does_not(drive):
    bound = 16.27  # at three degrees of freedom, chance passes it once in a thousand times
    request = {"prompt": list(b"aaabacadbabbbcbdcacbcccddadbdcdda"), "allowed": LETTERS, "max_tokens": 3}
    request |= {"cancel_after": 2}
    request |= {"temperature": 3, "top_p": 0.98, "frequency_penalty": 0.5, "script": LETTERS, "right": [7]}

    def second_tokens(first_seed, **keys):
        return [drive(request | keys | {"seed": first_seed + index})["tokens"][1] for index in range(200)]

    plain = second_tokens(0, max_tokens=2)
    assert len(set(plain)) == len(LETTERS)
    assert chi_square(plain, second_tokens(1000, mode=NGRAM)) < bound
    assert chi_square(plain, second_tokens(2000, mode=DRAFT)) < bound
    assert chi_square(plain, second_tokens(1000, mode=NGRAM, cheat=True)) > bound


def test_a_reply_may_end_inside_a_block(drive):
    request = {
        "prompt": letters(1, 30),
        "allowed": list(b"abcdefghijklmnop"),
        "temperature": 2,
        "max_tokens": 12,
    }
    tokens = drive(request)["tokens"]
    for end in range(3, 9):
        endings = [
            ({"stop_token": tokens[end]}, STOP),
            ({"stop_string": bytes(tokens[end - 2 : end + 1]).decode()}, STOP),
            ({"cancel_after": end}, CANCELLED),
            ({"max_tokens": end}, LENGTH),
        ]
        for keys, finish in endings:
            reply = drive(request | keys | {"mode": DRAFT, "script": tokens, "right": [7]})
            assert reply["passes"] <= 2 and reply["finish"] == finish
            # What was drawn past the end must not count as cached.
            compare(
                drive, request | {"prompt": request["prompt"] + reply["tokens"] + LETTERS, "max_tokens": 3}
            )
            plain = drive(request | keys)
            assert (reply["tokens"], reply["texts"]) == (plain["tokens"], plain["texts"])


def test_a_reply_may_fill_the_context(drive):
    for room in (1, 2, 7, 8, 9, 12):
        request = {"prompt": LETTERS[:1] * (CONTEXT + 1 - room), "allowed": LETTERS[:1]}
        for reply in compare(drive, request, right=[7]):
            assert len(reply["tokens"]) == room and reply["passes"] <= 3


@pytest.mark.parametrize("mask", [{"mask_from": 0}, {"mask_from": 5, "mask_to": 14}])
@pytest.mark.parametrize("guesses", [{}, {"guess_wrong": True}])
def test_masks_apply_along_the_drafts(drive, mask, guesses):
    request = {"max_tokens": 24, "allowed": LETTERS} | mask | guesses
    requests = [request | SAMPLING[seed] | {"prompt": letters(seed, 50), "seed": seed} for seed in range(4)]
    assert_all_speculated([compare(drive, request) for request in requests], 5)


def test_a_mask_that_takes_no_drafts_gets_plain_steps(drive):
    request = {"prompt": letters(0, 50), "max_tokens": 20, "allowed": LETTERS, "plain_mask": True}
    assert not any(reply["drafted"] for reply in compare(drive, request | {"mask_from": 0}))
    assert all(reply["drafted"] for reply in compare(drive, request | {"mask_from": 0, "mask_to": 6}))


# Backing off, by the driver's clock


def total_cost(drive, requests, **keys):
    replies = [drive(request | keys | {"new_session": index == 0}) for index, request in enumerate(requests)]
    return sum(reply["cost"] for reply in replies), replies


@pytest.mark.heavy
@pytest.mark.parametrize(("count", "length"), [(1, 200), (30, 8)])
def test_drafts_that_never_match_cost_under_five_percent(drive, count, length):
    request = {"temperature": 5, "max_tokens": length, "costs": GPU}
    requests = [request | {"prompt": letters(seed, 30), "seed": seed} for seed in range(count)]
    plain, _ = total_cost(drive, requests)
    for mode in (NGRAM, DRAFT):
        cost, replies = total_cost(drive, requests, mode=mode, script=[], right=[0])
        assert cost <= 1.05 * plain and not any(reply["accepted"] for reply in replies)
        decodes = [queued for reply in replies for role, queued in reply["runs"] if role == "decode"]
        assert np.mean(np.array(decodes) > 0) > 0.8  # still started ahead
    assert any(reply["drafted"] for reply in replies)


@pytest.mark.heavy
def test_right_drafts_are_used_only_where_they_pay(drive):
    request = {"prompt": letters(0, 9), "allowed": LETTERS[:1], "max_tokens": 240}
    right = {"script": LETTERS[:1] * 250, "right": [7]}
    plain, _ = total_cost(drive, [request], costs=GPU)
    for mode in (NGRAM, DRAFT):
        assert total_cost(drive, [request], costs=GPU, mode=mode, **right)[0] <= 0.5 * plain
        assert total_cost(drive, [request], costs=SLOW, mode=mode, **right)[0] <= 1.25 * plain


# The drafter's arithmetic


@pytest.fixture(scope="module")
def oracle(reference, model, drafter):
    from reference_drafter import ReferenceDrafter

    return lambda quantization="q0f16", **config: ReferenceDrafter(
        reference(model, quantization), drafter, quantization, **config
    )


def assert_drafter_matches(drive, expected, length, **settings):
    from check_drafter import BOUND, RIGHT_DRAFTS, accepted_counts, random_prompt, trace_rounds, worst_error

    rounds = trace_rounds(drive, random_prompt(length, VOCABULARY), VOCABULARY, **settings)
    assert accepted_counts(rounds) == list(RIGHT_DRAFTS[:-1])
    assert all(len(entry.drafts) == 7 for entry in rounds)
    assert worst_error(rounds, expected) <= BOUND
    return rounds


@pytest.mark.heavy
def test_the_drafters_logits_match_pytorch(drive, oracle):
    from check_drafter import BOUND, worst_error

    for length in (2, 70):  # each follows a plain reply, so the drafter has to catch up
        rounds = assert_drafter_matches(drive, oracle(), length)
    mistakes = [
        {"target_layer_ids": [0, 1]},
        {"mask_token_id": 1},
        {"rope_parameters": {"rope_theta": 10000}},
    ]
    assert all(worst_error(rounds, oracle(**mistake)) > 3 * BOUND for mistake in mistakes)


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_the_drafters_logits_match_on_the_fastest_kernels(compile_with_drafter, oracle, tmp_path):
    from check_drafter import REPLY_LENGTH, random_prompt

    expected, tokens = oracle("q4f16_1"), random_prompt(7, VOCABULARY)
    for _ in range(REPLY_LENGTH):  # plain decoding is slow to emulate
        tokens.append(int(expected.target.logits(tokens, last=1).argmax()))
    pack = compile_with_drafter(write_target(tmp_path, "emulated"), "q4f16_1", context_window_size=64)
    with driving(ingot_for("emulated"), pack) as drive:
        assert_drafter_matches(drive, expected, 7, script=tokens[7:])


@pytest.mark.heavy
def test_the_drafter_catches_up_after_masked_tokens(drive, oracle):
    from check_drafter import BOUND, trace_rounds, worst_error

    rounds = trace_rounds(drive, letters(3, 9), VOCABULARY, mask_from=4, mask_to=9, plain_mask=True)
    assert len(rounds[-1].tokens) > 9 + 9 and worst_error(rounds, oracle()) <= BOUND


@pytest.mark.heavy
def test_drafts_end_where_confidence_falls(ingot, compile_with_drafter, oracle):
    threshold, expected, lengths = 0.55, oracle(), set()
    with driving(ingot, compile_with_drafter(**{"draft.confidence_threshold": threshold})) as drive:
        request = {"prompt": letters(0, 9), "max_tokens": 24, "frequency_penalty": 2}
        reply = drive(request | {"mode": DRAFT})
        assert reply["tokens"] == drive(request)["tokens"]
    for entry in reply["rounds"]:
        tokens = request["prompt"] + reply["tokens"][: entry["generated"]]
        *_, confidences = expected.draft(tokens, entry["drafts"])
        assert len(entry["drafts"]) == np.argmin([*(confidences >= threshold), False])
        lengths.add(len(entry["drafts"]))
    assert 0 in lengths and len(lengths) >= 3


# Real weights, and the commands


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_lookup_halves_smollm2s_passes_when_it_copies(compile_pack, smollm2):
    from tokenizers import Tokenizer

    text = "The old lighthouse keeper climbed ninety steps each evening, trimmed the wick, "
    text += "and wrote down every ship."
    tokenizer = Tokenizer.from_file(str(smollm2 / "tokenizer.json"))
    request = {"prompt": tokenizer.encode(f"Text: {text}\nExact copy: The old").ids, "max_tokens": 18}
    with driving(on_lavapipe("ingot", 8), compile_pack(smollm2)) as drive:
        reply = drive(request | {"mode": NGRAM, "costs": GPU})
    assert text.startswith("The old" + "".join(reply["texts"]))
    assert 2 * reply["passes"] <= len(reply["tokens"]) == 18


def test_the_commands_report_acceptance(ingot, pack):
    flags = ["-p", "Go", "--choice", "abc" * 12, "--seed", 1]
    replies = {
        mode: ingot.json("run", pack, *flags, "--json", "--speculate", mode) for mode in ("off", "auto")
    }
    assert replies["off"]["tokens"] == replies["auto"]["tokens"]
    assert replies["off"]["speculation"] == {
        "drafted": 0,
        "accepted": 0,
        "passes": len(replies["off"]["tokens"]),
    }
    assert "drafts accepted" in ingot("chat", pack, "-n", 8, "--seed", 1, input="Go\n").stderr

    schema = {"type": "array", "items": {"const": "abcdefg"}, "minItems": 12, "maxItems": 12}
    body = {"prompt": "Go", "max_tokens": 200, "temperature": 0}
    body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}
    answers = {}
    for mode in ("off", "ngram"):
        with serving(ingot, pack, "--speculate", mode) as server:
            answers[mode] = server.ask("/v1/completions", body).json
    assert answers["ngram"]["choices"] == answers["off"]["choices"]
    assert json.loads(answers["ngram"]["choices"][0]["text"]) == ["abcdefg"] * 12
    assert answers["ngram"]["speculation"]["accepted"] > answers["off"]["speculation"]["accepted"] == 0


def test_the_drafter_is_loaded_only_on_demand(ingot, pack, tiny_pack):
    description = ingot.json("inspect", pack, "--json")
    flags = ["--only", "first-token", "--json", "--speculate"]
    memory = {mode: ingot.json("bench", pack, *flags, mode)["memory_bytes"] for mode in ("ngram", "draft")}
    assert memory["draft"] > memory["ngram"] == description["variants"][0]["memory_bytes"]
    assert description["drafter_bytes"] > 0
    assert "needs a pack with a drafter" in ingot.fails("run", tiny_pack, "-p", "Go", "--speculate", "draft")
    assert "auto, off, ngram or draft" in ingot.fails("chat", pack, "--speculate", "on", status=2)
