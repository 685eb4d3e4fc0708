"""Allocations and Vulkan calls that fail, and sessions that are used hard. The checks are in unit/."""

from dataclasses import replace

import pytest

from packs import read_pack, write_pack
from random_drafter import write_drafter

pytestmark = pytest.mark.heavy  # fault_test counts its own leaks


@pytest.mark.parametrize("with_drafter", [False, pytest.param(True, marks=pytest.mark.exhaustive)])
def test_every_allocation_and_vulkan_call_may_fail(ingot, roomy_model, compile_roomy, with_drafter, tmp_path):
    keys = {"draft": write_drafter(tmp_path / "drafter", roomy_model, layers=1)} if with_drafter else {}
    sections = read_pack(compile_roomy(**keys))
    pack = write_pack(tmp_path / "pieces.ingot", sections, piece_size=1 << 18)  # for two threads
    result = replace(ingot, name="fault_test").with_env(LP_NUM_THREADS=0)(pack)
    assert "[  PASSED  ] 3 test(s)" in result.stderr


def test_a_used_recurrence_equals_a_new_one(ingot, family_pack):
    assert "[  PASSED  ] 1 test(s)" in replace(ingot, name="reuse_test")(family_pack("qwen3_5")).stderr


def test_a_used_session_equals_a_new_one(ingot, tiny_pack):
    assert "[  PASSED  ] 1 test(s)" in replace(ingot, name="reuse_test")(tiny_pack).stderr
