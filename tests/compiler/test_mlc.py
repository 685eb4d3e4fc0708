"""MLC's shards, against an encoder and decoder in NumPy."""

import numpy as np
import pytest

from conversions import read_json, with_tensors, write_mlc

INDEX = "tensor-cache.json"
# No width is a whole number of groups, and a transposed head has several bands.
RAGGED = {"hidden": 72, "intermediate": 104, "heads": 3, "kv_heads": 1, "head_dim": 16, "dtype": "f32"}


@pytest.fixture
def shards(workbench, random_model):
    """The workbench holds q4f16_1 shards. These are the records of their index."""
    write_mlc(random_model(**RAGGED), workbench.folder / "mlc", "q4f16_1")
    workbench.use(workbench.folder / "mlc")
    return read_json(workbench.model / INDEX)["records"]


@pytest.mark.parametrize(
    ("quantization", "model_type", "tied"),
    [
        ("q4f16_1", "qwen2", True),
        ("q4f16_0", "llama", False),
        ("q4f32_1", "qwen3", False),
        ("q0f16", "llama", True),
        ("q0f32", "qwen2", False),
    ],
)
def test_a_pack_keeps_the_values(workbench, random_model, quantization, model_type, tied):
    folder = workbench.folder / "mlc"
    expected = write_mlc(random_model(model_type=model_type, tied=tied, **RAGGED), folder, quantization)
    ours = workbench.weights(folder)
    assert ours.keys() == expected.keys()
    for name, values in expected.items():  # bf16 has a few tiny numbers that f16 lacks
        assert np.abs(ours[name] - values).max() <= (2**-25 if "f32" in quantization else 0), name


def test_the_worked_example_of_a_word(workbench, shards):
    """Pins the order of the codes, which the encoder here could get wrong in the same way."""
    places = {entry["name"]: (shard, entry) for shard in shards for entry in shard["records"]}
    for name, data in [("q_weight", "0A79588D"), ("q_scale", "003C")]:
        shard, entry = places[f"lm_head.{name}"]
        del shard["md5sum"]
        with (workbench.model / shard["dataPath"]).open("r+b") as file:
            file.seek(entry["byteOffset"])
            file.write(bytes.fromhex(data))
    workbench.edit(INDEX, records=shards)
    assert list(workbench.weights()["lm_head.weight"][0, :8]) == [3, -7, 2, 0, 1, -2, 6, 1]
    assert "no md5sum for 2 of its shards" in workbench.notes


def test_another_format_is_made_from_the_values(workbench, random_model):
    model, folder = random_model(**RAGGED), workbench.folder / "mlc"
    values = with_tensors(model, write_mlc(model, folder, "q4f16_0"), workbench.folder / "values")
    assert workbench.compile(folder, "--quantization=q0f16") == workbench.compile(
        values, "--quantization=q0f16"
    )


@pytest.mark.heavy
def test_logits(random_model, tmp_path, logits_error, reference):
    model = random_model(dtype="f32", layers=1)
    values = with_tensors(model, write_mlc(model, tmp_path / "mlc", "q4f16_0"), tmp_path / "values")
    assert logits_error(tmp_path / "mlc", reference(values)) < 0.01


def test_every_way_to_name_the_shards(workbench, ingotc, shards):
    expected = workbench.compile()
    assert workbench.compile(workbench.model / INDEX) == expected
    (workbench.model / INDEX).rename(workbench.model / "ndarray-cache.json")
    assert workbench.compile(workbench.write("weights: model")) == expected
    assert (
        workbench.metadata(workbench.write("weights: model\ncontext_window_size: 99"))["context_window_size"]
        == 99
    )
    assert "one of its inputs" in ingotc.fails(
        "compile", workbench.model, "-o", workbench.model / shards[0]["dataPath"]
    )
    workbench.edit("mlc-chat-config.json", chat_template="../private.txt")
    assert "belongs in a recipe" in workbench.refusal(workbench.write("weights: model"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "is damaged: its md5 is"),
        (lambda data: data[:-1], "download it again"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_bad_shard(workbench, shards, damage, message):
    path = workbench.model / shards[-1]["dataPath"]
    path.write_bytes(damage(path.read_bytes()))
    refusal = workbench.refusal()
    assert path.name in refusal and message in refusal


@pytest.mark.parametrize(
    ("shard", "tensor", "message"),
    [
        ({"dataPath": "../mlc/params_shard_0.bin"}, {}, "inside the checkpoint's folder"),
        ({"dataPath": "absent.bin"}, {}, "lists absent.bin, which is not found"),
        ({"format": "zip"}, {}, "not raw-shard"),
        ({}, {"dtype": "float8_e4m3fn"}, "float8_e4m3fn"),
        ({}, {"shape": [2**40, 2**40]}, "its shape"),
        ({}, {"shape": []}, "its shape"),
        ({}, {"nbytes": 1}, "its nbytes must be"),
        ({}, {"byteOffset": 2**40}, "inside its shard"),
        ({}, {"name": "model.norm.weight"}, "twice"),
        ({}, {"name": "param_0"}, "convert the model again"),
    ],
)
def test_a_bad_index(workbench, shards, shard, tensor, message):
    shards[0] |= shard
    shards[0]["records"][0] |= tensor
    workbench.edit(INDEX, records=shards)
    assert message in workbench.refusal()


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("num_key_value_heads=3", "it has 80 outputs"),
        ("hidden_size=128", "128 columns"),
        ("vocab_size=400", "400"),
    ],
)
def test_a_config_that_contradicts_the_shards(workbench, shards, assignment, message):
    assert message in workbench.refusal(None, f"--set=model_config.{assignment}")


def test_other_quantizations_are_refused_by_name(workbench, shards):
    workbench.edit("mlc-chat-config.json", quantization="q3f16_1")
    assert "q3f16_1" in workbench.refusal()
    assert "MLC's q3f16_1 shards" in workbench.refusal(None, "--quantization=q8")


@pytest.mark.heavy
def test_a_published_index(workbench, test_data):
    """Every tensor of a real conversion finds its place. The shards are files of zeros."""
    workbench.use(test_data / "mlc/qwen2-0.5B-finetune-q4f16_1")
    records = read_json(workbench.model / INDEX)["records"]
    for shard in records:
        del shard["md5sum"]
        with (workbench.model / shard["dataPath"]).open("wb") as file:
            file.truncate(shard["nbytes"])
    workbench.edit(INDEX, records=records)
    workbench.edit("mlc-chat-config.json", remove=["active_vocab_size"])
    refusal = workbench.refusal(None, "--set=tokenizer=none", "--set=model_config.num_hidden_layers=23")
    assert "has a tensor model.layers.23." in refusal  # which is checked after all that the model needs
