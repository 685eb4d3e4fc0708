"""Each core alone against the interpreter, over shapes, formats and variants. See core_architecture.c."""

import json
import random

import numpy as np
import pytest
from safetensors.numpy import save_file

from check_logits import BOUND, generation_error, random_prompt
from families import compile_family, runner
from formats import OTHER_FORMATS, SOME_FORMATS, SUPERBLOCK_FORMATS
from interpreting import interpreted_logits
from programs import Program
from variants import ingot_for

CORES = "product", "attention", "convolution"
VARIANTS = "portable", "lavapipe", "subgroup8", "coopmat8", "subgroup16", "emulated"
IN_CI = {("product", "subgroup8", 0), ("attention", "portable", 1), ("convolution", "lavapipe", 0)}
FORMATS = sorted({"q0f16", *SOME_FORMATS.values(), *OTHER_FORMATS.values(), *SUPERBLOCK_FORMATS.values()})
VOCABULARY, CHUNK, LENGTH = 70, 35, 83


def draw_config(core, chance):
    kv_heads, head_dim = chance.randint(1, 2), 2 * chance.randint(3, 24)
    heads = kv_heads * chance.randint(1, 4)
    sizes = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "head_dim": head_dim}
    sizes |= {
        "hidden_size": heads * head_dim + chance.randint(4, 70),
        "intermediate_size": chance.randint(1, 200),
    }
    own = {
        "product": {},
        "attention": {"window": chance.choice([None, 1, 9, 40]), "cap": chance.choice([0, 2])},
        "convolution": {"taps": chance.randint(2, 9)},
    }
    return (
        {"model_type": "core", "core": core, "num_hidden_layers": 1, "vocab_size": VOCABULARY}
        | sizes
        | own[core]
    )


def write_model(folder, config):
    hidden, size = config["hidden_size"], config["head_dim"]
    attended, wide = config["num_attention_heads"] * size, config["intermediate_size"]
    own = {
        "product": {"wide.weight": (wide, hidden), "narrow.weight": (size, wide)},
        "attention": {"narrow.weight": (size, attended)},
        "convolution": {"taps": (hidden, config.get("taps"))},
    }
    shapes = {f"model.layers.0.{name}": shape for name, shape in own[config["core"]].items()}
    draw = np.random.default_rng(0).standard_normal
    tensors = {
        name: draw(shape, np.float32) / shape[1] ** 0.5
        for name, shape in (shapes | {"lm_head.weight": (VOCABULARY, attended)}).items()
    }
    folder.mkdir()
    save_file(
        tensors | {"model.embed_tokens.weight": draw((VOCABULARY, hidden), np.float32)},
        folder / "model.safetensors",
    )
    (folder / "config.json").write_text(json.dumps(config))
    return folder


class Interpreted:
    def __init__(self, model):
        self.model = model

    def logits(self, tokens, last):
        return interpreted_logits(self.model, tokens)[-last:]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("core", "variant", "seed"),
    [
        pytest.param(
            core, variant, seed, marks=() if (core, variant, seed) in IN_CI else pytest.mark.exhaustive
        )
        for core in CORES
        for variant in VARIANTS
        for seed in range(3)
    ],
)
def test_a_core_computes_what_the_interpreter_does(tmp_path, core, variant, seed):
    ingotc, chance = Program("core_compiler"), random.Random(f"{core} {variant} {seed}")
    config, quantization = draw_config(core, chance), chance.choice(FORMATS)
    model = write_model(tmp_path / "model", config)
    pack = compile_family(
        ingotc,
        model,
        tmp_path,
        variant,
        prefill_chunk_size=CHUNK,
        quantization=quantization,
        tokenizer="none",
    )
    ingotc("dequantize", model, "-o", tmp_path / "held.safetensors", "--quantization", quantization)
    (tmp_path / "held.safetensors").replace(model / "model.safetensors")
    run, prompt = runner(ingot_for(variant), pack), random_prompt(LENGTH, VOCABULARY)
    assert generation_error(run, Interpreted(model), prompt, 3) <= BOUND, (config, quantization)
