"""Every variant's logits against transformers in fp32.

Lavapipe takes seconds to compile each pack's kernels, so shapes, formats and variants are spread over the
cases, not multiplied.
"""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest
import torch

from check_logits import BOUND, bound_of, generation_error, random_prompt, scoring_error
from checkpoints import EMBEDDING, custom_checkpoint, dequantized_checkpoint, residual_writers
from families import runner
from formats import OTHER_FORMATS, SOME_FORMATS, SUPERBLOCK_FORMATS, as_rules, by_matrix
from programs import ROOT
from reference import Reference, relative_l2
from variants import (
    STATE,
    SUBMIT,
    ingot_for,
    kernel_names,
    name_of,
    read_variants,
    steps_of,
    write_target,
    write_variant,
)

STEPS = 3  # rows checked after each prompt: the prefill's, then decoded ones
PREFILL, DECODE = 2, 4
MATRIX_SHAPE = 7  # a kind of requirement
SINK = 7  # the token that starts every prompt


def exhaustive(*values):
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def plant_huge_activations(tensors):
    """As in real models, one neuron fires in the thousands on the first token, and floods one channel."""
    channel, neuron = 5, 3
    for writer in residual_writers(tensors):
        writer[channel] = 0
    tensors[EMBEDDING][:, channel] = 0
    tensors[EMBEDDING][SINK, channel] = 3000
    for matrix in "gate_proj", "up_proj":
        tensors[f"model.layers.0.mlp.{matrix}.weight"][neuron] = 0
        tensors[f"model.layers.0.mlp.{matrix}.weight"][neuron, channel] = 7
    tensors["model.layers.0.post_attention_layernorm.weight"][channel] = 1
    tensors["model.layers.0.mlp.down_proj.weight"][channel, neuron] = (
        50  # takes the residual past f16's range
    )


@dataclass
class Case:
    variant: str
    quantization: str | dict  # one format, or a format for each pattern of tensors
    shape: dict
    chunk: int
    target: dict = field(default_factory=dict)
    session_context: int = 0
    huge_activations: bool = False


def shape(hidden, intermediate, heads, kv_heads, head_dim, context, **others):
    sizes = {"hidden": hidden, "intermediate": intermediate, "context": context}
    return sizes | {"heads": heads, "kv_heads": kv_heads, "head_dim": head_dim} | others


class Trial:
    """A case, compiled."""

    def __init__(self, case, folder, ingotc, compile_pack):
        self.ingot = ingot_for(case.variant)
        self.model = folder / "model"
        with custom_checkpoint(self.model, **case.shape) as tensors:
            if case.huge_activations:
                plant_huge_activations(tensors)
        target = write_target(folder, case.variant, **case.target)
        if isinstance(case.quantization, str):
            formats = f"--quantization={case.quantization}"
            self.reference = Reference(self.model, case.quantization)
        else:  # test_formats.py checks these weights
            formats = f"--set=quantization_rules={json.dumps(as_rules(case.quantization))}"
            self.reference = Reference(dequantized_checkpoint(ingotc, self.model, folder / "held", formats))
        self.pack = compile_pack(self.model, "--target", target, formats, prefill_chunk_size=case.chunk)
        self.variant = read_variants(self.pack)[case.variant]
        self.bound = bound_of(case.variant)
        self.context = case.session_context or case.shape["context"]

    def prompt(self, length):
        return [SINK, *random_prompt(length - 1, self.reference.model.config.vocab_size)]

    def error_after(self, length):
        run = runner(self.ingot, self.pack, "--context", self.context)
        return generation_error(run, self.reference, self.prompt(length), STEPS)

    def check(self):
        """Both sides of each prefill size and of each program's last position, and a full context."""
        programs, longest = self.variant.programs, self.context - STEPS + 1
        sizes = [program["rows"] for program in programs if program["role"] == PREFILL]
        limits = [program["position_limit"] for program in programs if program["position_limit"]]
        lengths = {1, *sizes, *(size + 1 for size in sizes), *(limit - 1 for limit in limits), longest}
        errors = {length: self.error_after(length) for length in lengths if length <= longest}
        errors["score"] = scoring_error(runner(self.ingot, self.pack), self.reference, self.prompt(19), 19)
        if any(limit > longest for limit in limits):
            self.decode_only_with("decode")
            errors["long decode"] = self.error_after(longest)
        assert max(errors.values()) <= self.bound, errors

    def decode_only_with(self, name):
        """Removes the other decode programs from the pack, so that none can stand in for this one."""
        self.variant.programs = [
            program
            for program in self.variant.programs
            if program["role"] != DECODE or name_of(self.variant, program) == name
        ]
        self.store_variant()

    def store_variant(self):
        self.pack = write_variant(self.pack, self.variant)


@pytest.fixture
def trial(tmp_path, ingotc, compile_pack):
    return lambda case: Trial(case, tmp_path, ingotc, compile_pack)


LLAMA3 = {"rope_base": 5e5, "rope_factor": 8.0, "rope_original_context": 64}

AWKWARD_CASES = {
    "lavapipe-group7": Case("lavapipe", "q4f16_1", shape(154, 201, 7, 1, 80, 171), 37, huge_activations=True),
    # A context this long splits attention.
    "lavapipe-split": Case("lavapipe", "q0f16", shape(70, 33, 2, 1, 10, 33000), 9, session_context=67),
    "subgroup16-group9": Case("subgroup16", "q0f16", shape(99, 131, 9, 1, 24, 150, **LLAMA3), 37),
    "subgroup16-one-layer": Case(
        "subgroup16", "q4f16_1", shape(70, 33, 2, 2, 96, 190, layers=1, tied=True), 7, session_context=141
    ),
    "coopmat8-group7": Case(
        "coopmat8", "q0f16", shape(154, 201, 7, 1, 40, 171), 75, session_context=163, huge_activations=True
    ),
    "coopmat8-tied": Case("coopmat8", "q4f16_1", shape(66, 97, 3, 1, 24, 50, tied=True), 13),
    "subgroup32-group3": Case("subgroup32", "q0f16", shape(78, 75, 6, 2, 10, 110), 35, huge_activations=True),
    "subgroup32-group1": Case("subgroup32", "q4f16_1", shape(57, 63, 3, 3, 80, 45, model_type="mistral"), 8),
}


SANITIZED_CASES = "lavapipe-group7", "subgroup16-one-layer"
EXHAUSTIVE_CASES = "coopmat8-group7", "coopmat8-tied", "subgroup32-group1", "subgroup16-group9"


def awkward(name):
    marks = [] if name in SANITIZED_CASES else [pytest.mark.heavy]
    return pytest.param(name, marks=[*marks, pytest.mark.exhaustive] if name in EXHAUSTIVE_CASES else marks)


@pytest.mark.parametrize("name", [awkward(name) for name in AWKWARD_CASES])
def test_awkward_shapes(trial, name):
    trial(AWKWARD_CASES[name]).check()


QWEN2, QWEN3 = (
    shape(70, 45, 3, 1, 24, 14, model_type="qwen2"),
    shape(70, 45, 2, 1, 40, 14, model_type="qwen3"),
)
TWO_SUPERBLOCKS = shape(270, 300, 2, 1, 24, 14, layers=1)


@pytest.mark.heavy
@pytest.mark.parametrize("variant", ["lavapipe", "portable", "coopmat8", exhaustive("emulated")])
@pytest.mark.parametrize(
    ("formats", "model"),
    [(SOME_FORMATS, QWEN2), (OTHER_FORMATS, QWEN3), (SUPERBLOCK_FORMATS, TWO_SUPERBLOCKS)],
    ids=["qwen2", "qwen3", "superblocks"],
)
def test_formats_and_architectures(trial, variant, formats, model):
    """These are the ways of multiplying. A prefill of 9 rows is a GEMM, and decoding a matvec."""
    assert trial(Case(variant, formats, model, 9)).error_after(9) <= BOUND


@pytest.mark.heavy
def test_int8_with_split_columns_and_parts_of_strips(trial):
    """The GEMMs' last steps reach past the columns, and attention takes a second block."""
    model = shape(462, 1070, 3, 1, 40, 80, layers=2)
    formats = by_matrix("q4", "iq4", "q8", "q6_k", "q5_offset", "q4_k", "q3", "q4")
    rounded = trial(Case("portable-int8", formats, model, 70, {"gemm_groups": 40}))
    assert kernel_names(rounded.variant, "prefill70").count("quantize") == 5
    assert rounded.error_after(70) <= rounded.bound / 4  # one layer compounds little


@pytest.mark.heavy
def test_int8_in_the_formats_of_auto(trial):
    formats = by_matrix("q6", "nl3", "nl3", "nl3", "nl5", "nl4", "nl5", "q6")
    rounded = trial(Case("subgroup8-int8", formats, shape(150, 201, 3, 1, 24, 40), 33))
    assert "quantize" in kernel_names(rounded.variant, "prefill33")
    assert rounded.error_after(33) <= rounded.bound / 2


@pytest.mark.heavy
def test_intels_matrices_of_8x16x16(trial):
    """Lavapipe lists only those of 8x8x8, but it splits larger ones."""
    target = {"base": "coopmat16-intel", "vendor_id": 0, "subgroup_size": 8, "binding_mib": 128}
    target |= {"matrix_n": 16, "matrix_k": 16, "flash_rows": 32}
    large = trial(Case("coopmat8", "q4f16_1", shape(90, 75, 3, 1, 40, 80, layers=1), 70, target))
    large.variant.requirements = [each for each in large.variant.requirements if each["kind"] != MATRIX_SHAPE]
    large.store_variant()
    assert large.error_after(70) <= BOUND


@pytest.mark.heavy
def test_subgroups_of_64(trial):
    """A prefill of 9 rows is a GEMM, and decoding a matvec."""
    assert (
        trial(Case("subgroup64", "q4f16_1", shape(46, 33, 2, 1, 10, 12, layers=1), 9)).error_after(9) <= BOUND
    )


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_the_real_chunk_and_context(trial):
    llama3 = LLAMA3 | {"rope_original_context": 1024}
    case = Case("portable", "q4f16_1", shape(46, 83, 2, 1, 10, 4096, **llama3), 1024, huge_activations=True)
    trial(case).check()


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_token_ids_beyond_16_bits(trial):
    model = shape(34, 40, 2, 1, 24, 40, layers=1, vocab=131101, tied=True)
    large = trial(Case("subgroup8", "q4f16_1", model, 5))
    assert sum(token > 65535 for token in large.prompt(19)) > 4
    large.check()


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_every_matrix_and_the_cache_span_buffers(trial):
    model = shape(390, 1401, 3, 3, 160, 300, vocab=1301)
    sharded = trial(
        Case("portable", "q0f16", model, 7, {"binding_mib": 1, "attention_groups": 8}, session_context=41)
    )
    names = kernel_names(sharded.variant, "decode")
    assert names.count("embed") > 1 and names.count("head") > 1
    assert all(names.count(name) > 2 for name in ("qkv", "gate_up", "down"))
    assert [buffer["kind"] for buffer in sharded.variant.buffers].count(STATE) == 2
    sharded.check()


@pytest.mark.heavy
def test_a_prefill_of_several_shards_and_submissions(trial):
    model = shape(522, 1451, 2, 1, 256, 60, layers=3, vocab=2901, tied=True)
    cut = trial(Case("subgroup8", "q0f16", model, 33, {"binding_mib": 3, "submit_gflop": 0}))
    assert kernel_names(cut.variant, "prefill33").count("gate_up") > 2
    for program in "prefill33", "score8", "decode":
        assert sum(bool(step["flags"] & SUBMIT) for step in steps_of(cut.variant, program)) > 4
    cut.check()


RESIDENT_CASES = {
    "q4f16_1": Case("emulated", "q4f16_1", shape(63, 71, 9, 1, 10, 75, layers=3), 35, huge_activations=True),
    "mixed": Case(
        "emulated",
        by_matrix("q8", *["q4_k"] * 3, "q5_offset", "q0f16", "q6_k", "iq4"),
        shape(75, 50, 3, 1, 24, 70, model_type="qwen2"),
        33,
        session_context=53,
    ),
}


@pytest.mark.heavy
@pytest.mark.parametrize("name", ["mixed", exhaustive("q4f16_1")])
def test_fragments_and_the_resident_kernel(trial, name):
    resident = trial(RESIDENT_CASES[name])
    assert "layers" in kernel_names(resident.variant, "decode_resident")
    resident.decode_only_with("decode_resident")
    resident.check()


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_the_chain_takes_over_when_the_resident_kernel_times_out(trial, tmp_path):
    case = RESIDENT_CASES["q4f16_1"]
    stuck = trial(Case(**vars(case) | {"chunk": 8, "target": {"resident_patience": 100}}))
    one_at_a_time = stuck.ingot.with_env(LP_NUM_THREADS=1)
    prompt = stuck.prompt(8)
    flags = "--tokens", ",".join(map(str, prompt)), "-n", 12, "--seed", 1, "--ignore-stop", "--json"
    result = one_at_a_time("run", stuck.pack, *flags, "--logits", tmp_path / "logits.npy")
    assert result.stderr.count("decode_resident timed out") == 1

    # Without --logits, more rounds are queued behind the one that fails.
    tokens = one_at_a_time.json("run", stuck.pack, *flags)["tokens"]
    expected = stuck.reference.logits(prompt + tokens[:-1], last=len(tokens))
    assert relative_l2(np.load(tmp_path / "logits.npy"), expected).max() <= BOUND


def wrong_rope_base(model, tokens):
    return Reference(model, rope_parameters={"rope_type": "default", "rope_theta": 11000.0}).logits(tokens)


def wrong_kv_heads(model, tokens):
    """Query head h reads KV head h % 2, not h // 3."""
    wrong = Reference(model)
    order = [0, 2, 4, 1, 3, 5]
    for layer in wrong.model.model.layers:
        queries, output = layer.self_attn.q_proj.weight, layer.self_attn.o_proj.weight
        queries.data = queries.unflatten(0, (6, -1))[order].flatten(0, 1)
        output.data = output.unflatten(1, (6, -1))[:, order].flatten(1, 2)
    return wrong.logits(tokens)


def masked(model, tokens, diagonal):
    visible = torch.ones(len(tokens), len(tokens), dtype=torch.bool).tril(diagonal)
    visible[0, 0] = True
    with torch.inference_mode():
        mask = torch.where(visible, 0.0, -torch.inf)
        output = Reference(model).model(torch.tensor([tokens]), attention_mask=mask[None, None])
    return output.logits[0].numpy()


@pytest.mark.heavy
def test_the_bound_catches_mistakes(ingot, random_model, compile_pack, tmp_path):
    model, tokens = random_model(), random_prompt(40, 256)
    pack = compile_pack(model, "--target", "portable", quantization="q0f16", prefill_chunk_size=8)
    ingot("score", pack, "--tokens", ",".join(map(str, tokens)), "--logits", tmp_path / "logits.npy")
    logits = np.load(tmp_path / "logits.npy")
    assert relative_l2(logits, masked(model, tokens, 0)).max() <= BOUND
    mistakes = {
        "RoPE's base": wrong_rope_base(model, tokens),
        "KV heads": wrong_kv_heads(model, tokens),
        "sees the next token": masked(model, tokens, 1),
        "misses its own token": masked(model, tokens, -1),
        "quantized": Reference(model, "q4f16_1").logits(tokens),
    }
    for mistake, wrong in mistakes.items():
        assert np.median(relative_l2(logits, wrong)) > BOUND, mistake


@pytest.fixture
def smollm2_pack(ingotc, smollm2, tmp_path):
    """These packs are too large to keep."""
    pack = tmp_path / "smollm2.ingot"

    def make(variant, quantization):
        target = write_target(tmp_path, variant, binding_mib=128)  # lavapipe's limit
        ingotc("compile", smollm2, "-o", pack, "--target", target, "--quantization", quantization)
        return pack

    yield make
    pack.unlink(missing_ok=True)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("variant", "quantization"),
    [
        ("lavapipe", "q0f16"),
        exhaustive("portable", "q0f16"),
        exhaustive("coopmat8", "q0f16"),
        exhaustive("subgroup8", "q4f16_1"),
    ],
)
def test_smollm2_answers(smollm2, smollm2_pack, reference, tmp_path, variant, quantization):
    flags = "-p", "What is the capital of France?", "--temperature", 0, "-n", 7, "--json"
    reply = ingot_for(variant).json(
        "run", smollm2_pack(variant, quantization), *flags, "--logits", tmp_path / "logits.npy"
    )
    tokens = reply["prompt_tokens"] + reply["tokens"][:-1]
    expected = reference(smollm2, quantization).logits(tokens, last=len(reply["tokens"]))
    assert relative_l2(np.load(tmp_path / "logits.npy"), expected).max() <= BOUND
    assert reply["text"] == "The capital of France is Paris."


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_int8_costs_smollm2_a_tenth_of_what_four_bits_do(smollm2, smollm2_pack, reference, tmp_path):
    ingot, pack = ingot_for("portable-int8"), smollm2_pack("portable-int8", "q4f16_1")
    text = (ROOT / "README.md").read_text()
    tokens, rows = ingot.json("tokenize", pack, input=text)[:32], []
    for length in range(12, 33, 4):
        prompt = ",".join(map(str, tokens[:length]))
        ingot("run", pack, "--tokens", prompt, "-n", 1, "--logits", tmp_path / "logits.npy")
        rows.append(np.load(tmp_path / "logits.npy")[0])
    exact, coarse = (reference(smollm2, name).logits(tokens)[11::4] for name in ("q0f16", "q4f16_1"))

    def divergence(truth, logits):
        truth, logits = (torch.tensor(np.array(each)).log_softmax(-1) for each in (truth, logits))
        return (truth.exp() * (truth - logits)).sum()

    assert divergence(coarse, rows) < divergence(exact, coarse) / 10


@pytest.mark.heavy
@pytest.mark.parametrize("variant", ["subgroup8", "subgroup16", "subgroup32", "emulated"])
@pytest.mark.exhaustive
def test_smollm2_scores(smollm2, smollm2_pack, reference, variant):
    ingot, pack = ingot_for(variant), smollm2_pack(variant, "q0f16")
    tokens = ingot.json("tokenize", pack, input="<|im_start|>user\nWhat is the capital of")
    assert scoring_error(runner(ingot, pack), reference(smollm2), tokens, len(tokens)) <= BOUND
