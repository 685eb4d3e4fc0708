"""The recipe's `draft` key. test_speculation.py runs what it makes."""

import json

import gguf
import pytest
from safetensors.torch import load_file

from random_drafter import write_drafter

# llama.cpp's names, outside the layers and within them.
GGUF_NAMES = {
    "hidden_norm": "enc.output_norm",
    "norm": "output_norm",
    "fc": "fc",
    "markov_head.markov_w1": "markov_w1",
    "markov_head.markov_w2": "markov_w2",
    "confidence_head.proj": "conf_proj",
}


@pytest.fixture
def drafter(workbench):
    return write_drafter(workbench.folder / "drafter", workbench.model)


def write_drafter_gguf(folder, path):
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(path, "dflash")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_rope_freq_base(config["rope_parameters"]["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_mask_token_id(config["mask_token_id"])
    writer.add_uint32("dflash.block_size", config["block_size"])
    writer.add_array("dflash.target_layers", [layer + 1 for layer in config["target_layer_ids"]])
    layers = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        module, _, kind = name.rpartition(".")
        writer.add_tensor(
            f"{GGUF_NAMES.get(module) or layers.get_name(f'model.{module}')}.{kind}", tensor.float().numpy()
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_every_way_to_name_a_drafter_gives_the_same_pack(workbench, drafter, ingotc):
    write_drafter_gguf(drafter, workbench.folder / "drafter.gguf")
    short = workbench.write("weights: model\ndraft: drafter\n", "short.yaml")
    flags = ["--set", "draft.quantization=q8", "--set", "draft.confidence_threshold=0.25"]
    expected = workbench.compile(short, *flags)
    assert workbench.compile(short) != expected
    long = "weights: model\ndraft: {weights: drafter.gguf, quantization: q8, confidence_threshold: 0.25}\n"
    assert workbench.compile(workbench.write(long)) == expected
    assert workbench.compile(workbench.write(ingotc("init", short, *flags).stdout)) == expected


def test_a_git_lfs_pointer(workbench, drafter):
    (drafter / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "drafter/model.safetensors is a Git LFS pointer" in workbench.refusal(
        None, "--set", f"draft={drafter}"
    )


def test_the_manifest_follows_the_drafters_files(workbench, drafter, ingotc):
    recipe = workbench.write("weights: model\ndraft: {weights: drafter}\ntargets: [portable]\n")
    ingotc("compile", recipe, "-o", workbench.output)
    assert str(workbench.folder) not in workbench.output.with_suffix(".ingot.json").read_text()
    ingotc("compile", recipe, "-o", workbench.output, "--check")
    write_drafter(drafter, workbench.model, seed=2)
    result = ingotc("compile", recipe, "-o", workbench.output, "--check", status=None)
    assert (
        result.returncode
        and "model.safetensors of <draft.weights> has changed" in result.stdout + result.stderr
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"hidden_size": 192}, "hidden_size is 192, but the model's is 96"),
        ({"draft_vocab_size": 300}, "draft_vocab_size is 300, but the model's is 331"),
        ({"num_target_layers": 42}, "num_target_layers is 42, but the model's is 2"),
        ({"target_layer_ids": [0, 2]}, "target_layer_ids"),
        ({"target_layer_ids": [1, 0]}, "rising order"),
        ({"target_layer_ids": None}, "not a DSpark drafter"),
        ({"architectures": ["DFlashDraftModel"]}, "supports only Qwen3DSparkModel"),
        ({"markov_head_type": "gated"}, "supports only vanilla"),
        ({"block_size": 16}, "block_size"),
        ({"mask_token_id": 331}, "mask_token_id"),
        ({"markov_rank": 16}, "but the configuration calls for"),
        ({"enable_confidence_head": False}, "needs a drafter with a confidence head"),
    ],
)
def test_a_drafter_that_does_not_fit_is_refused(workbench, drafter, changes, message):
    config = drafter / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | changes))
    flags = ["--set", f"draft={drafter}", "--set", "draft.confidence_threshold=0.5"]
    assert message in workbench.refusal(None, *flags)


def test_minicpm5s_drafter_fits_its_model(ingotc, test_data, tmp_path):
    (config,) = (test_data / "minicpm5/2B-DSpark").glob("config*.json")
    (tmp_path / "config.json").write_bytes(config.read_bytes())
    assert (
        "confidence_threshold: 0"
        in ingotc("init", test_data / "minicpm5/2B", "--set", f"draft={tmp_path}").stdout
    )
