#!/usr/bin/env python3
"""Compares Ingot's packs of a checkpoint with llama.cpp's GGUF files, in size and in what they lose.

Every file is judged alike: `ingotc dequantize` gives its weights, and transformers runs them in fp32 on 512
tokens of each text. It needs no GPU. What it makes stays in the folder, and is not made again.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer

TOKENS = 512
PASSAGES = Path(__file__).parents[1] / "compiler/calibration/passages.txt"
FOR_PHONES = "--set=targets=[subgroup64, subgroup16, portable]"
PACKS = {
    "fast": ["--effort=fast"],
    "default": [],
    "thorough": ["--effort=thorough"],
    "3-bit": ["--set=bits_per_weight=3.95", FOR_PHONES],
}
PEERS = ["Q4_K_M", "Q4_K_M+imatrix", "Q3_K_M"]


def run(*command: str | Path) -> dict[str, float]:
    """Returns what the command cost."""
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return {"cpu_seconds": usage.ru_utime + usage.ru_stime, "seconds": time.monotonic() - start}


def make_gguf(options: argparse.Namespace, name: str) -> Path:
    folder: Path = options.folder
    source, imatrix, result = folder / "source.gguf", folder / "imatrix.gguf", folder / f"{name}.gguf"
    kind, _, calibrated = name.partition("+")
    if not source.exists():
        run(sys.executable, options.converter, options.checkpoint, "--outtype=bf16", f"--outfile={source}")
    if calibrated and not imatrix.exists():  # from about as much of the same text as Ingot's default reads
        run("llama-imatrix", "-m", source, "-f", PASSAGES, "--no-ppl", "--chunks", "5", "-o", imatrix)
    if not result.exists():
        run("llama-quantize", *(["--imatrix", str(imatrix)] if calibrated else []), source, result, kind)
    return result


def read_text(path: Path) -> str:
    if path.suffix != ".jsonl":
        return path.read_text()
    problems = map(json.loads, path.read_text().splitlines()[:TOKENS])
    return "\n\n".join(f"{problem['question']}\n{problem['answer']}" for problem in problems)


def predict(options: argparse.Namespace, weights: Path | None = None) -> torch.Tensor:
    """Log probabilities, by text and position."""
    model: Any = AutoModelForCausalLM.from_pretrained(options.checkpoint, dtype=torch.float32)
    if weights:
        with safe_open(weights, "pt") as file:
            for name, parameter in model.named_parameters():
                parameter.copy_(file.get_tensor(name))
    tokenizer = AutoTokenizer.from_pretrained(options.checkpoint)
    ids = [tokenizer(read_text(path)[: 16 * TOKENS]).input_ids[:TOKENS] for path in options.text]
    rows: torch.Tensor = model(torch.tensor(ids), use_cache=False).logits.log_softmax(-1)
    return rows


def measure(options: argparse.Namespace, name: str) -> dict[str, float]:
    folder: Path = options.folder
    reference, weights, cost = folder / "reference.pt", folder / f"{name}.safetensors", {}
    if name in PACKS:
        file, source = folder / f"{name}.ingot", [options.checkpoint, *PACKS[name], f"--cache={folder}"]
        cost = run(options.ingotc, "compile", *source, "-o", file)
    else:
        file = make_gguf(options, name)
        source = [file]
    run(options.ingotc, "dequantize", *source, "-o", weights)
    if not reference.exists():
        torch.save(predict(options), reference)
    expected, found = torch.load(reference), predict(options, weights)
    weights.unlink()
    return cost | {
        "megabytes": file.stat().st_size / 1e6,
        "kl": float((expected.exp() * (expected - found)).sum(-1).mean()),
        "same_top_token": float((expected.argmax(-1) == found.argmax(-1)).float().mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", help="its folder")
    parser.add_argument("folder", type=Path, help="for one checkpoint and one set of texts")
    parser.add_argument(
        "--text", type=Path, action="append", required=True, help="plain, or GSM8K's JSON lines; repeatable"
    )
    parser.add_argument("--rows", nargs="+", default=[*PACKS, *PEERS], help="levels, or llama.cpp's types")
    parser.add_argument("--converter", default="convert_hf_to_gguf.py", help="llama.cpp's")
    parser.add_argument("--ingotc", default="ingotc")
    options = parser.parse_args()

    torch.set_grad_enabled(False)
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.rows:
        figures = options.folder / f"{name}.json"
        if not figures.exists():
            figures.write_text(json.dumps(measure(options, name)))
        print(
            name,
            *(f"{key}={value:.4f}" for key, value in json.loads(figures.read_text()).items()),
            flush=True,
        )


if __name__ == "__main__":
    main()
