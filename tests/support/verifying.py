"""What the tests of `ingotc verify` share."""

import json
import shutil

from programs import on_lavapipe

TINY = {"layers": 1, "spare_rows": 3}  # the shape of tiny_pack, whose kernels are then compiled once
FLAGS = ("--target", "lavapipe", "--set=context_window_size=48", "--set=prefill_chunk_size=16")
SHORT = "--set=verify.text_tokens=96"
BRIEF = "--set=verify={text_tokens: 48, prompts: [{raw: Hi, max_tokens: 4}]}"


def verify(*arguments, status=0):
    return on_lavapipe("ingotc")("verify", *arguments, status=status)


def report(*arguments, **options):
    return json.loads(verify(*arguments, "--json", **options).stdout)


def failed(report):
    return {name for name, gate in report["gates"].items() if not gate["passed"]}


def with_config(model, folder, **changes):
    shutil.copytree(model, folder)
    for path in folder.glob("*config.json"):
        path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return folder
