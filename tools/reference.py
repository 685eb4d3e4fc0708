#!/usr/bin/env python3
"""The oracle for logits: a checkpoint run by transformers in fp32. It shares no code with Ingot."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import transformers

Logits = npt.NDArray[np.float32]

LOGITS_BOUND = 0.01  # on each row's relative L2 distance
QUANTIZATIONS = ("q0f16", "q4f16_1")
NEVER_QUANTIZED = (".gate.weight", ".router.weight", ".router.proj.weight", ".shared_expert_gate.weight")


def q4f16_1_round_trip(matrix: torch.Tensor) -> torch.Tensor:
    """Encodes and decodes as MLC does: groups of 32 along a row, every step rounded to f16."""
    rows, columns = matrix.shape
    groups = torch.nn.functional.pad(matrix.half(), (0, -columns % 32)).reshape(rows, -1, 32)
    peaks = groups.abs().amax(dim=-1, keepdim=True)
    scales = peaks / torch.full_like(peaks, 7)  # CUDA would multiply by a scalar's reciprocal
    codes = (groups / scales + 7).nan_to_num(nan=7).round().clamp(0, 14)  # round() ties to even
    return ((codes - 7) * scales).reshape(rows, -1)[:, :columns].float()


def auto_class(config: Any) -> Any:
    """Some wrappers are not listed as causal models."""
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForImageTextToText


class Reference:
    """A loaded model. `config` replaces entries of config.json, to show what a mistake would do."""

    def __init__(self, checkpoint: Path, quantization: str = "q0f16", device: str = "cpu", **config: Any):
        if quantization not in QUANTIZATIONS:
            raise ValueError(f"no reference for {quantization}")
        self.device = device
        attention = "eager"  # the others skip a cap on the scores
        config = {"experts_implementation": "eager"} | config  # the others take only aligned sizes
        # Widening after the move halves the bytes that cross to a GPU.
        self.model = auto_class(transformers.AutoConfig.from_pretrained(checkpoint)).from_pretrained(
            checkpoint, dtype="auto", attn_implementation=attention, **config
        )
        self.model.to(device).float().eval()
        if quantization == "q4f16_1":
            for name, parameter in self.model.named_parameters():  # yields a tied matrix once
                if name.endswith(("bias", *NEVER_QUANTIZED)):
                    continue
                if parameter.ndim == 2:
                    parameter.data = q4f16_1_round_trip(parameter.data)
                elif ".experts." in name:
                    for matrix in (
                        parameter.data.mT if self.model.config.model_type == "gpt_oss" else parameter.data
                    ):
                        matrix.copy_(q4f16_1_round_trip(matrix))

    def logits(self, tokens: Sequence[int], last: int = 0) -> Logits:
        """[len(tokens), vocab], or only the `last` rows. Row i predicts the token after tokens[i]."""
        with torch.inference_mode():
            ids = torch.tensor([list(tokens)], device=self.device)
            rows: Logits = self.model(ids, logits_to_keep=last, use_cache=False).logits[0].cpu().numpy()
        return rows


def relative_l2(actual: Logits, expected: Logits) -> npt.NDArray[np.float64]:
    """Each row's distance from the expected row, over that row's length. NaN counts as infinitely far."""
    if actual.shape != expected.shape:
        raise ValueError(f"logits of shape {actual.shape}, expected {expected.shape}")
    wide = expected.astype(np.float64)
    distances = np.linalg.norm(actual - wide, axis=-1) / np.linalg.norm(wide, axis=-1)
    return np.where(np.isnan(distances), np.inf, distances)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--tokens", required=True, help="ids, separated by commas")
    parser.add_argument("--quantization", choices=QUANTIZATIONS, default="q0f16")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--last", type=int, default=0, help="keep only this many rows")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a .npy file")
    arguments = parser.parse_args()
    reference = Reference(arguments.checkpoint, arguments.quantization, arguments.device)
    tokens = [int(token) for token in arguments.tokens.split(",")]
    np.save(arguments.output, reference.logits(tokens, arguments.last))


if __name__ == "__main__":
    main()
