"""The pipeline cache that `ingot` keeps through the C API. Lavapipe's holds only the driver's header."""

import shutil

import pytest

from programs import on_lavapipe
from verifying import BRIEF, TINY

RUN = ("--tokens", "1,2", "--max-tokens", 2, "--temperature", 0, "--json", "--verbose")


@pytest.fixture
def uses_cache(ingot, tmp_path):
    return lambda pack: (
        "using a pipeline cache" in ingot.with_env(INGOT_CACHE=tmp_path)("run", pack, *RUN).stderr
    )


def test_it_is_written_once_and_replaced_if_it_is_damaged(uses_cache, tiny_pack, tmp_path):
    assert not uses_cache(tiny_pack)
    (file,) = (tmp_path / "pipelines").iterdir()
    good, written = file.read_bytes(), file.stat()
    assert uses_cache(tiny_pack) and file.stat().st_ino == written.st_ino and written.st_mode & 0o077 == 0
    of_another_pack = bytes([good[0] ^ 1]) + good[1:]
    for damaged in good[:7], good[:-1] + bytes([good[-1] ^ 1]), of_another_pack:
        file.write_bytes(damaged)
        assert not uses_cache(tiny_pack) and file.read_bytes() == good


def test_a_folder_that_cannot_be_written_is_passed_over(uses_cache, tiny_pack, tmp_path):
    (tmp_path / "pipelines").touch()
    assert not uses_cache(tiny_pack)


def test_the_compilers_gates_keep_it_too(uses_cache, random_model, tiny_pack, tmp_path):
    pack = shutil.copy(tiny_pack, tmp_path)  # a verdict is recorded beside it
    ingotc = on_lavapipe("ingotc").with_env(INGOT_CACHE=tmp_path)
    ingotc("verify", pack, "--weights", random_model(**TINY), BRIEF)
    assert uses_cache(pack)
