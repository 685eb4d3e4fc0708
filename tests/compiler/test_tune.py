"""`ingotc tune` on lavapipe. Which candidate is fastest is never asserted."""

import shutil

import pytest

from programs import on_lavapipe

pytestmark = pytest.mark.heavy

SHORT = ("--set", "context_window_size=12", "--set", "prefill_chunk_size=8")


@pytest.fixture
def tuner():
    return on_lavapipe("ingotc")


@pytest.fixture
def shape(random_model, tmp_path):
    """A checkpoint without its weights."""
    folder = tmp_path / "shape"
    folder.mkdir()
    shutil.copy(random_model(layers=1) / "config.json", folder)
    return folder


def read_target(path):
    return dict(line.split(": ") for line in path.read_text().splitlines() if not line.startswith("#"))


def test_writes_a_target_that_a_recipe_can_name(tuner, ingot, shape, random_model, tmp_path):
    target, recipe, scratch = tmp_path / "mine.yaml", tmp_path / "recipe.yaml", tmp_path / "scratch"
    recipe.write_text("weights: shape\ntargets: [mine.yaml]\n")
    scratch.mkdir()
    tuner = tuner.with_env(TMPDIR=scratch)
    flags = "--target=portable", "--keys=attention_threads", "--json"
    report = tuner.json("tune", recipe, "-o", target, *flags, *SHORT)

    sweep, overall = report["sweeps"]
    candidates = {candidate["value"]: candidate for candidate in sweep["candidates"]}
    assert (report["name"], sweep["keys"], overall["keys"]) == ("mine", "attention_threads", "overall")
    assert "llvmpipe" in report["device"]
    assert all(candidates[value]["score"] > 0 for value in ("64", "128"))
    assert "the target allows 128" in candidates["256"]["dropped"]
    has_won = (sweep["chosen"], overall["chosen"]) == ("64", "tuned")
    changed = {"attention_threads": "64"} if has_won else {}
    assert read_target(target) == {"name": "mine", "base": report["base"], **changed}
    assert not list(scratch.iterdir())

    pack = tmp_path / "model.ingot"
    tuner("compile", recipe, "--weights", random_model(layers=1), "-o", pack, *SHORT)
    assert ingot.json("run", pack, "--tokens=1,2", "-n", 1, "--json")["variant"] == "mine"


@pytest.mark.exhaustive
def test_goes_on_from_a_target_file(tuner, shape, tmp_path):
    target = tmp_path / "mine.yaml"
    target.write_text("name: old\nbase: portable\nmax_threads: 256\n")
    (tmp_path / "as-a-reader-holds-it").hardlink_to(target)
    result = tuner(
        "tune",
        shape,
        "-o",
        target,
        "--target",
        target,
        "--name=new",
        "--keys=resident_groups,sampler_threads",
        *SHORT,
    )
    assert read_target(tmp_path / "as-a-reader-holds-it")["name"] == "old"
    assert "resident_groups does not apply" in result.stderr
    assert not result.stdout
    written = read_target(target)
    written.pop("sampler_threads", None)
    assert written == {"name": "new", "base": "portable", "max_threads": "256"}


def test_the_base_is_the_first_target_that_the_device_runs(tuner, shape, tmp_path):
    report = tuner.json("tune", shape, "-o", tmp_path / "cpu.yaml", "--keys=solo_tokens", "--json", *SHORT)
    assert report["base"] == "lavapipe"
    assert [candidate["score"] > 0 for candidate in report["sweeps"][0]["candidates"]] == [True] * 3


def test_the_check_of_each_candidates_logits(shape):
    assert "[  PASSED  ] 1 test(s)" in on_lavapipe("tune_test")(shape).stderr


def test_a_failure_leaves_the_old_file(tuner, shape, tmp_path):
    target = tmp_path / "mine.yaml"
    target.write_text("precious")
    assert "cannot run variant nvidia" in tuner.fails("tune", shape, "-o", target, "--target=nvidia", *SHORT)
    message = tuner.fails("tune", shape, "-o", target, "--target=portable", "--device=abacus", *SHORT)
    assert "no device matches 'abacus'" in message
    assert target.read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "name the target file"),
        (["-o", "mine.ingot"], 2, "must end in .yaml"),
        (["-o", "my gpu.yaml"], 2, "choose another with --name"),
        (
            ["-o", "mine.yaml", "--keys=gemm_rows,vendor_id"],
            2,
            "cannot tune 'vendor_id'; choose from matvec_",
        ),
        (["-o", "missing/mine.yaml"], 1, "cannot write missing/mine.yaml"),
        (["-o", "recipe.yaml"], 1, "would overwrite recipe.yaml"),
    ],
)
def test_refuses_before_it_starts(ingotc, shape, tmp_path, arguments, status, message):
    (tmp_path / "recipe.yaml").write_text(f"weights: {shape}\n")
    assert message in ingotc.fails("tune", "recipe.yaml", *arguments, status=status, cwd=tmp_path)
