"""What a release wrote opens in every later one. Never regenerate the files in released/: add to them.

Each pack is a random one-layer model. Its .npz has what transformers gives for MESSAGE: the ids, and the
logits of greedy steps after them. The saved reference is for gates/test_verify.py.
"""

import numpy as np
import pytest

from check_logits import BOUND
from programs import ROOT
from reference import relative_l2

MESSAGE = "Hello, 世界"
PACKS = sorted(ROOT.glob("tests/released/*.ingot"))


@pytest.mark.heavy
@pytest.mark.parametrize("pack", PACKS, ids=lambda path: path.stem)
def test_a_released_pack_still_runs(ingot, pack, tmp_path):
    expected, path = np.load(pack.with_suffix(".npz")), tmp_path / "logits.npy"
    flags = "--temperature", 0, "--max-tokens", len(expected["logits"]), "--ignore-stop", "--logits", path
    reply = ingot.json("run", pack, "-p", MESSAGE, *flags, "--json")
    assert reply["prompt_tokens"] == expected["prompt"].tolist()
    assert relative_l2(np.load(path), expected["logits"]).max() <= BOUND
