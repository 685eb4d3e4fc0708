"""Safetensors files, and the other things that people have in their place."""

import json
import struct
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

NORM = "model.norm.weight"


def split_file(path):
    data = path.read_bytes()
    size = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + size]), data[8 + size :]


def join_file(path, header, data):
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_every_dtype_widens_to_the_same_values(workbench, random_model):
    path = workbench.model / "model.safetensors"
    header, data = split_file(path)
    del header["__metadata__"]
    wide = (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    tensors = {
        name: wide[entry["data_offsets"][0] // 2 : entry["data_offsets"][1] // 2].reshape(entry["shape"])
        for name, entry in header.items()
    }
    from_bf16 = workbench.compile(None, "--quantization", "q0f16")
    save_file(tensors, path)
    assert workbench.compile(None, "--quantization", "q0f16") == from_bf16

    workbench.use(random_model(dtype="f16"))
    from_f16 = workbench.compile(None, "--quantization", "q0f16")
    save_file({name: tensor.astype(np.float32) for name, tensor in load_file(path).items()}, path)
    assert workbench.compile(None, "--quantization", "q0f16") == from_f16 != from_bf16


def test_every_way_to_name_the_weights(workbench, random_model):
    expected = workbench.compile()
    assert workbench.compile(workbench.model / "config.json") == expected
    renamed = (workbench.model / "model.safetensors").rename(workbench.model / "tuned.safetensors")
    assert workbench.compile(renamed) == workbench.compile() == expected
    workbench.use(random_model(shards=3))
    assert (
        workbench.compile(workbench.model / "model.safetensors.index.json") == workbench.compile() == expected
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtype": "F8_E4M3"}, "F8_E4M3 is not supported"),
        ({"dtype": "I32"}, "GPTQ"),
        ({"dtype": None}, "no dtype"),
        ({"shape": [97]}, "needs 194 bytes"),
        ({"shape": [-96]}, "shape is invalid"),
        ({"shape": [2**62, 2**62]}, "shape is invalid"),
        ({"data_offsets": [192, 0]}, "data_offsets are invalid"),
        ({"data_offsets": [2**62, 2**62 + 192]}, "past the end"),
        ({"data_offsets": [2, 194]}, "overlap"),
    ],
)
def test_a_bad_entry(workbench, change, message):
    path = workbench.model / "model.safetensors"
    header, data = split_file(path)
    header[NORM] |= change
    join_file(path, header, data)
    refusal = workbench.refusal()
    assert "model.safetensors" in refusal and NORM in refusal and message in refusal


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:100], "truncated"),
        (lambda data: data[:5], "not a safetensors file"),
        (lambda data: b"", "not a safetensors file"),
        (lambda data: b"\xff" * 8 + data[8:], "not a safetensors file"),
        (lambda data: data[:9] + b"}" + data[10:], "header is damaged"),
        (lambda data: b"<!DOCTYPE html>" + data, "not a safetensors file"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
        (lambda data: b"GGUF\3\0\0\0" + data, "GGUF"),
    ],
)
def test_a_bad_file(workbench, damage, message):
    path = workbench.model / "model.safetensors"
    path.write_bytes(damage(path.read_bytes()))
    assert message in workbench.refusal()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pytorch_model.bin", "save_pretrained"),
        ("consolidated.00.pth", "pickle"),
        ("model-Q4_0.gguf", "GGUF"),
        ("params_shard_0.bin", "tensor-cache.json"),
    ],
)
def test_other_formats_are_refused_by_name(workbench, name, message):
    (workbench.model / "model.safetensors").unlink()
    assert "has no weights" in workbench.refusal()
    zipfile.ZipFile(workbench.model / name, "w").close()
    for source in [workbench.model, workbench.model / name]:
        refusal = workbench.refusal(source)
        assert name in refusal and message in refusal


def test_a_quantization_method_is_refused_by_name(workbench):
    workbench.edit(
        quantization_config={"bnb_4bit_compute_dtype": "bfloat16" * 9, "quant_method": "bitsandbytes"}
    )
    assert 'quant_method is "bitsandbytes"' in workbench.refusal()


def test_a_bad_index(workbench, random_model):
    workbench.use(random_model(shards=2))
    index = "model.safetensors.index.json"
    first, second = sorted(workbench.model.glob("*.safetensors"))
    second.write_bytes(first.read_bytes())
    assert "is in both" in workbench.refusal()
    second.unlink()
    assert f"lists {second.name}" in workbench.refusal()
    for name in [f"../model/{first.name}", str(first), 7]:
        workbench.edit(index, weight_map={NORM: name})
        assert "inside the checkpoint's folder" in workbench.refusal()
    workbench.edit(index, weight_map={})
    assert "no weight_map" in workbench.refusal()


@pytest.mark.parametrize(
    ("change", "tensor"),
    [
        ({"num_hidden_layers": 3}, "model.layers.2."),
        ({"num_hidden_layers": 1}, "model.layers.1."),
        ({"intermediate_size": 128}, ".mlp."),
        ({"num_key_value_heads": 3}, "k_proj"),
    ],
)
def test_a_config_that_contradicts_the_tensors(workbench, change, tensor):
    workbench.edit(**change)
    assert tensor in workbench.refusal()
