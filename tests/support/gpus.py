"""Other vendors' GPUs: made-up ones, and Mesa's real drivers on its no-op kernel stubs.

To see a pack's registers and spills, with INGOT_DRIVERS set:
    PYTHONPATH=tests/support python -m gpus navi31 PACK
"""

import json
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

import pytest

from programs import BUILD, TIME_LIMIT, Program

INTEGRATED, DISCRETE = 1, 2
GRAPHICS, COMPUTE, TRANSFER = 1, 2, 4


@dataclass(frozen=True)
class Gpu:
    """What a made-up GPU states. It has every feature."""

    vendor: int
    subgroups: tuple  # the least and the most lanes
    type: int = INTEGRATED
    name: str = "GPU"
    driver: int = 0
    states_sizes: int = 1  # it has VK_EXT_subgroup_size_control
    pins: int = 1
    most_subgroups: int = 1024
    matrix: tuple = ()
    signed_dots: int = 0
    mixed_dots: int = 0
    threads: int = 1024
    shared_kib: int = 32
    memory_kib: int = 8 << 20
    queues: tuple = ((GRAPHICS | COMPUTE, 64),)  # each family's flags, and the bits of its timestamps


def load_on(pack, *gpus):
    """The chosen `device`, `variant`, `pinned` size and `queue`, or the `error`; and `notices`."""
    return Program("choice_driver").json(pack, input=json.dumps([asdict(gpu) for gpu in gpus]))


@dataclass(frozen=True)
class Kernel:
    program: str  # the first that uses it
    name: str
    registers: int
    spills: int  # in the driver's own unit


@dataclass(frozen=True)
class Driver:
    name: str
    stub: str
    registers: str  # the names of its statistics
    spills: str


RADV = Driver("radeon", "amdgpu", "VGPRs", "Spilled VGPRs")
TURNIP = Driver("freedreno", "freedreno", "Registers used", "STP Count")
HONEYKRISP = Driver("asahi", "asahi", "GPRs", "Spills")
STUBS = {
    **{
        chip: (RADV, {"AMDGPU_GPU_ID": chip})
        for chip in ("polaris10", "renoir", "vangogh", "navi31", "gfx1201")
    },
    "adreno740": (TURNIP, {"FD_GPU_ID": "740"}),
    "m1": (HONEYKRISP, {}),
}


def compile_on(gpu, pack):
    """The variant that a GPU of STUBS takes, and its Kernels as the real driver compiles them."""
    if not os.environ.get("INGOT_DRIVERS"):
        pytest.skip("INGOT_DRIVERS does not name a folder with Mesa's drivers and stubs")
    root, (driver, settings) = Path(os.environ["INGOT_DRIVERS"]), STUBS[gpu]
    manifest = str(root / f"usr/share/vulkan/icd.d/{driver.name}_icd.json")
    environment = os.environ | settings | {"VK_DRIVER_FILES": manifest, "MESA_SHADER_CACHE_DISABLE": "true"}
    # They need a newer C library than the system's, and so its own dynamic linker.
    libraries = root / "usr/lib/x86_64-linux-gnu"
    command = [libraries / "ld-linux-x86-64.so.2", "--library-path", f"{libraries}:/usr/lib/x86_64-linux-gnu"]
    command += ["--preload", libraries / f"lib{driver.stub}_noop_drm_shim.so"]
    command += [BUILD / "bin/statistics_driver", pack]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=TIME_LIMIT)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    return report["variant"], [
        Kernel(
            kernel["program"],
            kernel["name"],
            *map(kernel["statistics"].__getitem__, (driver.registers, driver.spills)),
        )
        for kernel in report["kernels"].values()
    ]


if __name__ == "__main__":
    variant, kernels = compile_on(*sys.argv[1:])
    print(variant, *kernels, sep="\n")
