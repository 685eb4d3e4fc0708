"""`ingotc verify`: its figures against transformers, and each gate failing on the damage that it is for."""

import numpy as np
import pytest

from checkpoints import HEAD, custom_checkpoint
from programs import ROOT
from verifying import FLAGS, SHORT, TINY, failed, report, verify, with_config

pytestmark = pytest.mark.heavy

TEXT = "Seven tall ships sailed north."


@pytest.fixture(scope="module")
def model(random_model):
    return random_model(**TINY)


def test_a_healthy_pack_passes_and_its_simulation_agrees(model, tiny_pack):
    on_device = report(tiny_pack, "--weights", model, SHORT)
    simulated = report(model, "--simulate", SHORT, *FLAGS)
    assert on_device["passed"] and simulated["passed"] and simulated["simulated"]
    assert on_device["variant"] == "lavapipe" and on_device["quantization"] == "q4"
    assert not on_device["skipped"]
    assert on_device["text"] == pytest.approx(simulated["text"], rel=0.03)


def test_the_figures_are_those_of_transformers(ingot, model, tiny_pack, reference, tmp_path):
    (tmp_path / "text").write_text(TEXT)
    found = report(model, "--simulate", "--quantization=q4f16_1", "--text", tmp_path / "text", status=None)
    exact, rounded = reference(model), reference(model, "q4f16_1")

    def probabilities(oracle, ids):
        powers = np.exp(oracle.logits(ids)[:-1, :-3].astype(np.float64))  # the spare rows have no token
        return powers / powers.sum(axis=1, keepdims=True)

    ids = ingot.json("tokenize", tiny_pack, input=TEXT)
    p, q = probabilities(exact, ids), probabilities(rounded, ids)
    expected = {
        "positions": len(p),
        "kl": (p * np.log(p / q)).sum(axis=1).mean(),
        "top1": (p.argmax(axis=1) == q.argmax(axis=1)).mean(),
        "perplexity": np.exp(-np.log(q[range(len(q)), ids[1:]]).mean()),
        "reference_perplexity": np.exp(-np.log(p[range(len(p)), ids[1:]]).mean()),
    }
    assert found["text"] == pytest.approx(expected, rel=2e-3)

    assert len(found["prompts"]) == 7
    for prompt in found["prompts"]:
        reply, start = prompt["reference_tokens"], len(prompt["prompt_tokens"]) - 1
        p, q = (probabilities(oracle, prompt["prompt_tokens"] + reply)[start:] for oracle in (exact, rounded))
        assert p.argmax(axis=1).tolist() == reply
        clear = np.diff(np.sort(p)[:, -2:])[:, 0] >= 0.1
        differs = q.argmax(axis=1) != reply
        assert (prompt["clear_steps"], prompt["flips"]) == (clear.sum(), (clear & differs).sum())
        assert (prompt["first_difference"] or {}).get("step") == (
            differs.argmax() + 1 if differs.any() else None
        )


def test_one_spoiled_tensor_fails(compile_pack, model, tmp_path):
    with custom_checkpoint(tmp_path, **TINY) as tensors:
        tensors["model.layers.0.mlp.down_proj.weight"] *= -1
    pack = compile_pack(tmp_path, *FLAGS)
    assert failed(report(pack, "--weights", model, SHORT, status=1)) >= {"teacher_forced", "kl", "top1"}
    assert "\nPASS: q4" in verify(pack, "--weights", tmp_path, SHORT).stdout


def test_dead_rows_above_65535_fail(compile_pack, tmp_path):
    shape = {"layers": 1, "vocab": 65536 + 200, "hidden": 64, "heads": 2, "kv_heads": 1, "head_dim": 32}
    for name, factor in ("healthy", 1), ("dead", 0):
        with custom_checkpoint(tmp_path / name, **shape) as tensors:
            tensors[HEAD][65536:] *= factor
    healthy, dead = (compile_pack(tmp_path / name, *FLAGS, tokenizer="none") for name in ("healthy", "dead"))
    short = "--set=verify={text_tokens: 32, prompts: [{tokens: [65600, 7], max_tokens: 8}], max_flip_rate: 1}"
    assert report(healthy, "--weights", tmp_path / "healthy", short)["passed"]
    found = report(dead, "--weights", tmp_path / "healthy", short, status=1)
    assert failed(found) == {"vocabulary", "simulation"}  # too few rows for KL to notice
    assert int(found["gates"]["vocabulary"]["detail"].split()[4]) >= 65536


def test_a_wrong_stop_token_fails(compile_pack, model, tmp_path):
    asked = "--set=verify={text_tokens: 48, prompts: [{tokens: [5, 6, 7], max_tokens: 6}]}"
    flags = (*FLAGS, "--set=tokenizer=none", asked)
    plain = compile_pack(model, *flags)
    [prompt] = report(plain, "--weights", model)["prompts"]
    first = prompt["reference_tokens"][0]
    assert prompt["tokens"][0] == first
    stopping = with_config(model, tmp_path / "stopping", eos_token_id=first)

    [prompt] = report(compile_pack(stopping, *flags), "--weights", stopping)["prompts"]
    assert prompt["stopped"] and prompt["tokens"] == prompt["reference_tokens"] == [first]

    def fault(pack, source, *more):
        found = report(pack, "--weights", source, *more, status=1)
        assert failed(found) == {"stop"}
        return found["gates"]["stop"]["detail"]

    assert f"the source stops at token {first}" in fault(plain, stopping)
    early = compile_pack(model, *flags, eos_token_id=first)
    assert "where the source goes on" in fault(early, model)
    assert report(early, "--weights", model, f"--set=verify.stop_token_ids=[{first}, 327]")["passed"]
    assert "ordinary text" in fault(compile_pack(model, *FLAGS, asked, eos_token_id=100), model)
    endless = "--set=verify.prompts=[{tokens: [5, 6, 7], max_tokens: 6, must_stop: true}]"
    assert "no stop within 6 tokens" in fault(plain, model, endless)
    for flag in "--set=eos_token_id=100", endless:
        assert failed(report(model, "--simulate", asked, flag, status=1)) == {"stop"}


def test_the_pack_carries_its_settings(ingotc, model, tmp_path):
    (tmp_path / "text.txt").write_text(TEXT)
    recipe, pack = tmp_path / "recipe.yaml", tmp_path / "model.ingot"
    settings = (
        "{max_kl: 0.00001, text: text.txt, prompts: [{raw: Hi, max_tokens: 3}, {chat: Yo, max_tokens: 2}]}"
    )
    recipe.write_text(f"weights: {model}\nverify: {settings}\n")
    ingotc("compile", recipe, "-o", pack, *FLAGS)
    ingotc("compile", recipe, "-o", pack, *FLAGS, "--check")
    (tmp_path / "text.txt").write_text("Another text.")
    ingotc("compile", recipe, "-o", pack, *FLAGS, "--check", status=1)
    (tmp_path / "text.txt").unlink()

    found = report(pack, "--weights", model, status=1)
    assert "kl" in failed(found) and found["text"]["positions"] < len(TEXT)
    assert [(p["prompt"], len(p["reference_tokens"])) for p in found["prompts"]] == [("Hi", 3), ("Yo", 2)]
    assert "kl" not in failed(report(pack, "--weights", model, "--set=verify.max_kl=1", status=None))
    recipe.write_text(f"weights: {model}\nverify: {{max_kl: 2}}\n")
    assert report(pack, "--recipe", recipe, status=None)["gates"]["kl"]["limit"] == 2


def test_a_saved_reference_is_tied_to_its_inputs(random_model, model, tiny_pack, tmp_path):
    saved = tmp_path / "reference"
    fresh = report(tiny_pack, "--weights", model, SHORT, "--save-reference", saved)
    assert report(tiny_pack, SHORT, "--reference", saved) == fresh

    def simulate(source, *flags, status=1):
        return verify(source, "--simulate", *FLAGS, SHORT, "--reference", saved, *flags, status=status).stderr

    simulate(model, "--quantization=q8", status=0)
    assert "another model" in simulate(random_model(**TINY, seed=1))
    assert "another model" in simulate(random_model(**TINY, rope_base=500.0))
    assert "other prompts or text" in simulate(model, "--set=verify.text_tokens=48")
    assert "other stop tokens" in simulate(model, "--set=verify.stop_token_ids=5")
    whole = saved.read_bytes()
    for damaged, message in (
        (whole[:99], "damaged"),
        (whole[:-80000], "damaged"),
        (whole[:-80000] + bytes(80000), "damaged"),
        (b"junk", "not a reference"),
        (b"INGOTREF\3" + whole[9:], "version 3"),
    ):
        saved.write_bytes(damaged)
        assert message in simulate(model)
    refusal = verify(tiny_pack, "--weights", model, "--save-reference", tiny_pack, status=1)
    assert "would overwrite" in refusal.stderr


def test_a_long_text_is_saved_and_read_in_batches(model, tmp_path):
    flags = model, "--simulate", *FLAGS, "--set=verify.text_tokens=480"
    fresh = report(*flags)
    assert fresh["text"]["positions"] == 470
    for flag in "--save-reference", "--reference":
        assert report(*flags, flag, tmp_path / "reference") == fresh


def test_a_released_reference_gives_the_figures_that_it_gave(random_model, model, tiny_pack):
    asked = (
        "--set=verify={text_tokens: 24, prompts: [{chat: Hi, max_tokens: 4}, {raw: 'Yes', max_tokens: 4}]}"
    )
    saved = asked, "--reference", ROOT / "tests/released/version-1.reference"
    found = report(model, "--simulate", *FLAGS, "--quantization=q4f16_1", *saved)
    figures = found["text"]["kl"], found["text"]["perplexity"], found["gates"]["vocabulary"]["value"]
    assert figures == pytest.approx((0.0958929, 1547.85, 0.2176), rel=1e-4)
    assert not report(tiny_pack, "--weights", model, *saved)["skipped"]
    assert report(tiny_pack, *saved)["skipped"].keys() == {
        "tokenizer",
        "template",
        "simulation",
        "long_context",
    }
    assert (
        "another model"
        in verify(tiny_pack, "--weights", random_model(**TINY, seed=1), *saved, status=1).stderr
    )


def test_finer_formats_have_tighter_defaults_and_a_template_is_optional(model):
    found = [
        report(model, "--simulate", SHORT, "--quantization", name, "--set=chat_template=none")
        for name in ("q8", "q6", "q4")
    ]
    assert len(found[0]["prompts"]) == 3
    for key in "value", "limit":
        assert found[0]["gates"]["kl"][key] < found[1]["gates"]["kl"][key] < found[2]["gates"]["kl"][key]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("verify.max_k=1", "max_kl"),
        ("verify.min_top1=2", "min_top1"),
        ("verify.prompts=[]", "is empty"),
        ("verify.prompts=[{raw: a, chat: b}]", "exactly one of"),
        ("verify.prompts=[{tokens: [9999]}]", "not in the vocabulary"),
        ("verify.prompts=[{raw: a, max_tokens: 999}]", "do not fit the context"),
        ("verify.text=missing.txt", "missing.txt"),
    ],
)
def test_bad_settings_are_named(ingotc, model, setting, message):
    assert message in ingotc.fails("verify", model, "--simulate", "--set", setting)


def test_wrong_usage(ingotc, model, tiny_pack):
    assert "--weights" in ingotc.fails("verify", tiny_pack, status=2)
    assert "--simulate" in ingotc.fails("verify", model, status=2)
    assert "--simulate" in ingotc.fails(
        "verify", tiny_pack, "--weights", model, "--quantization=q8", status=2
    )
