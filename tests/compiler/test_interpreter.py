"""The f32 CPU interpreter and its derivatives, against transformers."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from programs import Program
from random_family import TINY, write_family

pytestmark = pytest.mark.heavy

TOKENS = np.random.default_rng(0).integers(0, 331, 37).tolist()
BOUND = 1e-4  # on each row's relative L2 distance; both sides are f32

SHAPES = {
    "llama": {},
    "odd": {"hidden": 75, "intermediate": 1100, "heads": 3, "kv_heads": 1, "head_dim": 10, "tied": True},
    "scaled-rope": {"rope_factor": 8.0, "rope_original_context": 16},
    "bias": {"model_type": "qwen2"},
    "head-norm": {"model_type": "qwen3"},
}


def interpret(model, threads=2, step=0, **program):
    driver = Program("interpreter_driver", **program)
    return np.frombuffer(driver(model, threads, step, *TOKENS, input=b"").stdout, np.float32)


@pytest.mark.parametrize("shape", [*SHAPES, *(name for name in TINY if name != "llama")])
def test_logits_and_gradients_match_transformers(random_model, reference, tmp_path, shape):
    import torch

    from reference import relative_l2

    model = random_model(**SHAPES[shape]) if shape in SHAPES else write_family(tmp_path, TINY[shape], "f32")
    recipe = tmp_path / "recipe.yaml"  # longrope's angles depend on the context
    recipe.write_text(json.dumps({"weights": str(model), "context_window_size": len(TOKENS)}))
    oracle = reference(model).model
    table = oracle.get_input_embeddings()
    embedded = table.weight[TOKENS].detach().requires_grad_()
    with table.register_forward_hook(lambda *_: embedded[None] * getattr(table, "embed_scale", 1)):
        expected = oracle(torch.tensor([TOKENS])).logits[0]
    (expected.square().sum() / 2).backward(inputs=[embedded])

    logits, gradient = (
        part.reshape(len(TOKENS), -1) for part in np.split(interpret(recipe), [expected.numel()])
    )
    assert relative_l2(logits, expected.detach().numpy()).max() < BOUND
    assert relative_l2(gradient, embedded.grad.numpy()).max() < BOUND


@pytest.mark.parametrize("name", ["bert", "xlm-roberta", "modernbert", "qwen3"])
def test_an_encoders_gradients_match_transformers(name, tmp_path):
    import torch
    import transformers

    from random_embedder import TINY as EMBEDDERS
    from random_embedder import apply_module, write_embedder
    from reference import relative_l2

    folder, tokens = write_embedder(tmp_path, EMBEDDERS[name]), [4 + token % 100 for token in TOKENS]
    oracle = transformers.AutoModel.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    embedded = oracle.get_input_embeddings().weight[tokens].detach().requires_grad_()
    x = oracle(inputs_embeds=embedded[None])[0][0]
    for module in json.loads((folder / "modules.json").read_text())[1:]:
        x = apply_module(folder / module["path"], module["type"].rpartition(".")[2], x)
    x[0].backward(inputs=[embedded])

    found = np.frombuffer(Program("interpreter_driver")(folder, 2, 0, *tokens, input=b"").stdout, np.float32)
    assert relative_l2(found, embedded.grad.numpy().ravel()) < BOUND


def test_threads_and_spans_change_no_bit(random_model):
    whole = interpret(random_model(), threads=1)
    assert interpret(random_model(), threads=5).tobytes() == whole.tobytes()
    for step in (1, 17):
        assert interpret(random_model(), step=step).tobytes() == whole[: len(TOKENS) * 331].tobytes()


def test_a_recurrence_goes_on_from_its_cache(family):
    whole = interpret(family("qwen3_5"))[: len(TOKENS) * 331]
    assert interpret(family("qwen3_5"), step=5).tobytes() == whole.tobytes()


def test_the_c_compiler_changes_no_bit(random_model):
    if not (other := os.environ.get("INGOT_OTHER_BUILD")):
        pytest.skip("INGOT_OTHER_BUILD does not name a build by another compiler")
    model = random_model(**SHAPES["odd"])
    assert interpret(model, build=Path(other).resolve()).tobytes() == interpret(model).tobytes()
