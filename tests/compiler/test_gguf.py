"""GGUF files, as the gguf package and llama.cpp write them."""

import json
import struct

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer

from conversions import (
    GGUF_TYPES,
    WIDE,
    dequantize_gguf,
    llama_tool,
    quantize_gguf,
    read_json,
    read_tensors,
    with_tensors,
    write_gguf,
)
from packs import read_pack

F16 = "--quantization", "q0f16"


@pytest.fixture(scope="session")
def model(random_model):
    return random_model(dtype="f32")


@pytest.fixture(scope="session")
def quantized(random_model, tmp_path_factory):
    """{mix: (the file, a checkpoint of its values)}"""
    files, folder = {}, tmp_path_factory.mktemp("gguf")
    for mix, layers in [("Q4_K_M", 1), ("all", 2)]:
        model = random_model(layers=layers, **WIDE)
        path = quantize_gguf(write_gguf(model, folder / "f32.gguf"), folder / f"{mix}.gguf", mix)
        files[mix] = path, with_tensors(model, dequantize_gguf(path, model), folder / mix)
    return files


def types_in(path):
    return {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


@pytest.mark.parametrize(("model_type", "tied"), [("llama", False), ("qwen2", False), ("qwen3", True)])
def test_the_same_pack_as_from_safetensors(workbench, random_model, model_type, tied):
    model = random_model(dtype="f32", model_type=model_type, tied=tied, head_dim=32, rope_base=500.0)
    path = write_gguf(model, workbench.folder / "model.gguf")
    assert workbench.compile(path, *F16, "--set=tokenizer=none") == workbench.compile(
        model, *F16, "--set=tokenizer=none"
    )


@pytest.mark.parametrize(
    ("model_type", "fused"), [("llama", ["weight"]), ("qwen2", ["weight"]), ("qwen2", ["weight", "bias"])]
)
def test_fused_qkv(workbench, random_model, model_type, fused):
    model = random_model(dtype="f32", model_type=model_type, head_dim=32)
    apart = write_gguf(model, workbench.folder / "apart.gguf")
    joined = write_gguf(model, workbench.folder / "joined.gguf", fused=fused)
    assert workbench.compile(joined) == workbench.compile(apart)
    apart, joined = (quantize_gguf(path, path.with_suffix(".q8.gguf"), "Q8_0") for path in (apart, joined))
    assert workbench.compile(joined) == workbench.compile(apart)


def test_every_type_is_decoded_exactly(workbench, quantized):
    path, values = quantized["all"]
    assert types_in(path) == set(GGUF_TYPES)
    ours, theirs = workbench.weights(path, *F16), workbench.weights(values, *F16)
    assert ours.keys() == theirs.keys()
    assert all(np.array_equal(ours[name], theirs[name]) for name in theirs)


@pytest.mark.parametrize("mix", ["Q4_K_M", "all"])
def test_a_pack_keeps_the_values(workbench, quantized, mix):
    path, values = quantized[mix]
    ours, theirs = workbench.weights(path), read_tensors(values)
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        is_float = name.endswith(("1.self_attn.q_proj.weight", "1.self_attn.v_proj.weight"))  # BF16 and F32
        np.testing.assert_array_equal(ours[name], np.float16(expected) if is_float else expected, name)


@pytest.mark.parametrize("wider", ["q4_offset", "q5_k"])
def test_a_wider_format_takes_over_the_codes(workbench, quantized, wider):
    path, values = quantized["Q4_K_M"]
    name = "model.layers.0.mlp.up_proj.weight"
    ours, expected = workbench.weights(path, "--quantization", wider)[name], read_tensors(values)[name]
    rounding = 0 if wider == "q5_k" else 2**-9  # of a scale and an offset to f16
    assert np.abs(ours - expected).max() <= rounding * np.abs(expected).max()


@pytest.mark.parametrize("other", ["nl4", "q5_k", "q6"])
def test_a_rule_for_its_gate_leaves_an_up_its_values(workbench, quantized, other):
    path, values = quantized["Q4_K_M"]
    name, rules = "model.layers.0.mlp.up_proj.weight", [{"tensors": "*.gate_proj", "format": other}]
    ours = workbench.weights(path, f"--set=quantization_rules={json.dumps(rules)}")[name]
    expected = read_tensors(values)[name]
    np.testing.assert_array_equal(ours, np.float16(expected) if other == "q6" else expected)


def test_a_pack_keeps_about_the_size(workbench, quantized):
    path, _ = quantized["Q4_K_M"]
    assert types_in(path) == {"F32", "Q4_K", "Q6_K"}
    workbench.compile(path, "--set=context_window_size=8")
    (weights,) = [section.data for section in read_pack(workbench.output) if section.tag == b"WGHT"]
    in_file = sum(tensor.n_bytes for tensor in gguf.GGUFReader(path).tensors)
    assert len(weights) < 1.03 * in_file


@pytest.mark.heavy
def test_logits(quantized, logits_error, reference):
    path, values = quantized["all"]
    assert logits_error(path, reference(values)) < 0.01


@pytest.mark.heavy
def test_llama3_rope_scaling(workbench, random_model, logits_error, reference):
    model = random_model(dtype="f32", rope_factor=8.0, rope_original_context=8)
    path = write_gguf(model, workbench.folder / "model.gguf")
    assert logits_error(path, reference(model), "--quantization=q0f16") < 0.01
    assert logits_error(path, reference(random_model(dtype="f32")), "--quantization=q0f16") > 0.05
    scaling = json.dumps(read_json(model / "config.json")["rope_scaling"])
    assert workbench.compile(path, f"--set=model_config.rope_scaling={scaling}") == workbench.compile(path)


def test_text_and_sampling_come_from_the_metadata(workbench, ingot, model):
    def edit(writer):
        writer.add_eot_token_id(328)
        writer.add_bos_token_id(329)
        writer.add_sampling_temp(0.6)
        writer.add_sampling_top_k(20)
        writer.add_chat_template("{{ bos_token }}{{ messages[0].content }}{{ eos_token }}")

    path = write_gguf(model, workbench.model / "model.gguf", edit)  # beside files that must not count
    metadata = workbench.metadata(path)
    assert (metadata["stop_token_ids"], metadata["temperature"], metadata["top_k"]) == ([328, 330], 0.6, 20)
    request = json.dumps({"messages": [{"role": "user", "content": "a ab"}]})
    prompt = ingot("render", workbench.output, input=request).stdout
    assert prompt == "<|im_start|>a ab<|im_end|>"
    expected = Tokenizer.from_file(str(model / "tokenizer.json")).encode(prompt).ids
    assert ingot.json("tokenize", workbench.output, input=prompt) == expected
    assert workbench.metadata(None, f"--set=tokenizer={path}")["stop_token_ids"] == [330]


def test_every_way_to_name_the_file(workbench, ingotc, model):
    folder = workbench.folder / "downloads"
    folder.mkdir()
    path = write_gguf(model, folder / "a.gguf", lambda writer: writer.add_custom_alignment(256))
    expected = workbench.compile(path)
    assert workbench.compile(folder) == expected
    assert workbench.compile(workbench.write(path.read_bytes(), "sha256-0123")) == expected
    assert workbench.compile(workbench.write(ingotc("init", folder).stdout)) == expected
    assert "one of its inputs" in ingotc.fails("compile", folder, "-o", path)
    assert workbench.metadata(path, "--set=model_type=mistral")["model_type"] == "mistral"
    write_gguf(model, folder / "b.gguf")
    assert workbench.refusal(folder).endswith("\n  a.gguf\n  b.gguf\n")


def test_split_files(workbench, model):
    whole, folder = write_gguf(model, workbench.folder / "whole.gguf"), workbench.folder / "parts"
    folder.mkdir()
    llama_tool(
        "llama-gguf-split", "--split-max-tensors", 8, "--no-tensor-first-split", whole, folder / "model"
    )
    first, second, third, *_ = sorted(folder.iterdir())
    assert workbench.compile(folder) == workbench.compile(second) == workbench.compile(whole)
    third.write_bytes(second.read_bytes())
    assert "is not part 3" in workbench.refusal(folder)
    renamed = first.rename(workbench.folder / "renamed.gguf")
    assert f"{first.name} is not found" in workbench.refusal(folder)
    assert "must be named like" in workbench.refusal(renamed)


def test_other_types_are_refused_by_name(workbench, model):
    path = write_gguf(model, workbench.folder / "model.gguf")
    data = bytearray(path.read_bytes())
    type_at = data.index(b"output_norm.weight") + len("output_norm.weight") + 4 + 8  # its rank and extent
    for kind in gguf.GGMLQuantizationType:
        if kind.name not in [*GGUF_TYPES, "MXFP4"]:
            data[type_at] = kind
            path.write_bytes(data)
            refusal = workbench.refusal(path)
            assert f"output_norm.weight: type {kind.name} is not supported; use" in refusal


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda w: w.add_string("general.architecture", "mamba"), "'mamba' is not supported"),
        (lambda w: w.add_type("adapter"), "use the PEFT folder"),
        (lambda w: w.add_expert_count(8), "llama.expert_count is 8"),
        (lambda w: w.add_rope_scaling_yarn_log_mul(0.1), "that form of YaRN"),
        (lambda w: w.add_rope_dimension_count(8), "part of a head"),
        (lambda w: w.add_value_length(8), "value_length is 8"),
        (lambda w: w.add_head_count_kv([2, 1]), "layers of different sizes"),
        (lambda w: w.add_sliding_window(16), "sliding-window"),
        (lambda w: w.add_block_count(3), "no tensor model.layers.2."),
        (lambda w: w.kv_data[0].pop("llama.block_count"), "llama.block_count is missing"),
        (lambda w: w.add_tensor("blk.0.attn_sinks", np.ones(6, np.float32)), "blk.0.attn_sinks"),
        (lambda w: w.add_tensor("rope_freqs.weight", np.ones(7, np.float32)), "must be 8 floats"),
        (lambda w: w.add_tensor("rope_freqs.weight", np.zeros(8, np.float32)), "holds 0"),
    ],
)
def test_other_models_are_refused_by_name(workbench, model, edit, message):
    assert message in workbench.refusal(write_gguf(model, workbench.folder / "model.gguf", edit))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:1000], "truncated inside its header"),
        (lambda data: b"", "not a GGUF file"),
        (lambda data: b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (lambda data: data[:4] + struct.pack("<I", 1) + data[8:], "version 1"),
        (lambda data: data[:4] + struct.pack(">I", 3) + data[8:], "big-endian"),
        (lambda data: data[:8] + struct.pack("<Q", 2**60) + data[16:], "the limit is"),
        (lambda data: data[:24] + struct.pack("<Q", 2**64 - 1) + data[32:], "truncated inside its header"),
        (lambda data: data[:24] + struct.pack("<QcI", 1, b"k", 9) + struct.pack("<IQ", 9, 1) * 9, "nested"),
        (lambda data: data.replace(b"blk.1.ffn_up", b"blk.0.ffn_up"), "twice"),
    ],
)
def test_a_bad_file(workbench, model, damage, message):
    path = write_gguf(model, workbench.folder / "model.gguf")
    path.write_bytes(damage(path.read_bytes()))
    refusal = workbench.refusal(path)
    assert "model.gguf" in refusal and message in refusal
