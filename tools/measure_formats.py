#!/usr/bin/env python3
"""Prints each format's KL divergence from a checkpoint, over the whole vocabulary, as transformers sees it.

It needs no GPU. `ingotc dequantize` gives the weights that each pack would hold.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

WINDOW = 512
FORMATS = """nl3 q3 q3_k pal4 nl4 iq4_xs q4f16_1 q4 iq4 mxfp4 q4_k q4_offset nl5 q5 q5_k q5_offset pal6 q6
q6_k q6_fine q8_channel pal8 q8 q0f16"""
CALIBRATED = "q4 iq4 q5 q6"


def log_probabilities(model: Any, window: torch.Tensor) -> torch.Tensor:
    rows: torch.Tensor = model(window[None]).logits[0].log_softmax(-1)
    return rows


def divergence(model: Any, windows: torch.Tensor, expected: Sequence[torch.Tensor]) -> float:
    means = [
        (truth.exp() * (truth - log_probabilities(model, window))).sum(-1).mean()
        for window, truth in zip(windows, expected, strict=True)
    ]
    return float(torch.stack(means).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("--text", type=Path, action="append", required=True, help="repeatable")
    parser.add_argument("--windows", type=int, default=3, help=f"of {WINDOW} tokens, from each text's start")
    parser.add_argument("--importance", help="from `ingotc calibrate`, on other text")
    parser.add_argument("--peer", action="append", default=[], help="the same model, quantized elsewhere")
    parser.add_argument("--ingotc", default="ingotc")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained(options.checkpoint, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(options.checkpoint)
    ids = [tokenizer(path.read_text()).input_ids[: options.windows * WINDOW] for path in options.text]
    texts = [torch.tensor(tokens).view(options.windows, WINDOW) for tokens in ids]
    expected = [[log_probabilities(model, window) for window in windows] for windows in texts]

    sources = {
        name: [options.checkpoint, "--quantization", name, "--effort=fast"] for name in FORMATS.split()
    }
    for name in CALIBRATED.split() if options.importance else ():
        sources[f"{name}, with importance"] = [*sources[name], "--set", f"importance={options.importance}"]
    sources |= {Path(peer).name: [peer] for peer in options.peer}
    with tempfile.TemporaryDirectory() as folder:
        held = f"{folder}/model.safetensors"
        for name, source in sources.items():
            subprocess.run([options.ingotc, "dequantize", *source, "-o", held], check=True)
            assert not model.load_state_dict(load_file(held), strict=False).unexpected_keys
            figures = [divergence(model, *text) for text in zip(texts, expected, strict=True)]
            print(f"| {name} |", *(f"{figure:.4f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    main()
