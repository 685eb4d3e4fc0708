"""ingotc's command line, and the promise that a pack's bytes depend on nothing but its inputs."""

import json
import os
import pty
import resource
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from formats import OTHER_FORMATS, SOME_FORMATS, as_rules

pytestmark = pytest.mark.heavy

AWKWARD = {
    "vocab": 4000,
    "hidden": 200,
    "heads": 4,
    "head_dim": 48,
    "rope_factor": 8.0,
    "rope_original_context": 64,
}
EVERY_ENCODER = as_rules(SOME_FORMATS, layer=0) + as_rules(OTHER_FORMATS, layer=1)
FORMATS = {
    "q4f16_1": ("--quantization=q4f16_1",),
    "others": (
        "--quantization=q0f16",
        f"--set=quantization_rules={json.dumps(EVERY_ENCODER)}",
        "--target=nvidia",
    ),
}


@pytest.mark.parametrize("flags", FORMATS.values(), ids=FORMATS)
def test_threads_and_folders_leave_no_trace(ingotc, compile_pack, random_model, tmp_path, flags):
    expected = compile_pack(random_model(**AWKWARD), *flags).read_bytes()
    shutil.copytree(random_model(**AWKWARD), tmp_path / "moved")
    ingotc.with_env(MALLOC_PERTURB_=7)(
        "compile", "moved", "-o", "a.ingot", *flags, "--threads=7", cwd=tmp_path
    )
    assert (tmp_path / "a.ingot").read_bytes() == expected


@pytest.mark.parametrize("flags", FORMATS.values(), ids=FORMATS)
def test_another_c_compiler_gives_the_same_pack(ingotc, compile_pack, random_model, tmp_path, flags):
    if not os.environ.get("INGOT_OTHER_BUILD"):
        pytest.skip("INGOT_OTHER_BUILD does not name a build by another C compiler")
    other = replace(ingotc, build=Path(os.environ["INGOT_OTHER_BUILD"]))
    model, pack = random_model(**AWKWARD), tmp_path / "other.ingot"
    other("compile", model, "-o", pack, *flags, "--threads=1")
    assert pack.read_bytes() == compile_pack(model, *flags).read_bytes()


def test_dump(workbench):
    folder = workbench.folder / "new/dump"
    assert workbench.compile(None, "--dump", folder) == workbench.compile()
    assert any(folder.iterdir())


def test_an_input_is_never_overwritten(workbench, ingotc):
    recipe = workbench.write("weights: model\n")
    for path in [recipe, workbench.model / "model.safetensors", workbench.model / "tokenizer.json"]:
        before = path.read_bytes()
        assert "overwrite" in ingotc.fails("compile", recipe, "-o", path)
        assert path.read_bytes() == before


def test_an_output_that_cannot_be_written(workbench, ingotc):
    assert "not a regular file" in ingotc.fails("compile", workbench.model, "-o", workbench.folder)
    assert "missing/a.ingot" in ingotc.fails(
        "compile", workbench.model, "-o", workbench.folder / "missing/a.ingot"
    )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))

    old = workbench.compile()
    assert "too large" in ingotc.fails(
        "compile", workbench.model, "-o", workbench.output, preexec_fn=limit_file_size
    )
    assert workbench.output.read_bytes() == old and len(list(workbench.folder.iterdir())) == 3


def test_a_terminal_gets_a_progress_bar(ingotc, random_model, tmp_path):
    controller, terminal = pty.openpty()
    command = [
        ingotc.path,
        "compile",
        random_model(**AWKWARD),
        "--quantization=q0f16",
        "-o",
        tmp_path / "a.ingot",
    ]
    subprocess.run(command, stderr=terminal, check=True)
    shown = os.read(controller, 1 << 16).decode()
    os.close(controller)
    os.close(terminal)
    assert "\rpacking weights [########################] 100%" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "usage"),
        ("build x", "unknown command"),
        ("init", "name a recipe"),
        ("init a b", "unexpected argument 'b'"),
        ("compile a", "with -o"),
        ("compile a -o", "-o needs a value"),
        ("compile a -o b --fast", "unknown option --fast"),
        ("compile a -o b -x", "unknown option -x"),
        ("compile a -o b --threads 0", "--threads"),
        ("compile a -o b --set top_p", "KEY=VALUE"),
        ("compile model -o pack --quant q0f16", "unknown option --quant"),
        ("compile model -o -", "standard output"),
        ("tune model -o x.yaml --json=1", "takes no value"),
    ],
)
def test_wrong_usage(ingotc, arguments, message):
    result = ingotc(*arguments.split(), status=2)
    assert message in result.stderr and not result.stdout


def test_help_and_version(ingotc):
    assert "compile" in ingotc("--help").stdout
    assert "--dump" in ingotc("compile", "--help").stdout
    assert ingotc("--version").stdout.startswith("ingotc 0.")


def test_a_repository_name_without_its_prefix(ingotc):
    assert "hf:some-org/model" in ingotc.fails("init", "some-org/model")
