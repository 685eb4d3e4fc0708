"""Which device, queue and variant the runtime takes on GPUs that the tests do not have."""

from dataclasses import replace

import pytest

from checkpoints import write_blank_checkpoint
from gpus import COMPUTE, DISCRETE, GRAPHICS, TRANSFER, Gpu, compile_on, load_on
from programs import BUILD
from random_checkpoint import PRESETS
from spoilt import changed_pack

pytestmark = pytest.mark.heavy

AMD, APPLE, ARM, INTEL, MESA, QUALCOMM = 0x1002, 0x106B, 0x13B5, 0x8086, 0x10005, 0x5143
AMD_ON_WINDOWS = 1  # its VkDriverId

RADEON = Gpu(AMD, (32, 64), DISCRETE, "Radeon", AMD_ON_WINDOWS, matrix=(16, 16, 16), shared_kib=64)
IRIS = Gpu(INTEL, (8, 32), name="Iris", most_subgroups=56, shared_kib=64)
GPUS = {
    "RDNA 1 on Windows": (RADEON, "subgroup32"),
    "RDNA 2 on Windows": (replace(RADEON, signed_dots=1), "subgroup32-int8"),
    "RDNA 3 on Windows": (replace(RADEON, signed_dots=1, mixed_dots=1), "coopmat32"),
    "GCN card": (Gpu(AMD, (64, 64), DISCRETE), "subgroup64-discrete"),
    "GCN in an APU": (Gpu(AMD, (64, 64)), "subgroup64"),
    "Intel UHD": (IRIS, "subgroup16-intel"),
    "Intel Arc A": (replace(IRIS, type=DISCRETE, signed_dots=1, matrix=(8, 8, 16)), "subgroup16-intel-int8"),
    "Intel Arc B": (replace(IRIS, type=DISCRETE, subgroups=(16, 32), matrix=(8, 16, 16)), "coopmat16-intel"),
    "Apple on MoltenVK": (Gpu(APPLE, (4, 32), pins=0), "subgroup32"),
    "Intel on MoltenVK": (replace(IRIS, pins=0), "portable"),
    "Apple on Linux": (Gpu(MESA, (32, 32)), "subgroup32"),
    "Adreno": (Gpu(QUALCOMM, (64, 128), most_subgroups=16), "subgroup64"),
    "Adreno without size control": (Gpu(QUALCOMM, (64, 64), states_sizes=0), "portable"),
    "Mali": (Gpu(ARM, (16, 16), threads=512), "subgroup16"),
    "few subgroups in a workgroup": (Gpu(0, (16, 32), most_subgroups=8), "subgroup16"),
}


@pytest.fixture(scope="module")
def flagship(ingotc, tmp_path_factory):
    """One layer of MiniCPM5-2B's shape, for every Vulkan target."""
    folder = tmp_path_factory.mktemp("flagship")
    settings = replace(PRESETS["minicpm5-2b"], layers=1, tied=True, context=4096)
    model, pack = write_blank_checkpoint(folder / "model", settings), folder / "model.ingot"
    ingotc("compile", model, "-o", pack, "--quantization", "q4f16_1")
    yield pack
    pack.unlink()


@pytest.mark.parametrize("name", GPUS)
def test_each_gpu_takes_its_variant(flagship, name):
    gpu, variant = GPUS[name]
    chosen = load_on(flagship, gpu)
    assert (chosen["variant"], chosen["notices"]) == (variant, [])
    assert bool(chosen["pinned"]) == (gpu.pins and variant != "portable")


ON_MESA = {
    "vangogh": "subgroup32-int8",
    "navi31": "coopmat32",
    "renoir": "subgroup64",
    "polaris10": "subgroup64-discrete",
    "adreno740": "subgroup64",
    "m1": "subgroup32",
}


@pytest.mark.skipif(BUILD.name == "sanitized", reason="the drivers bring their own C library")
@pytest.mark.parametrize("gpu", ON_MESA)
def test_real_drivers_compile_their_variant_without_spills(flagship, gpu):
    variant, kernels = compile_on(gpu, flagship)
    assert variant == ON_MESA[gpu]
    assert {"decode", "prefill512"} <= {kernel.program for kernel in kernels}
    assert all(kernel.registers for kernel in kernels)
    assert not [kernel for kernel in kernels if kernel.spills]


@pytest.mark.skipif(BUILD.name == "sanitized", reason="the drivers bring their own C library")
@pytest.mark.parametrize("quantization", ["nl3", "nl4", "nl5", "q6", "q8"])
def test_the_formats_that_auto_mixes_do_not_spill(ingotc, flagship, quantization):
    pack, gpus = flagship.with_name("other.ingot"), ("vangogh", "navi31", "renoir", "adreno740", "m1")
    ingotc("compile", flagship.with_name("model"), "-o", pack, "--quantization", quantization)
    assert not [(gpu, kernel) for gpu in gpus for kernel in compile_on(gpu, pack)[1] if kernel.spills]
    pack.unlink()


def test_a_gpu_with_mesas_vendor_id_skips_a_released_packs_cpu_variant(tiny_pack, tmp_path):
    def ask_for_no_type(variant):
        kept = [each for each in variant.requirements if (each["kind"], each["a"], each["b"]) != (4, 0, 16)]
        assert len(kept) == len(variant.requirements) - 1
        variant.requirements = kept

    changes = {"lavapipe": ask_for_no_type, "other": ask_for_no_type}
    pack = changed_pack(tiny_pack, tmp_path / "released.ingot", changes, keep_original=False)
    assert load_on(pack, Gpu(MESA, (32, 32)))["variant"] == "other"


def test_a_better_device_is_passed_over_with_a_notice(flagship):
    chosen = load_on(flagship, IRIS, replace(RADEON, memory_kib=1024))
    (notice,) = chosen["notices"]
    assert chosen["device"] == "Iris"
    assert notice.startswith("trying Iris, because Radeon cannot run") and "1 MiB are free" in notice


def test_the_error_is_the_best_devices(flagship):
    error = load_on(flagship, replace(IRIS, threads=64), replace(RADEON, memory_kib=1024))["error"]
    assert error.startswith("Radeon cannot run") and "1 MiB are free" in error


@pytest.mark.parametrize(
    ("queues", "chosen"),
    [
        ([(GRAPHICS | COMPUTE, 64), (TRANSFER, 64), (COMPUTE, 64), (COMPUTE, 64)], 2),
        ([(COMPUTE, 0), (GRAPHICS | COMPUTE, 64)], 1),
        ([(GRAPHICS, 64), (GRAPHICS | COMPUTE, 0)], 1),
    ],
)
def test_the_queue_has_timestamps_and_no_graphics_if_it_can(flagship, queues, chosen):
    assert load_on(flagship, replace(RADEON, queues=queues))["queue"] == chosen
