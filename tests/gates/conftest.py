import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def tiny_pack(tiny_pack, tmp_path_factory):
    """A copy, since a gate would record its failures in the manifest that other tests publish."""
    return Path(shutil.copy(tiny_pack, tmp_path_factory.mktemp("gated")))
