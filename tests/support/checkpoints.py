"""Random checkpoints with some weights set by hand."""

import json
import shutil
from contextlib import contextmanager

from safetensors.numpy import load_file, save_file

from random_checkpoint import list_tensors, make_config, make_tokenizer, write_checkpoint, write_json

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"


@contextmanager
def custom_checkpoint(folder, **settings):
    """Yields the tensors as f32 arrays by name, and saves what the caller makes of them."""
    path = write_checkpoint(folder, dtype="f32", **settings) / "model.safetensors"
    tensors = {name: tensor.copy() for name, tensor in load_file(path).items()}
    yield tensors
    save_file(tensors, path, {"format": "pt"})


def residual_writers(tensors):
    return [tensor for name, tensor in tensors.items() if "o_proj" in name or "down_proj" in name]


def dequantized_checkpoint(ingotc, model, folder, *flags):
    """A copy of `model` with the weights that its pack would hold."""
    folder.mkdir()
    shutil.copy(model / "config.json", folder)
    ingotc("dequantize", model, "-o", folder / "model.safetensors", *flags)
    return folder


def write_blank_checkpoint(folder, settings):
    """Its weights are zeros, which take no time to write."""
    header, end = {}, 0
    for tensor in list_tensors(settings):
        offsets = [end, end := end + 2 * tensor.count]
        header[tensor.name] = {"dtype": "BF16", "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    folder.mkdir()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    write_json(folder / "config.json", make_config(settings) | {"eos_token_id": 299})
    write_json(folder / "tokenizer.json", make_tokenizer(300))
    return folder
