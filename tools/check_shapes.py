#!/usr/bin/env python3
"""Compiles models of random shapes, and checks their logits on this device against transformers in fp32.

A shape may be refused with a message. Anything else, or a row that is too far, makes it exit with 1.
"""

import argparse
import functools
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from check_logits import BOUND, generation_error, random_prompt, runner, scoring_error
from random_checkpoint import write_checkpoint
from reference import QUANTIZATIONS, Reference


def draw_shape(draw: random.Random) -> dict[str, Any]:
    """Sizes are often at the edge of a tile."""

    def size(least: int, most: int) -> int:
        step = draw.choice([1, 2, 16, 64, 256])
        return max(least, draw.randint(least, most) // step * step + draw.choice([-1, 0, 0, 0, 1]))

    kv_heads = draw.choice([1, 1, 2, 3, 4, 8])
    heads = kv_heads * draw.choice([1, 2, 3, 4, 7, 8, 16])
    model_type = draw.choice(["llama", "mistral", "qwen2", "qwen3"])
    multiple = heads if model_type == "llama" else 1  # as transformers demands
    return {
        "model_type": model_type,
        "layers": draw.randint(1, 3),
        "hidden": -(-size(16, 1100) // multiple) * multiple,
        "intermediate": size(8, 2100),
        "heads": heads,
        "kv_heads": kv_heads,
        "head_dim": draw.choice([32, 64, 128, 256, 2 * draw.randint(2, 128)]),
        "vocab": size(300, 5000),
        "context": size(4, draw.choice([40, 300, 1300])),
        "tied": draw.random() < 0.5,
    }


def logits_errors(pack: Path, reference: Reference, variant: str, length: int, context: int) -> list[float]:
    run, vocabulary = runner("ingot", pack, variant), reference.model.config.vocab_size
    return [
        generation_error(run, reference, random_prompt(length, vocabulary), 3),
        scoring_error(run, reference, random_prompt(context, vocabulary), min(context, 19)),
    ]


def check_shape(variants: list[str], seed: int) -> bool:
    draw = random.Random(seed)
    shape, quantization = draw_shape(draw), draw.choice(QUANTIZATIONS)
    context = shape["context"]
    chunk, length = draw.randint(1, min(context, 1024)), draw.randint(1, context - 3)
    findings = []
    with tempfile.TemporaryDirectory() as folder:
        model, pack = write_checkpoint(Path(folder), **shape), Path(folder, "model.ingot")
        reference = Reference(model, quantization)
        for variant in variants:
            command = ["ingotc", "compile", folder, "-o", str(pack), "--target", variant]
            command += ["--quantization", quantization, "--set", f"prefill_chunk_size={chunk}"]
            compiled = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
            if compiled.returncode:
                findings.append((variant, compiled.stderr.splitlines()[-1], compiled.returncode == 1))
                continue
            try:
                error = max(logits_errors(pack, reference, variant, length, context))
                findings.append((variant, f"{error:.3%}", error <= BOUND))
            except subprocess.CalledProcessError as failure:
                findings.append((variant, f"ingot ended with {failure.returncode}", False))
    passed = all(is_fine for _, _, is_fine in findings)
    results = "; ".join(f"{variant} {finding}" for variant, finding, _ in findings)
    details = "" if passed else f"  FAILED with {shape}, {quantization}, chunk {chunk}, prompt {length}"
    print(f"{seed}: {results}{details}", flush=True)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--variants", required=True, help="names, separated by commas")
    parser.add_argument("--first", type=int, default=0, help="the first shape's seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1, help="how many shapes to check at once")
    options = parser.parse_args()
    check = functools.partial(check_shape, options.variants.split(","))
    with ProcessPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(check, range(options.first, options.first + options.count)))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
