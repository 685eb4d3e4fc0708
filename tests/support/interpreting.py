"""Logits from the f32 CPU interpreter, which reads any source that ingotc does and needs no GPU."""

import json
import tempfile
from pathlib import Path

import numpy as np

from programs import Program

EXACT = 1e-4  # the bound on each row's relative L2 distance where both sides are f32


def interpreted_logits(source, tokens):
    """[len(tokens), vocabulary], from a checkpoint's folder or a GGUF file, with a context of that length."""
    with tempfile.TemporaryDirectory() as folder:
        recipe = Path(folder) / "recipe.yaml"
        recipe.write_text(json.dumps({"weights": str(source), "context_window_size": len(tokens)}))
        output = Program("interpreter_driver")(recipe, 1, len(tokens), *tokens, input=b"").stdout
    return np.frombuffer(output, np.float32).reshape(len(tokens), -1)
