"""Fixtures that all tests share. Models and packs are made once in a session: copy one before changing it.

INGOT_BUILD        the build folder (build/)
INGOT_OTHER_BUILD  a build by another C compiler, whose packs must be the same
INGOT_TEST_DATA    other projects' configs and templates; tests that need them skip without it
INGOT_MESA         a conda-forge environment with mesa-lavapipe, spirv-tools and llama.cpp; likewise
INGOT_DRIVERS      a folder with Debian 13's mesa-vulkan-drivers and mesa-drm-shim unpacked; likewise
INGOT_JARS         a folder with the jars of jvm/pom.xml; likewise
INGOT_VALIDATE     0 turns the Vulkan validation layers off
"""

import functools
import os
from pathlib import Path

import pytest

import replies
from families import compile_family
from programs import ROOT, Program, mesa_folder, on_lavapipe
from random_checkpoint import write_checkpoint
from stub_variant import write_stub
from workbench import Workbench

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_addoption(parser):
    parser.addoption("--platforms", action="store_true", help="also run the tests marked `platforms`")
    parser.addoption("--exhaustive", action="store_true", help="also run the tests marked `exhaustive`")
    parser.addoption("--fuzz-seconds", type=int, default=0, help="how long each fuzzer runs")


def pytest_collection_modifyitems(config, items):
    left_out = [marker for marker in ("platforms", "exhaustive") if not config.getoption(marker)]
    items[:] = [item for item in items if not any(map(item.get_closest_marker, left_out))]


@pytest.fixture(scope="session")
def ingotc():
    return Program("ingotc")


@pytest.fixture(scope="session")
def ingot():
    """`ingot` on the system's lavapipe."""
    return on_lavapipe("ingot")


@pytest.fixture(scope="session")
def ingot_on():
    """ingot_on(subgroup_size) is `ingot` on the recent lavapipe, and ingot_on(None) on the system's."""
    return functools.partial(on_lavapipe, "ingot")


@pytest.fixture(scope="session")
def browser():
    """A browsing.Browser. Mark its tests `heavy`: the sanitizers see nothing of it."""
    from browsing import launch

    with launch() as launched:
        yield launched


@pytest.fixture(scope="session")
def mesa():
    return mesa_folder()


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("INGOT_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("INGOT_TEST_DATA does not name a folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def random_model(tmp_path_factory):
    """random_model(layers=3, tied=True) is a checkpoint's folder. See random_checkpoint.Settings."""

    @functools.cache
    def make(preset="small", **settings):
        return write_checkpoint(tmp_path_factory.mktemp("model"), preset, **settings)

    return make


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    """family("gemma3") is the folder of a tiny checkpoint. See random_family.TINY."""
    from random_family import TINY, write_family

    return functools.cache(lambda name: write_family(tmp_path_factory.mktemp(name), TINY[name]))


@pytest.fixture(scope="session")
def family_pack(ingotc, family, tmp_path_factory):
    """family_pack("gemma3") is its pack for lavapipe."""

    @functools.cache
    def make(name):
        return compile_family(
            ingotc, family(name), tmp_path_factory.mktemp("pack"), "lavapipe", prefill_chunk_size=8
        )

    return make


@pytest.fixture(scope="session")
def smollm2():
    """The folder of the real SmolLM2-135M-Instruct, in the Hugging Face cache."""
    from huggingface_hub import hf_hub_download

    # Each file is asked for by name, since a mirror may not list a repository.
    folder = Path(hf_hub_download(SMOLLM2, "model.safetensors")).parent
    for name in ["config", "generation_config", "tokenizer", "tokenizer_config", "special_tokens_map"]:
        assert Path(hf_hub_download(SMOLLM2, f"{name}.json")).parent == folder
    return folder


@pytest.fixture(scope="session")
def compile_pack(ingotc, tmp_path_factory):
    """compile_pack(source, "--target", "portable", context_window_size=64) is a pack's path.

    Keyword arguments set keys of the recipe.
    """

    @functools.cache
    def make(source, *flags, **keys):
        pack = tmp_path_factory.mktemp("pack") / "model.ingot"
        ingotc(
            "compile", source, "-o", pack, *flags, *(f"--set={key}={value}" for key, value in keys.items())
        )
        return pack

    return make


@pytest.fixture(scope="session")
def reference():
    """reference(checkpoint, quantization="q0f16").logits(tokens) is what transformers computes in fp32."""
    from reference import Reference  # torch takes seconds to import

    return functools.lru_cache(maxsize=4)(Reference)


@pytest.fixture
def workbench(ingotc, random_model, tmp_path):
    return Workbench(ingotc, tmp_path, random_model())


@pytest.fixture(scope="session")
def tiny_pack(random_model, compile_pack):
    """The quickest pack to load and run, for tests that are not about its kernels."""
    model = random_model(layers=1, spare_rows=3)
    return compile_pack(model, "--target", "lavapipe", context_window_size=48, prefill_chunk_size=16)


@pytest.fixture(scope="session")
def roomy_model(random_model):
    return random_model(layers=1, spare_rows=3, context=1024)


@pytest.fixture(scope="session")
def compile_roomy(roomy_model, compile_pack):
    """compile_roomy(**keys) is a pack like tiny_pack, with room for a conversation."""
    flags = ("--target", "lavapipe", "--quantization", "q0f16")
    return functools.partial(compile_pack, roomy_model, *flags, prefill_chunk_size=32)


@pytest.fixture(scope="session")
def roomy_pack(compile_roomy):
    return compile_roomy()


@pytest.fixture(scope="session")
def large_model(random_model):
    """Its weights are more than the 16 MiB of one piece of a download."""
    return random_model(layers=1, hidden=512, intermediate=6000)


@pytest.fixture(scope="session")
def web_pack(compile_roomy):
    """For lavapipe and for the browser, with a template that has thinking and tools."""
    keys = {"chat_template": ROOT / "tests/served.jinja", "prefill_chunk_size": 8}
    return compile_roomy("--target", "webgpu", **keys)


@pytest.fixture(scope="session")
def stub_pack(web_pack, tmp_path_factory):
    """It loads in the browser at once, and has no manifest. See stub_variant.py."""
    return write_stub(web_pack, tmp_path_factory.mktemp("stub") / "model.ingot")


@pytest.fixture(scope="session")
def large_pack(large_model, compile_pack):
    return compile_pack(large_model, "--target", "portable", "--quantization", "q0f16")


@pytest.fixture(scope="session")
def templated_model(random_model, tmp_path_factory, request):
    """templated_model("qwen3") is a checkpoint with a real template and its replies.ADDED_TOKENS."""

    @functools.cache
    def make(name):
        family, _, size = name.partition("-")
        if size:
            template = request.getfixturevalue("test_data") / family / size / "chat_template.jinja"
        else:
            template = replies.published_template(name)
        model = random_model(layers=1, spare_rows=len(replies.MINICPM), context=1024)
        folder = tmp_path_factory.mktemp("templated") / "model"
        return replies.checkpoint_with(model, folder, template, replies.ADDED_TOKENS[name])

    return make


@pytest.fixture(scope="session")
def scripted(templated_model, compile_pack):
    """scripted("qwen3", **recipe) is a replies.Model, with no chat open."""
    running = {}

    def get(name, **keys):
        folder = templated_model(name)
        pack = compile_pack(folder, "--target", "lavapipe", **keys)
        if pack not in running:
            running[pack] = replies.Model(folder, pack)
        running[pack].command(context=20000)
        return running[pack]

    yield get
    for model in running.values():
        model.close()


@pytest.fixture(scope="session")
def logits_error(ingot, compile_pack):
    """logits_error(source, reference, *flags) is the worst row of a short reply, on lavapipe."""

    def measure(source, expected, *flags):
        from check_logits import generation_error, random_prompt

        pack = compile_pack(
            source, "--target", "lavapipe", *flags, context_window_size=16, prefill_chunk_size=8
        )

        def run(arguments, text):
            return ingot(arguments[0], pack, *arguments[1:], input=text).stdout

        return generation_error(run, expected, random_prompt(7, expected.model.config.vocab_size), 3)

    return measure
