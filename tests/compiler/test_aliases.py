"""Which stored tensor stands for which, against what transformers loads from the same folder."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from checkpoints import EMBEDDING, HEAD

F16 = "--quantization", "q0f16"


def without(tensors, name):
    return {key: value for key, value in tensors.items() if key != name}


# Whether the config says tied, and what becomes of an untied model's tensors.
LAYOUTS = {
    "falsely tied": (True, lambda t: t),
    "tied and stored twice": (True, lambda t: t | {HEAD: t[EMBEDDING].copy()}),
    "tied but for the last row": (True, lambda t: t | {HEAD: np.vstack([t[EMBEDDING][:-1], t[HEAD][-1:]])}),
    "stored as the head": (True, lambda t: without(t, EMBEDDING)),
    "no prefix": (True, lambda t: {k.removeprefix("model."): v for k, v in without(t, HEAD).items()}),
    "a second prefix": (False, lambda t: {f"model.{k}": v for k, v in t.items()}),
    "a value head": (False, lambda t: t | {"v_head.summary.weight": t[HEAD][:1].copy()}),
}


def assert_the_same_as_transformers(workbench):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(workbench.model)
    ours = workbench.weights(None, *F16)
    theirs = dict(model.named_parameters())  # which lists a tied matrix once
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        assert np.array_equal(np.float16(ours[name]), np.float16(tensor.detach().numpy())), name


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout(workbench, random_model, layout):
    tied, change = LAYOUTS[layout]
    workbench.use(random_model(dtype="f32", layers=1))
    workbench.edit(tie_word_embeddings=tied)
    path = workbench.model / "model.safetensors"
    save_file(change(load_file(path)), path, {"format": "pt"})
    assert_the_same_as_transformers(workbench)


def test_the_config_may_name_the_weights(workbench, random_model):
    workbench.use(random_model(dtype="f32", layers=1))
    tensors = load_file(workbench.model / "model.safetensors")
    save_file(tensors | {HEAD: -tensors[HEAD]}, workbench.model / "tuned.safetensors", {"format": "pt"})
    workbench.edit(transformers_weights="tuned.safetensors")
    assert_the_same_as_transformers(workbench)
    workbench.edit(transformers_weights="../model/tuned.safetensors")
    assert "inside its folder" in workbench.refusal()


def test_a_tensor_under_two_names_is_refused(workbench, random_model):
    workbench.use(random_model(dtype="f32", layers=1))
    path = workbench.model / "model.safetensors"
    tensors = load_file(path)
    save_file(tensors | {"norm.weight": tensors["model.norm.weight"] + 1}, path)
    assert "model.norm.weight under two names" in workbench.refusal()
