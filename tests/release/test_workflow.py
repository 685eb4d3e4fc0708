"""Runs the scripts of the GitHub Actions workflow in a user's repository, with a folder as the release."""

import hashlib
import json
import os
import shutil
import subprocess

import pytest
import yaml

from programs import BUILD, ROOT, on_lavapipe

WORKFLOW = yaml.safe_load((ROOT / ".github/workflows/packs.yml").read_text())

GH = """#!/bin/bash -e
case $2 in
view) test -d "$RELEASES/$3" ;;
create) mkdir -p "$RELEASES/$3" ;;
upload) cp "${@:5}" "$RELEASES/$3" ;;
download) mkdir -p "$7" && cp "$RELEASES/$3"/$5 "$7" ;;
esac
"""


class Runner:
    def __init__(self, folder):
        self.folder = folder
        self.repository = folder / "repository"
        (self.repository / "recipes").mkdir(parents=True)
        (folder / "gh").write_text(GH)
        (folder / "gh").chmod(0o755)

    def job(self, name, **env):
        """Runs the steps that have an id in a fresh checkout, and returns their outputs and their ids."""
        checkout, output = self.folder / "checkout", self.folder / "output"
        shutil.rmtree(checkout, ignore_errors=True)
        shutil.copytree(self.repository, checkout)
        output.write_text("")
        env |= {"RELEASE": WORKFLOW["env"]["RELEASE"], "RELEASES": self.folder, "GITHUB_OUTPUT": output}
        path = f"{self.folder}:{BUILD / 'bin'}:{os.environ['PATH']}"
        env = on_lavapipe("ingotc").with_env(**env, PATH=path).environment()
        outputs, done = {}, []
        for step in WORKFLOW["jobs"][name]["steps"]:
            if "id" not in step or (
                "!steps.check.outputs.current" in step.get("if", "") and "current" in outputs
            ):
                continue
            subprocess.run(["bash", "-ec", step["run"]], cwd=checkout, env=env, check=True)
            outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
            done.append(step["id"])
        return outputs, done

    def run(self):
        """Returns the names of the packs that it published."""
        published = []
        for name in json.loads(self.job("plan")[0]["names"]):
            env = {
                key: value.replace("${{ matrix.name }}", name)
                for key, value in WORKFLOW["jobs"]["pack"]["env"].items()
            }
            if "publish" in self.job("pack", **env | {"HF_TOKEN": None})[1]:
                published.append(name)
        self.job("catalog")
        return published


@pytest.mark.heavy
def test_only_what_changed_is_compiled_verified_and_published(random_model, tmp_path):
    runner, release = Runner(tmp_path), tmp_path / "packs"
    recipe = {
        "weights": str(random_model(layers=1, spare_rows=3)),
        "targets": ["lavapipe"],
        "context_window_size": 48,
        "prefill_chunk_size": 16,
        "verify": {"text_tokens": 96},
    }
    for name in ["one", "two"]:
        (runner.repository / f"recipes/{name}.yaml").write_text(json.dumps(recipe | {"name": name}))
    assert runner.run() == ["one", "two"]
    (runner.repository / "recipes/two.yaml").write_text(json.dumps(recipe))
    assert runner.run() == ["two"]

    packs = json.loads((release / "catalog.json").read_text())["packs"]
    assert list(packs) == ["one", "two"]
    for name, entry in packs.items():
        (verdict,) = json.loads((release / entry["manifest"]).read_text())["gates"]["verify"]
        actual = hashlib.sha256((release / f"{name}.ingot").read_bytes()).hexdigest()
        assert verdict["passed"] and verdict["pack_sha256"] == entry["sha256"] == actual
