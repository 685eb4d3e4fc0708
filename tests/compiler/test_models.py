"""Each file of models/ on the CPU interpreter against transformers, from safetensors and from GGUF."""

import pytest

from check_logits import random_prompt
from families import VOCABULARY
from interpreting import EXACT, interpreted_logits
from llama_cpp import convert_to_gguf
from random_family import TINY, write_family
from reference import Reference, relative_l2

pytestmark = pytest.mark.heavy

TOKENS = random_prompt(70, VOCABULARY)

# The keys that GGUF has no place for, with the values that llama.cpp assumes.
GGUF_SHAPES = {
    "llama": {"hidden_act": "silu", "attention_bias": False, "mlp_bias": False},
    "mistral": {"sliding_window": None},
    "qwen2": {"use_sliding_window": False},
    "qwen3": {},
    "qwen3_5": {"mtp_num_hidden_layers": 1},
    "smollm3": {"no_rope_layer_interval": 4, "num_hidden_layers": 5},
    "phi3": {},
    "gemma3": {"query_pre_attn_scalar": 24, "layer_types": None, "num_hidden_layers": 7},
    "gemma4": {},
    "gemma4-wrapped": {},
    "lfm2": {"conv_bias": False},
}


def worst_error(source, checkpoint):
    return relative_l2(interpreted_logits(source, TOKENS), Reference(checkpoint).logits(TOKENS)).max()


@pytest.mark.parametrize("name", TINY)
def test_safetensors_give_the_logits_of_transformers(tmp_path, name):
    checkpoint = write_family(tmp_path, TINY[name], "f32")  # in bf16, transformers rounds some constants
    assert worst_error(checkpoint, checkpoint) < EXACT


@pytest.mark.parametrize("name", GGUF_SHAPES)
def test_the_gguf_of_llama_cpp_gives_them_too(tmp_path, name):
    checkpoint = write_family(tmp_path / "model", TINY[name].with_keys(**GGUF_SHAPES[name]), "f32")
    assert worst_error(convert_to_gguf(checkpoint, tmp_path / "model.gguf"), checkpoint) < EXACT
