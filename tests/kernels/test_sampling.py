"""The device's sampler against NumPy. The models' logits ignore their input, so a reply is many draws."""

import functools

import numpy as np
import pytest
from scipy import special, stats

from checkpoints import EMBEDDING, HEAD, custom_checkpoint, residual_writers
from packs import read_pack, write_pack

pytestmark = pytest.mark.heavy

VOCABULARY, SPARE_ROWS = 3100, 30  # four of the sampler's chunks of 1024, the last of them with no token
TOKENS = VOCABULARY - SPARE_ROWS
DRAWS = 1000
SIGNIFICANCE = 1e-4
SHAPE = {"layers": 1, "hidden": 8, "intermediate": 8, "heads": 1, "kv_heads": 1, "head_dim": 2}


def make_logits(spread, leaders=()):
    """Exact in f16, and without ties but for those among `leaders`. Rows with no token are the highest."""
    random = np.random.default_rng(1)
    candidates = np.unique(random.normal(0, spread, 100 * TOKENS).astype(np.float16))
    odds = stats.norm.pdf(candidates, 0, spread) * np.spacing(np.abs(candidates))
    logits = random.permutation(random.choice(candidates, TOKENS, replace=False, p=odds / odds.sum()))
    logits[[3069, 0, 1024, 1023, 2500, 31, 32, 2047, 700, 1500, 9, 2048][: len(leaders)]] = leaders
    return np.concatenate([logits, np.full(SPARE_ROWS, 40)]).astype(np.float64)


LOGITS = {
    "flat": make_logits(0.7),
    "peaked": make_logits(1, [12, 11.5, 11.25, 10.5, 10.25, 10, 9.75, 9.5, 9, 8.5, 8, 7]),
    "negative": (make_logits(1, [12, 11, 10.5, 10, 9.5, 9, 8, 7]) - 11).astype(np.float16).astype(float),
    "tied": make_logits(1, [9, 8, 9, 9, 8, 8, 7]),
}


@pytest.fixture(scope="module")
def pack_of(tmp_path_factory, compile_pack):
    @functools.cache
    def make(name, variant="portable"):
        folder = tmp_path_factory.mktemp("constant")
        sizes = {"vocab": VOCABULARY, "spare_rows": SPARE_ROWS, "context": DRAWS}
        with custom_checkpoint(folder, norm_epsilon=1e-12, **SHAPE, **sizes) as tensors:
            for writer in *residual_writers(tensors), tensors[HEAD]:
                writer[:] = 0
            tensors[EMBEDDING][:] = tensors["model.norm.weight"][:] = 1
            tensors[HEAD][:, 0] = LOGITS[name]
        return compile_pack(folder, "--target", variant, quantization="q0f16", prefill_chunk_size=8)

    return make


def flags_of(settings):
    neutral = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "tokens": 1, "seed": 1}
    flags = [(f"--{key.replace('_', '-')}", value) for key, value in (neutral | settings).items()]
    return ["--ignore-stop", "--json", *(word for flag in flags for word in flag)]


@pytest.fixture(scope="module")
def draw(pack_of, ingot_on):
    @functools.cache
    def run(name, count=DRAWS, variant="portable", **settings):
        # The recent lavapipe is several times faster, and these dispatches are too small for threads.
        ingot = ingot_on(8 if count > 100 else None).with_env(LP_NUM_THREADS=0)
        reply = ingot.json("run", pack_of(name, variant), "-n", count, *flags_of(settings))
        assert len(reply["tokens"]) == count
        return reply["tokens"]

    return run


def probabilities(name, temperature=1, top_k=0, top_p=1, min_p=0):
    """The filters in transformers' order, by sorting."""
    odds = special.softmax(LOGITS[name][:TOKENS] / temperature)
    if 0 < top_k < TOKENS:
        odds[odds < np.sort(odds)[-top_k]] = 0
    falling = np.sort(odds)[::-1]
    if top_p < 1:
        odds[odds < falling[np.searchsorted(np.cumsum(falling), top_p * odds.sum())]] = 0
    odds[odds < min_p * odds.max()] = 0
    return odds / odds.sum()


def fit(tokens, expected):
    """Pearson's p-value, on bins of tokens that are alike in probability, and on bins of neighbouring ids."""
    counts = np.bincount(tokens, minlength=TOKENS)
    if len(counts) > TOKENS or counts[expected == 0].any():
        return 0
    values = []
    for order in np.argsort(-expected), np.arange(TOKENS):
        order = order[expected[order] > 0]
        middles = np.cumsum(expected[order]) - expected[order] / 2
        _, bins = np.unique((middles * 20).astype(int), return_inverse=True)
        observed, shares = np.bincount(bins, counts[order]), np.bincount(bins, expected[order])
        values.append(stats.chisquare(observed, shares * len(tokens)).pvalue)
    return min(values)


# The logits, the settings, and a near miss that the same draws must rule out.
DISTRIBUTIONS = [
    ("flat", {}, {"temperature": 1.5}),
    ("flat", {"temperature": 0.4, "top_p": 0.6}, {"top_p": 0.7}),
    ("flat", {"top_k": 3}, {"top_k": 4}),
    ("flat", {"top_k": 25}, {"top_k": 24}),
    ("flat", {"temperature": 2, "top_k": 1500, "top_p": 0.3}, {"top_k": 0}),
    ("flat", {"min_p": 0.3, "top_k": TOKENS + 5}, {"min_p": 0.25}),
    ("peaked", {"temperature": 1.7}, {"temperature": 1.5}),
    ("peaked", {"top_p": 0.8}, {"top_p": 0.85}),
    ("peaked", {"temperature": 3, "top_k": 9, "top_p": 0.9, "min_p": 0.45}, {"min_p": 0.5}),
    ("negative", {"temperature": 1.5, "top_k": 6}, {"top_k": 7}),
    ("tied", {"top_k": 4}, {"top_k": 3}),
    ("tied", {"top_p": 0.1}, {"top_p": 0.9}),
]


def check_distribution(draw, name, settings, mistake, **where):
    tokens = draw(name, **where, **settings)
    assert fit(tokens, probabilities(name, **settings)) > SIGNIFICANCE
    assert fit(tokens, probabilities(name, **settings | mistake)) < SIGNIFICANCE


@pytest.mark.parametrize(("name", "settings", "mistake"), DISTRIBUTIONS, ids=str)
def test_the_distribution(draw, name, settings, mistake):
    check_distribution(draw, name, settings, mistake)


@pytest.mark.parametrize("variant", ["subgroup8", "lavapipe"])
def test_every_filter_in_other_variants(draw, variant):
    settings = {"temperature": 0.7, "top_k": 12, "top_p": 0.7, "min_p": 0.01}
    check_distribution(draw, "flat", settings, {"top_k": 0}, variant=variant, count=400)


def test_draws_do_not_depend_on_the_one_before(draw):
    _, tokens = np.unique(draw("flat", top_k=3), return_inverse=True)
    pairs = stats.contingency.crosstab(tokens[:-1], tokens[1:]).count
    assert stats.chi2_contingency(pairs).pvalue > SIGNIFICANCE


def test_a_seed_repeats_and_every_bit_of_it_counts(draw):
    first = draw("flat", 20, seed=5)
    assert draw("flat", 21, seed=5)[:20] == first
    for seed in 4, 5 + 2**32, 5 + 2**63:
        assert len(set(first) & set(draw("flat", 20, seed=seed))) < 3


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0},
        {"temperature": 1e-30},
        {"temperature": 1e-4},
        {"top_k": 1},
        {"min_p": 1},
        {"top_p": 1e-9},
    ],
    ids=str,
)
def test_extreme_settings_are_greedy(draw, settings):
    assert set(draw("flat", 10, **settings)) == {LOGITS["flat"][:TOKENS].argmax()}


def test_rows_with_no_token_are_never_drawn(draw):
    assert max(draw("flat", 300, temperature=1e30, logit_bias=f"{TOKENS}=1e38")) < TOKENS


def test_greedy_takes_the_lowest_of_tied_tokens(draw):
    assert draw("tied", 7, temperature=0, presence_penalty=100) == [1023, 1024, 3069, 0, 31, 2500, 32]


def greedy_reply(name, count, bias, prompt, presence_penalty=0, frequency_penalty=0, repetition_penalty=1):
    """MLC's order: the bias, then presence and frequency, then repetition, which alone counts the prompt."""
    logits, uses, tokens = LOGITS[name][:TOKENS].copy(), np.zeros(TOKENS), []
    logits[list(bias)] += list(bias.values())
    for _ in range(count):
        lowered = logits - presence_penalty * (uses > 0) - frequency_penalty * uses
        lowered = np.where(lowered < 0, lowered * repetition_penalty, lowered / repetition_penalty)
        tokens.append(
            int(np.where((uses > 0) | np.isin(np.arange(TOKENS), prompt), lowered, logits).argmax())
        )
        uses[tokens[-1]] += 1
    return tokens


@pytest.mark.parametrize(
    ("name", "penalties"),
    [
        ("peaked", {"presence_penalty": 1.83}),
        ("peaked", {"frequency_penalty": 0.371}),
        ("peaked", {"repetition_penalty": 1.31}),
        ("peaked", {"presence_penalty": -0.93, "frequency_penalty": 0.617}),
        ("negative", {"presence_penalty": 0.213, "frequency_penalty": 0.171, "repetition_penalty": 1.73}),
    ],
    ids=str,
)
def test_penalties_and_biases_are_exact(draw, name, penalties):
    bias = {1024: -np.inf, 0: -0.57, 2500: 1.13, 1: 7.77}
    text = ",".join(f"{token}={value}" for token, value in bias.items())
    expected = greedy_reply(name, 50, bias, [1, 3069, 1023, 1023], **penalties)
    assert len(set(expected)) > 2
    assert draw(name, 50, temperature=0, logit_bias=text, tokens="1,3069,1023,1023", **penalties) == expected


def test_a_checkpoints_penalty_and_suppressed_tokens(ingot, workbench, compile_pack):
    import torch
    from transformers import AutoModelForCausalLM

    prompt = list(range(3, 200))

    def generate(**changes):
        workbench.edit("generation_config.json", do_sample=False, **changes)
        model = AutoModelForCausalLM.from_pretrained(workbench.model, dtype=torch.float32)
        return model.generate(torch.tensor([prompt]), max_new_tokens=6)[0, len(prompt) :].tolist()

    plain, penalized = generate(), generate(repetition_penalty=1.3)
    suppressed = generate(suppress_tokens=penalized[:1])
    expected = generate(bad_words_ids=[suppressed[:1]])
    assert plain != penalized != suppressed != expected
    pack = compile_pack(workbench.model, "--target", "lavapipe", quantization="q0f16")
    assert (
        ingot.json("run", pack, "--tokens", ",".join(map(str, prompt)), "-n", 6, "--json")["tokens"]
        == expected
    )


def test_filters_see_the_bans(ingot, draw, pack_of):
    def all_but(*kept):
        return ",".join(f"{token}=-inf" for token in range(TOKENS) if token not in kept)

    assert set(draw("flat", 60, temperature=5, top_k=3, top_p=0.99, logit_bias=all_but(5, 6))) == {5, 6}
    assert set(draw("peaked", 60, top_k=2, logit_bias="3069=-inf")) == {0, 1024}
    assert "every token is banned" in ingot.fails(
        "run", pack_of("flat"), *flags_of({"logit_bias": all_but()}), status=2
    )


@pytest.mark.parametrize(("value", "temperature"), [(np.nan, 0), (np.inf, 1), (-np.inf, 0)])
def test_one_logit_that_is_not_finite_is_an_error(ingot, pack_of, tmp_path, value, temperature):
    sections = read_pack(pack_of("peaked"))
    (weights,) = [section for section in sections if section.tag == b"WGHT"]
    leader = np.array([11.25, 0, 0, 0], np.float16).tobytes()
    assert weights.data.count(leader) == 1
    weights.data = weights.data.replace(leader, np.array([value, 0, 0, 0], np.float16).tobytes())
    pack = write_pack(tmp_path / "broken.ingot", sections)
    assert "not finite" in ingot.fails("run", pack, *flags_of({"temperature": temperature}))
