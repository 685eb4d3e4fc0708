"""The recipe's `effort`: what calibration gains, what it leaves alone, and what the compiler reports."""

import json
import os
import re
from pathlib import Path
from resource import RLIMIT_FSIZE, setrlimit

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

import conversions
from checkpoints import custom_checkpoint, dequantized_checkpoint
from programs import ROOT, Program
from random_family import TINY as FAMILIES
from verifying import BRIEF, FLAGS, TINY, failed, report, verify

DEFAULT = "--set=effort=null"  # which the tests' ingotc would otherwise make `fast`
SHORT = "--set=context_window_size=32"


def rounding_of(pack):
    return json.loads(Path(f"{pack}.json").read_text())["rounding"]


def held_out_text():
    source = (ROOT / "compiler/gates/defaults.c").read_text().partition("DEFAULT_TEXT[]")[2]
    return "".join(map(json.loads, re.findall(r'^ *(".*");?$', source, re.MULTILINE)))


def test_the_passages_leave_out_the_held_out_text():
    passages, text = (ROOT / "compiler/calibration/passages.txt").read_text(), held_out_text()
    assert len(text) > 2000 and not any(text[i : i + 32] in passages for i in range(len(text) - 32))


@pytest.mark.heavy
def test_the_default_gains_and_reports_what_transformers_finds(workbench, ingotc, random_model, reference):
    import torch
    from tokenizers import Tokenizer

    workbench.use(random_model(dtype="f32"))
    ids = Tokenizer.from_file(str(workbench.model / "tokenizer.json")).encode(held_out_text()).ids
    count = -(-len(ids) // 256)
    windows = [ids[start * 256 :][:256] for start in (0, count // 2)]

    def predictions(model):
        return torch.tensor(np.concatenate([*map(reference(model).logits, windows)])).log_softmax(-1)

    def loss(name, *flags):
        found = predictions(dequantized_checkpoint(ingotc, workbench.model, workbench.folder / name, *flags))
        kl = (expected.exp() * (expected - found)).sum(-1).mean()
        return float(kl), float((expected.argmax(-1) == found.argmax(-1)).float().mean())

    expected = predictions(workbench.model)
    workbench.compile(None, DEFAULT)
    stated, (kl, agreement) = rounding_of(workbench.output), loss("default", DEFAULT)
    assert stated["effort"] == "normal" and stated["tokens"] == 512
    assert stated["kl"] == pytest.approx(kl, rel=0.01)
    assert stated["top_token_agreement"] == pytest.approx(agreement, abs=0.003)
    assert f"{stated['bits_per_weight']:.2f} bits a weight" in workbench.notes
    assert f"KL divergence {stated['kl']:.4f}" in workbench.notes

    # The manifest's formats make a pack of the same size, which without feedback loses more.
    size = workbench.output.stat().st_size
    rules = [f"--set={key}={json.dumps(stated[key])}" for key in ("quantization", "quantization_rules")]
    assert len(workbench.compile(None, *rules)) == size
    assert kl < 0.85 * loss("fast", *rules)[0]
    assert loss("thorough", "--effort=thorough", *rules)[0] < kl


def test_the_bits_go_where_they_count(workbench):
    with custom_checkpoint(workbench.folder / "uneven", layers=8, hidden=64, intermediate=128) as tensors:
        for name in tensors:
            if name.endswith(("o_proj.weight", "down_proj.weight")) and ".1." not in name:
                tensors[name] *= 0.02  # only layer 1 matters
    fixed = "--set=quantization_rules=[{tensors: '*.down_proj', layers: 2, format: q4f16_1}]"
    workbench.compile(workbench.folder / "uneven", SHORT, "--set=bits_per_weight=3.9", fixed)
    stated = rounding_of(workbench.output)
    assert stated["quantization"] == "nl3"
    raised = {(*rule["tensors"], rule["format"]): rule.get("layers") for rule in stated["quantization_rules"]}
    assert raised.pop(("*.mlp.down_proj.weight", "q4f16_1")) == [2]
    assert {str(layers) for layers in raised.values()} == {"[1]", "None"}
    joined = [{kind for name, kind in raised if f"{part}_proj" in name} for part in "qkv"]
    assert joined[0] == joined[1] == joined[2]
    assert len({name for name, _ in raised}) == len(raised)  # each has one format besides the commonest


@pytest.mark.parametrize(("name", "is_quantized", "fuse"), [("gate", False, "false"), ("up", True, "true")])
def test_a_rule_for_a_gate_or_its_up_serves_for_both(workbench, random_model, name, is_quantized, fuse):
    source = random_model(**TINY, dtype="f32")
    if is_quantized:
        conversions.write_mlc(source, source := workbench.folder / "mlc", "q4f16_1")
    flags = SHORT, "--set=bits_per_weight=6.5", f"--set=fuse={fuse}", f"--cache={workbench.folder / 'cache'}"
    for wanted in "iq4", "nl3", "q3":
        rule = f"--set=quantization_rules=[{{tensors: '*.{name}_proj', format: {wanted}}}]"
        workbench.compile(source, DEFAULT, "--quantization=auto", rule, *flags)
        stated = rounding_of(workbench.output)
        ruled = {
            tensor: each["format"] for each in stated["quantization_rules"] for tensor in each["tensors"]
        }
        for part in "gate", "up":
            assert ruled.get(f"*.mlp.{part}_proj.weight", stated["quantization"]) == wanted


def test_named_formats_and_quantized_sources_keep_their_values(workbench, random_model):
    def same(source, *flags, effort):
        fast, other = workbench.weights(source, *flags), workbench.weights(source, *flags, effort, SHORT)
        return all(np.array_equal(fast[name], other[name]) for name in fast)

    workbench.use(random_model(**TINY, dtype="f32"))
    conversions.write_mlc(workbench.model, workbench.folder / "mlc", "q4f16_1")
    assert same(None, "--quantization=q4", effort=DEFAULT)
    assert same(None, "--quantization=q4f16_1", effort="--effort=thorough")
    assert same(workbench.folder / "mlc", effort=DEFAULT)
    assert same(workbench.folder / "mlc", "--quantization=q5", effort="--effort=thorough")
    assert not same(None, "--quantization=q3", effort=DEFAULT)


def test_threads_compilers_and_the_cache_change_no_byte(workbench, random_model):
    workbench.use(random_model(layers=1, tied=True))
    cache = workbench.folder / "cache"

    def build(*flags):
        pack = workbench.compile(None, DEFAULT, SHORT, *flags)
        return pack, rounding_of(workbench.output)

    expected = build("--threads=1", f"--cache={cache}")
    assert build(f"--cache={cache}") == expected and "measuring sensitivity" not in workbench.notes
    (kept,) = cache.iterdir()
    kept.write_bytes(b"\1\2" + kept.read_bytes()[2:])
    assert build("--threads=3", f"--cache={cache}") == expected and "measuring sensitivity" in workbench.notes
    if other := os.environ.get("INGOT_OTHER_BUILD"):
        workbench.ingotc = Program("ingotc", build=Path(other).resolve())
        assert build() == expected
    workbench.edit(rms_norm_eps=0.01)
    assert build(f"--cache={cache}") != expected and len(list(cache.iterdir())) == 2


def test_a_cache_without_room_costs_only_a_note(ingotc, random_model, tmp_path):
    flags = ("verify", random_model(**TINY), "--simulate", DEFAULT, SHORT, BRIEF, f"--cache={tmp_path}")
    expected = ingotc(*flags, status=None).stdout
    (kept,) = tmp_path.iterdir()
    limit = kept.stat().st_size - 1
    kept.unlink()
    result = ingotc(*flags, status=None, preexec_fn=lambda: setrlimit(RLIMIT_FSIZE, (limit, limit)))
    assert "simulated on the CPU" in expected and result.stdout == expected
    assert "the calibration is not kept" in result.stderr and not any(tmp_path.iterdir())


def test_a_long_system_prompt_leaves_room_for_the_conversations(workbench, random_model):
    def rounded(end_of_turn):
        turns = "{% for message in messages %}{{ message.content }}" + end_of_turn + "{% endfor %}"
        template = workbench.write("Answer with care. " * 100 + turns, "chat.jinja")
        flags = ("--quantization=q4", "--effort=normal", f"--set=chat_template={template}")
        return workbench.weights(random_model(**TINY), *flags)["lm_head.weight"]

    assert not np.array_equal(rounded(" Over."), rounded(" Out."))


@pytest.mark.heavy
@pytest.mark.parametrize("name", FAMILIES)
def test_each_kind_of_model_gains(workbench, ingotc, family, name):
    def kl(*flags):
        flags = (
            "--quantization=q4",
            "--set=context_window_size=64",
            "--set=verify.prompts=[{raw: Hi, max_tokens: 1}]",
            *flags,
        )
        return ingotc.json("verify", family(name), "--simulate", "--json", *flags, status=None)["text"]["kl"]

    assert kl("--effort=normal") < 0.95 * kl()
    workbench.compile(family(name), DEFAULT, SHORT)
    assert rounding_of(workbench.output)["kl"] < 0.3 * kl()


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("name", "figure", "bits"), [("bert", "cosine", 5), ("bert-reranker", "score_error", 6)]
)
def test_encoders_are_calibrated(workbench, ingotc, name, figure, bits):
    """A score is one number, whose error varies fivefold by luck among formats of about the same size."""
    import random_embedder

    model = random_embedder.write_embedder(workbench.folder / name, random_embedder.TINY[name])

    def loss(*flags):
        formats = workbench.metadata(model, *flags)["quantization"]
        return formats, abs((figure == "cosine") - rounding_of(workbench.output)[figure])

    formats, least = loss(DEFAULT)
    assert (
        formats == "q8"
        and least
        < loss(f"--set=bits_per_weight={bits}")[1]
        < loss("--effort=normal", "--quantization=q4f16_1")[1]
    )

    # The name of this tensor is also the end of another's.
    own = "--set=quantization_rules=[{tensors: '*[0-9].output.dense', format: q4}]"
    workbench.compile(model, DEFAULT, own)
    stated = rounding_of(workbench.output)
    workbench.compile(model, f"--set=quantization_rules={json.dumps(stated['quantization_rules'])}")
    assert rounding_of(workbench.output)["bits_per_weight"] == stated["bits_per_weight"]

    text = workbench.write(held_out_text(), "text")
    rules = ingotc(
        "calibrate", model, "--text", text, "-o", workbench.folder / "importance", "--bits=5"
    ).stdout
    assert yaml.safe_load(rules)["quantization_rules"]


@pytest.mark.heavy
def test_verify_repeats_the_calibration(ingotc, random_model, tmp_path):
    model, pack = random_model(**TINY, dtype="f32"), tmp_path / "model.ingot"
    flags = (*FLAGS, "--quantization=q4", "--effort=normal")
    with custom_checkpoint(tmp_path / "weakened", **TINY) as tensors:
        tensors["model.layers.0.self_attn.o_proj.weight"] *= 0.85
    ingotc("compile", tmp_path / "weakened", "-o", pack, *flags)
    assert "simulation" in failed(report(pack, "--weights", model, BRIEF, status=1))
    ingotc("compile", model, "-o", pack, *flags)
    saved = tmp_path / "reference"
    assert not report(pack, "--weights", model, BRIEF, "--save-reference", saved)["skipped"]
    again = verify(pack, "--weights", model, BRIEF, "--reference", saved, "--json")
    assert not json.loads(again.stdout)["skipped"] and "measuring sensitivity" not in again.stderr

    manifest = Path(f"{pack}.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"compiler_build": "0" * 16}))
    assert report(pack, "--weights", model, BRIEF)["skipped"].keys() == {"simulation"}

    # Another template calibrates otherwise, so the saved simulation is not this pack's.
    template = tmp_path / "chat.jinja"
    template.write_text("{% for message in messages %}> {{ message.content }}{% endfor %}")
    ingotc("compile", model, "-o", pack, *flags, f"--set=chat_template={template}")
    assert "simulation" in report(pack, BRIEF, "--reference", saved, status=None)["skipped"]


def test_an_importance_file_steers_the_feedback(workbench, ingotc):
    text, importance = workbench.write("0123456789" * 9, "text"), workbench.folder / "importance.safetensors"
    ingotc("calibrate", workbench.model, "--text", text, "-o", importance)
    flags, name = ("--quantization=q4", "--effort=normal", SHORT), "model.layers.0.mlp.down_proj.weight"
    exact, weights = workbench.weights(None, "--quantization=q0f16")[name], load_file(importance)[name]

    def cost(*more):
        return (np.square(workbench.weights(None, *flags, *more)[name] - exact) * weights).sum()

    assert cost(f"--set=importance={importance}") < cost()


def test_dequantize_needs_no_tokenizer(workbench):
    expected = workbench.weights(None, "--quantization=q4")
    (workbench.model / "tokenizer.json").unlink()
    found = workbench.weights(None, DEFAULT)
    assert "without calibration" in workbench.notes
    assert all(np.array_equal(found[name], expected[name]) for name in expected)


def test_bad_input_is_named(workbench):
    bits = "--set=bits_per_weight=5"
    assert "must be fast, normal or thorough" in workbench.refusal(None, "--effort=most")
    assert "3.5 to 8.5" in workbench.refusal(None, "--set=bits_per_weight=2")
    assert "needs the quantization auto" in workbench.refusal(None, bits, "--quantization=q4")
    assert "which the effort fast leaves out" in workbench.refusal(None, bits, "--effort=fast")
    assert "cannot read text" in workbench.refusal(None, bits, "--set=tokenizer=none")
    assert workbench.metadata(None, DEFAULT, "--set=tokenizer=none")["quantization"] == "q4"
    assert "without calibration" in workbench.notes

    message = workbench.refusal(None, DEFAULT, "--target=portable", "--set=context_window_size=1000000")
    assert "binds at most" in message and "measuring sensitivity" not in message
    simulate = ("verify", workbench.model, "--simulate", DEFAULT)
    for flag in ("--text", "--save-reference"):
        message = workbench.ingotc(*simulate, flag, workbench.folder / "absent/file", status=1).stderr
        assert "absent/file" in message and "measuring sensitivity" not in message
    with_pack = ("verify", workbench.output, "--weights", workbench.model, "--effort=fast")
    assert "cannot change a pack" in workbench.ingotc(*with_pack, status=2).stderr

    with custom_checkpoint(workbench.folder / "spoilt") as tensors:
        tensors["model.layers.1.mlp.up_proj.weight"][3, 3] = np.nan
    assert "layers.1.mlp.up_proj.weight has a value" in workbench.refusal(
        workbench.folder / "spoilt", DEFAULT
    )
    workbench.ingotc = workbench.ingotc.with_env(TMPDIR=workbench.folder / "absent")
    assert "TMPDIR can name another folder" in workbench.refusal(None, DEFAULT, SHORT)
