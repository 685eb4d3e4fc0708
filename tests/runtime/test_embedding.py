"""libingot inside an app that has its own Vulkan device, frames and files."""

import json
from pathlib import Path

import pytest

from programs import on_lavapipe
from scenes import assert_replies, bury, expected_reply, numbers
from variants import write_target


@pytest.fixture
def app():
    return on_lavapipe("embedded_app")


def frames(app, pack, milliseconds):
    """The made-up times of each frame's dispatches, and the ends of the prompt's chunks."""
    output = app("frames", pack, milliseconds).stdout
    assert_replies(output, pack, 1)
    before, *each = output.split("frame\n")
    assert not numbers(before, "submit")
    submissions = [numbers(frame, "submit") for frame in each]
    assert all(len(frame) == 1 for frame in submissions)  # none from a poll, or while the GPU is busy
    return [frame[0] for frame in submissions], [end for (end,) in numbers(output, "prompt1")]


def test_each_frame_gets_what_fits_the_budget(app, tiny_pack):
    slices, _ = frames(app, tiny_pack, 7.5)
    assert max(map(sum, slices)) == 7
    late = slices[-10:-1]  # every kernel has been timed
    assert all(sum(one) + following[0] > 7.5 for one, following in zip(late, slices[-9:], strict=True))


def test_a_budget_under_one_dispatch_makes_progress_in_small_chunks(app, tiny_pack):
    slices, chunks = frames(app, tiny_pack, 0.5)
    assert set(map(len, slices)) == {1} and chunks == [8, 16, 24, 32, 40]


def test_a_large_budget_takes_full_chunks_and_several_tokens_a_frame(app, tiny_pack):
    slices, chunks = frames(app, tiny_pack, 500)
    each_alone, _ = frames(app, tiny_pack, 0.5)
    assert chunks == [16, 32, 40] and max(map(len, slices)) > len(each_alone) / 12


def test_a_slow_gpu_gets_slices_without_a_budget(app, random_model, compile_pack, tmp_path):
    target = write_target(tmp_path, "lavapipe", name="anywhere", device_type=0)  # the kernels of tiny_pack
    model = random_model(layers=1, spare_rows=3)
    pack = compile_pack(model, "--target", target, context_window_size=48, prefill_chunk_size=16)
    output = app("slow", pack, "timestamps").stdout
    assert_replies(output, pack, 1, 50)
    slices = numbers(output.partition("timed\n")[2], "submit")
    assert all(slices) and 4 * 40 <= max(map(sum, slices)) * 40 <= 200  # milliseconds
    assert_replies(app("slow", pack, "clock").stdout, pack, 1, 50)


def test_a_budget_survives_changes_new_replies_and_device_loss(app, tiny_pack):
    assert_replies(app("interruptions", tiny_pack).stdout, tiny_pack, 1, 50)
    assert expected_reply(tiny_pack, 1) != expected_reply(tiny_pack, 50)


def test_sessions_and_frames_share_a_queue_under_the_apps_lock(app, tiny_pack):
    assert_replies(app("threads", tiny_pack, "shared").stdout, tiny_pack, 1, 50)


def test_needs_go_into_the_apps_own_structures(random_model, compile_pack, tmp_path):
    targets = ("--target", "nvidia", "--target", write_target(tmp_path, "coopmat8"), "--target", "lavapipe")
    pack = compile_pack(random_model(layers=1, spare_rows=3), *targets, context_window_size=16)
    extensions = on_lavapipe("embedded_app", 8)("chain", pack).stdout.split()
    assert extensions == ["VK_KHR_push_descriptor", "VK_KHR_cooperative_matrix"]


def test_mistakes_with_the_apps_device_are_named(app, tiny_pack):
    causes = ["needs shaderInt64, which the app has not enabled", "instance", "api_version", "or queue"]
    causes += ["queue family 9", "unlock_queue", "not both"]
    for cause, message in zip(causes, app("mistakes", tiny_pack).stdout.splitlines(), strict=True):
        assert cause in message


def test_portability_drivers_are_listed_and_get_their_extension(ingot, app, tiny_pack, tmp_path):
    manifest = json.loads(Path(ingot.env["VK_DRIVER_FILES"]).read_text())
    manifest["file_format_version"] = "1.0.1"
    manifest["ICD"]["is_portability_driver"] = True  # as MoltenVK's says
    driver = tmp_path / "driver.json"
    driver.write_text(json.dumps(manifest))
    drivers = {"VK_DRIVER_FILES": driver, "VK_ICD_FILENAMES": driver}
    assert "llvmpipe" in ingot.with_env(**drivers)("devices").stdout
    assert "vkCreateInstance" in app.with_env(**drivers).fails(
        "portability", tiny_pack, status=3
    )  # does not ask
    assert app("portability", tiny_pack).stdout.split() == ["VK_KHR_portability_subset"]


def test_a_pack_loads_from_inside_another_file(app, tiny_pack, tmp_path):
    archive, offset, size = bury(tiny_pack, tmp_path)
    for given_size in (size, 0):
        assert_replies(app("descriptor", tiny_pack, archive, offset, given_size).stdout, tiny_pack, 1)
    for cause, *place in [
        ("not an Ingot pack", archive, offset - 1, size),
        ("truncated", archive, offset, size - 1),
        ("do not fit", archive, offset + 100, size),
        ("do not fit", archive, 2**64 - 1, 2),
        ("is not a file", tmp_path, 0, 0),
        ("Bad file descriptor", tmp_path / "missing", 0, 0),
    ]:
        assert cause in app.fails("descriptor", tiny_pack, *place)


def test_the_example_draws_frames(ingot, tiny_pack):
    reply = ingot.json("run", tiny_pack, "--raw", "-p", "Once", "-n", 16, "--seed", 0, "--json")
    assert on_lavapipe("example_frames")(tiny_pack, "Once").stdout == reply["text"] + "\n"
