"""`ingotc calibrate`: importance against transformers, and the ranking against measured KL divergence."""

import numpy as np
import pytest
import yaml
from safetensors.numpy import load_file

from checkpoints import EMBEDDING, custom_checkpoint
from random_checkpoint import write_checkpoint


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text("".join(map(chr, np.random.default_rng(0).integers(32, 127, 700))))
    return path


@pytest.mark.heavy
def test_importance_is_each_columns_mean_square(ingotc, reference, text, tmp_path):
    from tokenizers import Tokenizer

    model = write_checkpoint(tmp_path / "model")  # its own, since the oracle gets hooks
    ingotc("calibrate", model, "--text", text, "-o", tmp_path / "out.safetensors")
    found = load_file(tmp_path / "out.safetensors")

    ids = Tokenizer.from_file(str(model / "tokenizer.json")).encode(text.read_text()).ids
    sums, capped = {}, []

    def record(name, values):
        squares = values[0].double().square().numpy()
        energies = squares.sum(axis=1)
        capped.append(energies[0] > energies[1:].max())
        squares[0] *= min(1, energies[1:].max() / energies[0])
        sums[name] = sums.get(name, 0) + squares.sum(axis=0)

    oracle = reference(model)
    for name, module in oracle.model.named_modules():
        if type(module).__name__ == "Linear":
            module.register_forward_pre_hook(lambda _, inputs, name=name: record(f"{name}.weight", inputs[0]))
    for start in range(0, len(ids), 256):
        oracle.logits(ids[start : start + 256])
    assert any(capped) and found.keys() == sums.keys()
    for name, total in sums.items():
        np.testing.assert_allclose(found[name], total / len(ids), rtol=1e-3)


def test_threads_change_nothing(ingotc, random_model, text, tmp_path):
    def calibrate(threads, *more):
        flags = ("--text", text, "--max-tokens=100", "--bits=5", "--json", "--threads", threads, *more)
        printed = ingotc("calibrate", random_model(tied=True), *flags, "-o", tmp_path / "out").stdout
        return printed, (tmp_path / "out").read_bytes()

    assert calibrate(1) == calibrate(3, f"--set=importance={tmp_path / 'out'}")  # which it may replace
    assert EMBEDDING in load_file(tmp_path / "out")


@pytest.mark.heavy
def test_the_rules_spend_bits_where_they_count(ingotc, text, tmp_path):
    model, importance, recipe = (
        tmp_path / "model",
        tmp_path / "importance.safetensors",
        tmp_path / "recipe.yaml",
    )
    with custom_checkpoint(model, layers=4) as tensors:
        for name in tensors:
            if name.endswith(("o_proj.weight", "down_proj.weight")) and ".2." not in name:
                tensors[name] *= 0.05  # only layer 2 matters
    command = ("calibrate", model, "--text", text, "-o", importance, "--bits=5")
    found = ingotc.json(*command, "--json")

    def bits_of(group):
        padded = -(-tensors[group["tensors"][0]].shape[1] // 64) * 64
        return int(group["format"][-1]) + (0.25 + 16 / padded if "nl" in group["format"] else 0.5)

    bits = np.average([*map(bits_of, found["ranking"])], weights=[g["weights"] for g in found["ranking"]])
    assert 4.97 < bits <= 5 and found["bits"] == pytest.approx(bits, rel=1e-5)
    assert ".layers.2." in found["ranking"][0]["tensors"][0]

    printed = ingotc(*command).stdout
    assert len(yaml.safe_load(printed)["quantization_rules"]) == len(found["quantization_rules"])
    recipe.write_text(f"weights: model\nimportance: {importance.name}\n{printed}")

    def kl(*flags):
        return ingotc.json("verify", recipe, "--simulate", "--text", text, "--json", *flags)["text"]["kl"]

    ranked = kl()
    assert ranked == pytest.approx(found["predicted_kl"], rel=0.25)
    assert ranked < 0.5 * kl("--set=quantization_rules=[{layers: [0, 3], format: q5}]")


def test_bad_input_is_named(ingotc, random_model, text, tmp_path):
    command = ("calibrate", random_model(), "-o", tmp_path / "out")
    (tmp_path / "empty").touch()
    assert "at least 2 tokens" in ingotc.fails(*command, "--text", tmp_path / "empty")
    assert "no tokenizer" in ingotc.fails(*command, "--text", text, "--set=tokenizer=none")
    assert "would overwrite" in ingotc.fails(*command, "--text", text, "-o", text)
    assert "from 3.5 to 8.5" in ingotc.fails(*command, "--text", text, "--bits=3", status=2)
    assert not (tmp_path / "out").exists()
