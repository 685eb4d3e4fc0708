"""Runs the built programs, and chooses the Vulkan driver that they see."""

import json
import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("INGOT_BUILD", ROOT / "build")).resolve()
TIME_LIMIT = 600  # seconds; only a hang takes this long

# A sanitizer's report must not pass for an ordinary failure, whose status is 1.
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "exitcode=99:verify_asan_link_order=0",
    "UBSAN_OPTIONS": "exitcode=99:print_stacktrace=1",
}

LOG_SETTINGS = ["debug_action = VK_DBG_LAYER_ACTION_LOG_MSG", "report_flags = error,warn"]
# Each release of the layers has its own words for checking synchronization.
DEBIAN_LAYER_SETTINGS = ("enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",)
RECENT_LAYER_SETTINGS = ("validate_sync = true", "syncval_shader_accesses_heuristic = true")


@dataclass(frozen=True)
class Program:
    """A built program and its environment, in which None removes a variable."""

    name: str
    env: dict = field(default_factory=dict)
    layer_settings: tuple = ()  # if any, it runs under the validation layers, and a message fails the test
    build: Path = BUILD

    @property
    def path(self):
        return self.build / "bin" / self.name

    def with_env(self, **env):
        return replace(self, env=self.env | env)

    def environment(self):
        merged = SANITIZER_OPTIONS | dict(os.environ) | self.env
        return {name: str(value) for name, value in merged.items() if value is not None}

    @contextmanager
    def validated(self):
        """Yields an environment to run it in and the layers' log, which must stay empty."""
        with tempfile.TemporaryDirectory() as scratch:
            log = Path(scratch, "validation.log")
            yield self.environment() | validation_environment(self.layer_settings, log), log
            messages = log.read_text(errors="replace") if log.exists() else ""
        assert not messages, f"the validation layers reported:\n{messages[:6000]}"

    def hurried(self, arguments):
        """Calibration takes time and mixes formats, so only a test that names an effort or a size gets it."""
        rounds = arguments[:1] in (["compile"], ["dequantize"]) or "--simulate" in arguments
        names_effort = any(re.search("(--|=|^)(effort|bits_per_weight)=", each) for each in arguments)
        if self.name != "ingotc" or not rounds or names_effort:
            return arguments
        return [arguments[0], "--effort=fast", *arguments[1:]]

    def __call__(self, *arguments, input="", status=0, **options):
        """Runs it, expects `status` (None for any), and returns the CompletedProcess.

        The output is text, with line ends as they are, unless `input` is bytes.
        """
        with self.validated() as (environment, log):
            result = subprocess.run(
                [self.path, *self.hurried([*map(str, arguments)])],
                input=input if isinstance(input, bytes) else input.encode(),
                env=environment,
                capture_output=True,
                **{"timeout": TIME_LIMIT} | options,
            )
        # The recent layers announce their log on the program's own output.
        announcement = f"Validation Layer Info - Logging validation error to {log}\n"
        result.stdout = result.stdout.replace(announcement.encode(), b"")
        result.stderr = result.stderr.decode(errors="replace")
        assert status in (None, result.returncode), f"exit status {result.returncode}:\n{result.stderr}"
        if not isinstance(input, bytes):
            result.stdout = result.stdout.decode()
        return result

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, **options).stdout)

    def fails(self, *arguments, status=1, **options):
        """Expects a failure, and returns its message."""
        return self(*arguments, status=status, **options).stderr


def validation_environment(layer_settings, log):
    if not layer_settings:
        return {}
    settings = log.with_name("vk_layer_settings.txt")
    lines = [*layer_settings, *LOG_SETTINGS, f"log_filename = {log}"]
    settings.write_text("".join(f"khronos_validation.{line}\n" for line in lines))
    return {"VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation", "VK_LAYER_SETTINGS_PATH": str(settings)}


def mesa_folder():
    """The conda-forge environment that `./dev test` makes: a recent lavapipe and SPIRV-Tools."""
    if not os.environ.get("INGOT_MESA"):
        pytest.skip("INGOT_MESA does not name an environment with a recent lavapipe")
    return Path(os.environ["INGOT_MESA"])


def on_lavapipe(name, subgroup_size=None):
    """The program on the system's lavapipe or, given a subgroup size from 4 to 32, on the recent one.

    Only the recent one has cooperative matrices.
    """
    prefix = mesa_folder() if subgroup_size else Path("/usr")
    manifest = next(prefix.glob("share/vulkan/icd.d/lvp_icd*.json"), None)
    if not manifest:
        pytest.skip(f"{prefix} has no lavapipe")
    env = {
        "VK_ICD_FILENAMES": manifest,
        "VK_DRIVER_FILES": manifest,
        "LP_NATIVE_VECTOR_WIDTH": subgroup_size and subgroup_size * 32,
        "NODEVICE_SELECT": 1,  # Mesa's implicit layer looks for a display
        # Once the loader has unloaded a driver, whatever its globals held looks like a leak.
        "LD_PRELOAD": json.loads(manifest.read_text())["ICD"]["library_path"],
        "LSAN_OPTIONS": f"print_suppressions=0:suppressions='{ROOT}/tests/support/driver_leaks.supp'",
    }
    if os.environ.get("INGOT_VALIDATE") == "0":
        return Program(name, env)
    # Debian's layers predate cooperative matrices, so each driver goes with the layers of its own age.
    layers = prefix / "share/vulkan/explicit_layer.d"
    if not subgroup_size or not layers.is_dir():
        return Program(name, env, DEBIAN_LAYER_SETTINGS)
    env |= {"VK_LAYER_PATH": layers, "LD_LIBRARY_PATH": prefix / "lib"}
    return Program(name, env, RECENT_LAYER_SETTINGS)


def on_unreliable_device(program):
    """Files in its working folder make the device misbehave. See fakes/unreliable_device.c."""
    return program.with_env(LD_PRELOAD=f"{program.env['LD_PRELOAD']}:{BUILD}/lib/libunreliable_device.so")
