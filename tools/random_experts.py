"""What random_family.py does for a mixture of experts."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from random_checkpoint import Tensor

# The types whose published checkpoints have tensors for each expert, with the names of its gate, up and down.
SINGLE_EXPERTS = {"qwen3_moe": ("gate_proj", "up_proj", "down_proj"), "lfm2_moe": ("w1", "w3", "w2")}
ROUTERS = (".gate.weight", ".router.weight", ".router.proj.weight")
RESIDUAL_WRITERS = (".o_proj", ".out_proj", ".down_proj", ".w2")


def as_published(model_type: str, tensor: Tensor) -> Iterator[Tensor]:
    scope, _, name = tensor.name.rpartition(".experts.")
    if not scope or model_type not in SINGLE_EXPERTS:
        yield tensor
        return
    modules = SINGLE_EXPERTS[model_type][2:] if name == "down_proj" else SINGLE_EXPERTS[model_type][:2]
    experts, rows, columns = tensor.shape
    for expert in range(experts):
        for module in modules:
            own = f"{scope}.experts.{expert}.{module}.weight"
            yield replace(tensor, name=own, shape=(rows // len(modules), columns))


def make_routers_decisive(path: Path, model_type: str, hidden_size: int) -> None:
    """Leaves no near ties between experts, which rounding to f16 could turn round.

    The first channels of a token's embedding rank the experts, in even steps. No layer writes to them, every
    norm treats them alike, and each router reads little else, in an order of its own.
    """
    tensors, generator = load_file(path), torch.Generator().manual_seed(0)
    experts = next(len(tensor) for name, tensor in tensors.items() if name.endswith(ROUTERS))
    (embedding,) = (tensor for name, tensor in tensors.items() if name.endswith("embed_tokens.weight"))
    step = 3 * embedding.float().std().item() / experts
    ranks = torch.rand(len(embedding), experts, generator=generator).argsort()
    embedding[:, :experts] = (ranks - (experts - 1) / 2) * step
    for name, tensor in sorted(tensors.items()):
        if name.endswith(ROUTERS):
            tensor *= 0.01
            tensor[torch.randperm(experts, generator=generator), torch.arange(experts)] = 1 / step
        elif name.endswith(("expert_bias", "router.bias")):  # one expert is always chosen, or never
            tensor[:] = 0
            tensor[1] = 2 if name.endswith("expert_bias") else -30
        elif any(writer in name for writer in RESIDUAL_WRITERS):
            has_output_last = name.endswith("bias") or (model_type == "gpt_oss" and tensor.ndim == 3)
            tensor.narrow(-1 if has_output_last else -2, 0, experts).zero_()
        elif tensor.shape == (hidden_size,):
            tensor[:experts] = tensor[0].item()
    save_file(tensors, path, {"format": "pt"})
