"""LoRA adapters, against peft."""

import copy
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from checkpoints import EMBEDDING, HEAD
from conversions import read_json, write_mlc
from random_checkpoint import make_tokenizer, write_json

F16 = "--quantization", "q0f16"
CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
QUERY = "base_model.model.model.layers.0.self_attn.q_proj"
PATTERNS = {
    "target_modules": "all-linear",
    "rank_pattern": {"v_proj": 3, r"layers\.1\.mlp\.(?:up|gate)_proj": 40, "proj": 5},
    "alpha_pattern": {
        r"^model.layers.\d{1,2}.mlp.down_proj": 2.5,
        "0.self_attn.(?![vo])._proj": 32,
        "q_proj": 1,
    },
}


def train(base, folder, vocab=None, dtype=None, **options):
    """Saves an adapter with random values, and returns the model that wears it."""
    import peft
    import torch
    from transformers import AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    if vocab:
        model.resize_token_embeddings(vocab, mean_resizing=False)
    model = peft.get_peft_model(model, peft.LoraConfig(**{"target_modules": ["q_proj"]} | options)).eval()
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            parameter.data.copy_(0.05 * torch.randn_like(parameter) + ("lora_" not in name) * parameter.data)
    if dtype:
        model.to(getattr(torch, dtype))
    model.save_pretrained(folder)
    return model.float()


def merged_tensors(model):
    """By peft's merge, with a tied head set free first, or an update would reach both matrices."""
    import torch

    head = model.get_output_embeddings()
    head = getattr(head, "base_layer", head)
    if isinstance(head, torch.nn.Linear):  # one that is trained whole is already a copy
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
    return {name: tensor.numpy() for name, tensor in model.merge_and_unload().state_dict().items()}


def assert_same_in_f16(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, expected in theirs.items():
        np.testing.assert_allclose(ours[name], expected, rtol=2**-11, atol=1e-6, err_msg=name)


@pytest.fixture
def adapter(workbench):
    """A small adapter for the workbench's model, made without torch."""
    folder = workbench.folder / "adapter"
    folder.mkdir()
    config = {"peft_type": "LORA", "base_model_name_or_path": str(workbench.model), "r": 2, "lora_alpha": 4}
    write_json(folder / CONFIG, config)
    a, b = np.random.default_rng(0).standard_normal((2, 192), np.float32)
    save_file(
        {f"{QUERY}.lora_A.weight": a.reshape(2, 96), f"{QUERY}.lora_B.weight": b.reshape(96, 2)},
        folder / WEIGHTS,
    )
    return folder


def edit_config(adapter, **changes):
    write_json(adapter / CONFIG, read_json(adapter / CONFIG) | changes)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("base", "options", "stays_tied"),
    [
        ({}, PATTERNS, False),
        ({"dtype": "bf16"}, PATTERNS | {"use_rslora": True, "dtype": "bfloat16"}, False),
        (
            {},
            {"target_modules": ["embed_tokens", "lm_head"], "modules_to_save": ["norm"], "vocab": 340},
            False,
        ),
        ({}, {"modules_to_save": ["embed_tokens", "lm_head"], "vocab": 340}, False),
        ({"model_type": "qwen2"}, {"bias": "all"}, False),
        ({"tied": True}, {"vocab": 340}, True),
        ({"tied": True}, {"target_modules": ["embed_tokens"], "vocab": 340}, False),
        ({"tied": True}, {"target_modules": ["lm_head"], "vocab": 340}, False),
        ({"tied": True}, {"modules_to_save": ["embed_tokens"]}, False),
        ({"tied": True}, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}, True),
        ({"tied": True}, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, True),
    ],
)
def test_the_same_weights_as_peft(workbench, random_model, base, options, stays_tied):
    folder = workbench.folder / "adapter"
    expected = merged_tensors(train(random_model(**{"dtype": "f32"} | base), folder, **options))
    if stays_tied:
        np.testing.assert_allclose(expected.pop(HEAD), expected[EMBEDDING], atol=1e-6)
    assert_same_in_f16(workbench.weights(folder, *F16), expected)
    assert ("holds both" in workbench.notes) == ("tied" in base and not stays_tied)


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_logits(random_model, tmp_path, logits_error, reference):
    base = random_model(dtype="f32", layers=1, tied=True)
    plain = reference(base)
    tuned = copy.copy(plain)
    tuned.model = train(base, tmp_path, target_modules=["embed_tokens", "q_proj", "v_proj", "down_proj"])
    assert np.abs(tuned.logits([1, 2, 3]) - plain.logits([1, 2, 3])).mean() > 0.1
    assert logits_error(tmp_path, tuned, *F16) < 0.01


def test_every_way_to_name_an_adapter(workbench, ingotc, adapter):
    expected = workbench.compile(adapter)
    assert expected != workbench.compile()
    assert workbench.compile(adapter / WEIGHTS, "--threads=3") == expected
    assert workbench.compile(workbench.write("adapter: adapter")) == expected
    recipe = ingotc("init", adapter).stdout
    edit_config(adapter, base_model_name_or_path="/content/drive/base")
    assert "name the base with --weights" in workbench.refusal(adapter)
    assert workbench.compile(adapter, "--weights", workbench.model) == expected
    assert workbench.compile(workbench.write(recipe)) == expected
    assert "an adapter itself" in workbench.refusal(adapter, f"--set=adapter={adapter}")
    assert "not a PEFT adapter" in workbench.refusal(None, f"--set=adapter={workbench.model}")
    shutil.copytree(adapter, workbench.model, dirs_exist_ok=True)
    assert workbench.compile() != expected and "is not merged" in workbench.notes


def test_a_quantized_base_keeps_the_tensors_that_are_left_alone(workbench, random_model, adapter):
    base = write_mlc(random_model(dtype="f32"), workbench.folder / "mlc", "q4f16_1")
    factors, name = load_file(adapter / WEIGHTS), "model.layers.0.self_attn.q_proj.weight"
    merged = base.pop(name) + 2 * factors[f"{QUERY}.lora_B.weight"] @ factors[f"{QUERY}.lora_A.weight"]
    rule = "--set=quantization_rules=[{tensors: '*.q_proj', layers: 0, format: q0f16}]"
    ours = workbench.weights(workbench.folder / "mlc", f"--set=adapter={adapter}", rule)
    assert_same_in_f16({name: ours.pop(name)}, {name: merged})
    assert all(np.array_equal(ours[name], base[name]) for name in base)


def test_new_tokens_come_with_the_adapters_tokenizer(workbench, ingot, adapter):
    rows = np.ones((340, 96), np.float32)
    tensors = load_file(adapter / WEIGHTS) | {f"base_model.model.{EMBEDDING}": rows}
    save_file(tensors, adapter / WEIGHTS)
    assert f"does not hold the resized {HEAD}" in workbench.refusal(adapter)
    save_file(tensors | {f"base_model.model.{HEAD}": rows}, adapter / WEIGHTS)
    workbench.compile(adapter)
    assert "from 331 to 340, and has no tokenizer.json" in workbench.notes
    write_json(adapter / "tokenizer.json", make_tokenizer(340))
    write_json(adapter / "tokenizer_config.json", {"eos_token": "<|im_end|>", "chat_template": "tuned"})
    assert workbench.metadata(adapter)["stop_token_ids"] == [339]
    assert ingot.json("tokenize", workbench.output, input="<|im_end|>") == [339]
    assert (
        ingot("render", workbench.output, input='{"messages": [{"role": "user", "content": "a"}]}').stdout
        == "tuned"
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"use_dora": True}, "DoRA"),
        ({"peft_type": "IA3"}, '"IA3"'),
        ({"task_type": "SEQ_CLS"}, '"SEQ_CLS"'),
        ({"init_lora_weights": "pissa_niter_4"}, "also change the base"),
        ({"lora_bias": True}, "lora_bias"),
        ({"layer_replication": [[0, 2]]}, "layer_replication"),
        ({"trainable_token_indices": [0]}, "trainable_token_indices"),
        ({"from_a_newer_release": 3}, "from_a_newer_release"),
        ({"alpha_pattern": {"q_proj": None}}, "must be a number"),
        ({"r": 4}, "has rank 2"),
        ({"alpha_pattern": {"(k_proj": 1}}, "regular expression: missing closing parenthesis"),
        ({"alpha_pattern": {"(.+.+)+[0-9]": 1}}, "regular expression: match limit"),
    ],
)
def test_other_adapters_are_refused_by_name(workbench, adapter, change, message):
    edit_config(adapter, **change)
    refusal = workbench.refusal(adapter)
    assert CONFIG in refusal and message in refusal


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("lora_B.weight", "lora_magnitude_vector", "not part of a plain LoRA"),
        ("q_proj.lora_B", "k_proj.lora_B", "has no lora_A"),
        ("q_proj", "k_proj", "as 96 x 96, but the base's is 32 x 96"),
        ("layers.0", "layers.2", "which the base does not have"),
    ],
)
def test_tensors_that_do_not_fit(workbench, adapter, old, new, message):
    tensors = load_file(adapter / WEIGHTS)
    save_file({name.replace(old, new): tensor for name, tensor in tensors.items()}, adapter / WEIGHTS)
    assert message in workbench.refusal(adapter)


def test_a_git_lfs_pointer(workbench, adapter):
    (adapter / WEIGHTS).write_text("version https://git-lfs.github.com/spec/v1\n")
    assert f"{WEIGHTS} is a Git LFS pointer" in workbench.refusal(adapter)


def test_a_pickled_adapter(workbench, adapter):
    (adapter / WEIGHTS).rename(adapter / "adapter_model.bin")
    assert "pickle" in workbench.refusal(adapter)
