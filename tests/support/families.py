"""Packs of the tiny checkpoints that tools/random_family.py writes."""

from variants import write_target

VOCABULARY = 331


def compile_family(ingotc, model, folder, variant, target=None, **keys):
    """Keyword arguments set keys of the recipe, and `target` those of the target file."""
    pack, keys = folder / "model.ingot", {"quantization": "q0f16", "context_window_size": 200} | keys
    flags = (f"--set={key}={value}" for key, value in keys.items())
    ingotc("compile", model, "-o", pack, "--target", write_target(folder, variant, **target or {}), *flags)
    return pack


def runner(ingot, pack, *flags):
    """What check_logits.py calls a Runner."""
    return lambda arguments, text: ingot(arguments[0], pack, *arguments[1:], *flags, input=text).stdout
