"""tools/compare.py against a mock peer, and the report that is made from its figures."""

import json
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from programs import ROOT

# It is slow on an empty shader cache, and a little different on each later run.
PEER = """
import os, pathlib
assert os.environ["MESA_SHADER_CACHE_DIR"] == os.environ["__GL_SHADER_DISK_CACHE_PATH"]
cache = pathlib.Path(os.environ["MESA_SHADER_CACHE_DIR"])
run = len(list(cache.iterdir()))
(cache / str(run)).touch()
print("loading 1 model")
print("first-token    %9.2f s" % [3.1, 0.9, 0.5, 0.6][run], flush=True)
print("tg128          %9.1f tok/s (min 1.0, max 999.0)" % (100 + run))
"""

# An ingot whose sixth token differs on every run.
UNREPEATABLE_INGOT = """
import json, os, sys
count = next((int(flag.split("=")[1]) for flag in sys.argv if flag.startswith("--max-tokens")), 0)
tokens = [os.getpid() if "--tokens=2" in sys.argv and index == 1 else 0 for index in range(count)]
bench = {"variant": "v", "device": "d", "memory_bytes": 1, "first-token": 1}
print(json.dumps({"context_window_size": 4, "tokens": tokens, **bench}))
"""

RESULTS = {
    "pack": {"variants": [{"bytes_per_position": 250_000}]},
    "peer": {"name": "other", "figures": {"tg128": 400, "pp1024": 25000, "first-token-warm": 0.6}},
    "variants": [
        {
            "name": "fast",
            "device": "Some GPU",
            "memory_bytes": 1500 << 20,
            "figures": {"tg128": 1000, "tg128-top-p": 960, "pp1024": 50000, "first-token-warm": 0.2},
            "repeatable": {"steps": 10000, "same": True},
        },
        {"name": "plain", "device": "Some GPU", "figures": {"tg128": 500}},
    ],
}


def tool(name, *arguments, status=0, env=None):
    # Only the chart may need more than the standard library.
    isolation = [] if "--chart" in arguments else ["-S"]
    command = [sys.executable, *isolation, ROOT / "tools" / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == status, done.stderr
    return done.stdout


@pytest.fixture
def compare(ingot, tmp_path):
    def run(*arguments, status=0):
        output = tmp_path / "results.json"
        flags = ["-o", output, "--ingot", ingot.path, *arguments]
        tool("compare.py", *flags, status=status, env=ingot.environment())
        return json.loads(output.read_text())

    return run


@pytest.mark.heavy
@pytest.mark.exhaustive
def test_measures_both_sides(compare, random_model, compile_pack, tmp_path):
    model = random_model(layers=1)
    pack = compile_pack(model, "--target", "lavapipe", context_window_size=128, prefill_chunk_size=8)
    peer = shlex.join([sys.executable, "-c", PEER])
    results = compare(pack, "--peer", peer, "--only=tg128,pp4096", "--repeats=1", "--same-tokens=130")

    assert results["peer"]["figures"] == {"tg128": 101, "first-token-cold": 3.1, "first-token-warm": 0.6}
    [variant] = results["variants"]
    assert variant["name"] == "lavapipe"
    assert set(variant["figures"]) == {"tg128", "tg128-top-p", "first-token-cold", "first-token-warm"}
    assert all(value > 0 for value in variant["figures"].values())
    assert variant["repeatable"] == {"steps": 130, "same": True}
    assert any("skipped pp4096" in notice for notice in variant["notices"])
    assert "| tokens/s | peer | lavapipe |\n" in tool("compare_report.py", tmp_path / "results.json")


@pytest.mark.heavy
def test_a_failure_does_not_cost_the_other_figures(compare, tiny_pack, tmp_path):
    results = compare(tiny_pack, "--peer=echo hello", "--variant=absent", "--plain=lavapipe", status=1)
    absent, lavapipe = results["variants"]
    assert "printed no figure" in results["peer"]["error"]
    assert "no variant 'absent'" in absent["error"]
    assert set(lavapipe["figures"]) == {"first-token-cold", "first-token-warm"}
    assert "**absent failed:**" in tool("compare_report.py", tmp_path / "results.json")


def test_finds_the_step_at_which_two_runs_differ(compare, tmp_path):
    program = tmp_path / "ingot"
    program.write_text(f"#!{sys.executable}{UNREPEATABLE_INGOT}")
    program.chmod(0o755)
    results = compare("pack", "--ingot", program, "--same-tokens=10", status=1)
    assert results["peer"] is None
    assert results["variants"][0]["repeatable"] == {"steps": 10, "same": False, "first_difference": 5}


def test_the_report_has_ratios_shares_and_a_chart(tmp_path):
    results, chart = tmp_path / "results.json", tmp_path / "chart.svg"
    results.write_text(json.dumps(RESULTS))
    # A decoding step reads 1.584 GB of weights and 64 positions of 250 kB, which is 1.6 GB.
    limits = ["--bandwidth=3200", "--token-gb=1.584", "--tflops=500", "--token-gflop=4"]
    lines = tool("compare_report.py", results, *limits, "--chart", chart).splitlines()
    assert lines[0] == "| tokens/s | other | fast | plain | limit |"
    assert lines[2:7] == [
        "| `tg128` | 400 (20%) | 1,000 (**2.50x**, 50%) | 500 (**1.25x**, 25%) | 2,000 |",
        "| `tg128-top-p` |  | 960 (96% of greedy, 48%) |  | 2,000 |",
        "| `pp1024` | 25,000 (20%) | 50,000 (**2.00x**, 40%) |  | 125,000 |",
        "| `first-token-warm` | 0.60 s | 0.20 s (**3.00x**) |  |  |",
        "| GPU memory |  | 1,500 MiB |  |  |",
    ]
    assert "fast gave the same tokens in two runs of 10,000 steps with one seed." in lines
    texts = set(ElementTree.parse(chart).getroot().itertext())
    assert {"other", "fast", "Decode (tokens/s)", "1,000  (2.5x)"} <= texts


def test_the_report_needs_no_peer(tmp_path):
    results = tmp_path / "results.json"
    results.write_text(json.dumps(RESULTS | {"peer": None}))
    assert "| `tg128` | 1,000 | 500 |\n" in tool("compare_report.py", results)
