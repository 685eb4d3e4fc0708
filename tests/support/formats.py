"""Mixes of weight formats, so that one model can test many."""

MATRICES = "embed_tokens", "q_proj", "k_proj", "v_proj", "o_proj", "[gu]*_proj", "down_proj", "lm_head"


def by_matrix(*formats):
    return dict(zip(MATRICES, formats, strict=True))


def as_rules(mix, layer=None):
    rules = [{"tensors": name if name == "lm_head" else f"*.{name}", "format": mix[name]} for name in mix]
    return rules if layer is None else [rule | {"layers": layer} for rule in rules[1:-1]]


# Together these have every format but MLC's two.
SOME_FORMATS = by_matrix("iq4", "q4_offset", "q3", "q6_fine", "q8_channel", "pal6", "q5", "q8")
OTHER_FORMATS = by_matrix("q5_offset", "pal4", "q6", "q6", "pal8", "q4", "nl5", "nl4")
SUPERBLOCK_FORMATS = by_matrix("nl4", "q5_k", "nl3", "mxfp4", "q3_k", "iq4_xs", "q4_k", "q6_k")
