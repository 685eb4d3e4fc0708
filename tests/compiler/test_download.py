"""hf: sources, against a mock hub."""

import hashlib
import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save

from conversions import write_gguf, write_mlc
from mock_hub import COMMIT, EXPIRED_TOKEN, LISTING, REPOSITORY, MockHub, without_network_settings

SOURCE = f"hf:{REPOSITORY}"


@pytest.fixture
def hub(random_model):
    server = MockHub(random_model())
    yield server
    server.stop()


@pytest.fixture
def client(ingotc, hub, tmp_path):
    """ingotc with an empty cache, and none of the user's settings."""
    return without_network_settings(ingotc).with_env(HF_ENDPOINT=hub.url, HF_HOME=tmp_path / "hf")


@pytest.fixture
def arguments(tmp_path):
    return "compile", "--target", "portable", "-o", tmp_path / "out.ingot"


@pytest.fixture
def check(arguments, compile_pack, random_model):
    """Compiles from the hub, and expects the pack that the local folder gives under the repository's name."""

    def run(program, source=SOURCE):
        stderr = program(*arguments, source).stderr
        local = compile_pack(random_model(), "--target", "portable", name=REPOSITORY.split("/")[1])
        assert arguments[-1].read_bytes() == local.read_bytes()
        return stderr

    return run


def cached_weights(tmp_path):
    return [path for path in tmp_path.glob("hf/hub/*/blobs/*") if len(path.name) >= 64]


def test_a_second_compile_only_asks_for_the_commit(client, hub, check):
    check(client)
    hub.requests.clear()
    check(client)
    assert {(request.method, request.name) for request in hub.requests} == {("HEAD", "config.json")}
    hub.requests.clear()
    check(client, f"{SOURCE}@{COMMIT}")
    assert not hub.requests


def test_shards(client, hub, check, random_model):
    hub.files = {path.name: path.read_bytes() for path in random_model(shards=3).iterdir()}
    check(client)
    assert len(hub.downloads()) == 3


def test_init_downloads_no_weights(client, hub):
    recipe = client("init", SOURCE).stdout
    assert f"weights: {SOURCE}\n" in recipe and COMMIT in recipe
    assert not hub.downloads()


def test_progress_is_shown(client, hub, arguments, random_model):
    hub.files = {path.name: path.read_bytes() for path in random_model(vocab=4000).iterdir()}
    result = client(*arguments, SOURCE)
    assert "downloading model.safetensors: 100%" in result.stderr and not result.stdout


def test_a_moved_branch_is_followed(client, hub, tmp_path):
    assert "trained on 256" in client("init", SOURCE).stdout
    hub.revisions = {"main": "1" * 40, "refs/pr/1": COMMIT}
    hub.files["config.json"] = hub.files["config.json"].replace(b'embeddings": 256', b'embeddings": 512')
    assert "trained on 512" in client("init", SOURCE).stdout
    assert "trained on 256" in client("init", f"{SOURCE}@refs/pr/1").stdout


def test_the_cache_is_shared_with_huggingface_hub(client, hub, check, tmp_path):
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    theirs = tmp_path / "theirs"
    for name in hub.files:
        hf_hub_download(REPOSITORY, name, cache_dir=theirs, endpoint=hub.url, token=False)
    hub.requests.clear()
    check(client.with_env(HF_HUB_CACHE=theirs))
    assert all(request.method == "HEAD" for request in hub.requests)

    check(client)
    ours = try_to_load_from_cache(REPOSITORY, "model.safetensors", cache_dir=tmp_path / "hf/hub")
    with open(ours, "rb") as file:
        assert file.read() == hub.files["model.safetensors"]


def test_offline(client, hub, check, arguments):
    offline = client.with_env(HF_HUB_OFFLINE=1)
    assert "HF_HUB_OFFLINE" in offline.fails(*arguments, SOURCE)
    assert not hub.requests
    check(client)
    hub.requests.clear()
    check(offline)
    assert not hub.requests
    hub.stop()
    assert "using the cached copy" in check(client)


@pytest.mark.parametrize("place", ["variable", "file"])
def test_the_token_goes_to_the_hub_and_not_to_storage(client, hub, check, arguments, tmp_path, place):
    hub.token = "hf_made_up"
    message = client.fails(*arguments, SOURCE)
    assert "gated" in message and "HF_TOKEN" in message
    hub.requests.clear()
    if place == "file":
        (tmp_path / "hf").mkdir(exist_ok=True)
        (tmp_path / "hf/token").write_text(f"{hub.token}\r\n")
    assert hub.token not in check(client.with_env(HF_TOKEN=hub.token if place == "variable" else None))
    seen = {(request.server, request.authorization) for request in hub.requests}
    assert seen == {("hub", f"Bearer {hub.token}"), ("storage", None)}


@pytest.mark.parametrize(
    ("faults", "ranges"),
    [
        (["cut", 503, "cut"], [None, "bytes=10000-", "bytes=10000-", "bytes=20000-"]),
        (["cut", "ignore range"], [None, "bytes=10000-"]),
        (["cut", 416], [None, "bytes=10000-", None]),
    ],
)
def test_a_broken_download_goes_on(client, hub, check, faults, ranges):
    hub.faults = list(faults)
    check(client)
    assert [request.range for request in hub.downloads()] == ranges


@pytest.mark.parametrize("damaged", [False, True])
def test_a_later_run_resumes(client, hub, check, arguments, tmp_path, damaged):
    hub.faults = ["cut", 403]
    assert "HTTP 403" in client.fails(*arguments, SOURCE)
    (partial,) = cached_weights(tmp_path)
    assert partial.suffix == ".partial"
    if damaged:
        partial.write_bytes(bytes(10000))
    hub.requests.clear()
    check(client)
    assert [request.range for request in hub.downloads()] == ["bytes=10000-", None][: 1 + damaged]


@pytest.mark.parametrize(("fault", "cause"), [("corrupt", "SHA-256"), ("longer", "more than")])
def test_a_bad_download_is_not_kept(client, hub, check, arguments, tmp_path, fault, cause):
    hub.faults = [fault]
    assert cause in client.fails(*arguments, SOURCE)
    assert not cached_weights(tmp_path) and not arguments[-1].exists()
    check(client)


def test_a_kill_leaves_the_old_pack_and_manifest(client, hub, arguments, random_model, ingot, tmp_path):
    client(*arguments, random_model(layers=1))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    reached, killed = threading.Event(), threading.Event()
    hub.faults = [lambda: (reached.set(), killed.wait())]
    with subprocess.Popen([client.path, *arguments, SOURCE], env=client.environment()) as process:
        assert reached.wait(60)
        process.kill()
    killed.set()
    assert len(before) == 2 and all(path.read_bytes() == data for path, data in before.items())
    (partial,) = tmp_path.glob("*.partial")
    ingot.fails("inspect", partial)


def test_compiles_at_once_share_one_download(client, hub, tmp_path):
    hub.faults = ["cut"]  # holds the first one up
    packs = [tmp_path / f"{index}.ingot" for index in range(3)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda pack: client("compile", SOURCE, "--target", "portable", "-o", pack), packs))
    assert len({pack.read_bytes() for pack in packs}) == 1
    assert [request.range for request in hub.downloads()] == [None, "bytes=10000-"]


def test_a_plain_file_server(client, hub, check, arguments):
    hub.plain = True
    check(client)
    assert "up to date" in client(*arguments, SOURCE, "--check").stdout
    hub.files["config.json"] += b" "
    assert "config.json" in client(*arguments, SOURCE, "--check", status=1).stdout


def test_proxy(client, hub, check):
    hub.plain = True  # so that the hub can play the proxy, while the endpoint is never contacted
    check(client.with_env(HF_ENDPOINT=hub.storage_url, http_proxy=hub.url))
    assert not hub.downloads()


def test_certificate_variables(client, check, arguments, random_model, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mock"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(request.split() + names, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    secure = MockHub(random_model(), tls)
    try:
        client = client.with_env(HF_ENDPOINT=secure.url)
        assert "certificate" in client.fails(*arguments, SOURCE)
        for variable in ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]:
            check(client.with_env(HF_HOME=tmp_path / variable, **{variable: certificate}))
    finally:
        secure.stop()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("hf:test-org/other", "the name is wrong"),
        (f"{SOURCE}@v9", "no revision v9"),
        (f"{SOURCE}/../other/model.gguf", "leads out of its repository"),
        (f"{SOURCE}/absent.gguf", "absent.gguf is not found"),
        ("hf:tiny", "hf:ORG/NAME"),
        (f"{SOURCE}@", "hf:ORG/NAME"),
        (f"{SOURCE}@../../up", "hf:ORG/NAME"),
    ],
)
def test_wrong_names(client, arguments, source, cause):
    assert cause in client.fails(*arguments, source)


def test_a_repository_of_pickles(client, hub, arguments):
    hub.files["pytorch_model.bin"] = hub.files.pop("model.safetensors")
    assert "pickle" in client.fails(*arguments, SOURCE)


def read_files(folder, prefix=""):
    return {prefix + path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_repository_of_gguf_files(client, hub, workbench, random_model, tmp_path):
    model = random_model(dtype="f32")
    (tmp_path / "split").mkdir()
    write_gguf(model, tmp_path / "split/tiny.gguf", split_max_tensors=12)
    whole = write_gguf(model, tmp_path / "whole.gguf")
    expected = workbench.compile(whole, "--set=name=tiny")

    workbench.ingotc = client
    hub.files = read_files(tmp_path / "split", "F32/") | {"config.json": b'{"model_type": "llama"}'}
    assert workbench.compile(SOURCE) == expected

    hub.revisions["main"] = "1" * 40
    hub.files["whole.gguf"] = whole.read_bytes()
    hub.requests.clear()
    refusal = workbench.refusal(f"{SOURCE}@main")
    assert f"{SOURCE}/FILE@main" in refusal and not hub.downloads()
    assert refusal.endswith("\n  F32/tiny-00001-of-00002.gguf\n  whole.gguf\n")
    for name in ["whole.gguf@main", "F32", "F32/tiny-00002-of-00002.gguf"]:
        assert workbench.compile(f"{SOURCE}/{name}") == expected
    workbench.ingotc = client.with_env(HF_HUB_OFFLINE=1)
    assert workbench.compile(f"{SOURCE}/F32") == expected
    hub.requests.clear()
    check = "compile", f"{SOURCE}/F32", "--target", "portable", "-o", workbench.output, "--check"
    client.with_env(HF_HOME=tmp_path / "empty")(*check)
    assert {request.method for request in hub.requests} == {"HEAD"}


@pytest.mark.parametrize("plain", [False, True])
def test_a_repository_of_mlc_shards(client, hub, workbench, random_model, tmp_path, plain):
    write_mlc(random_model(dtype="f32"), tmp_path / "mlc", "q4f16_1")
    flags = "--set=model_config.prefill_chunk_size=8", "--set=name=tiny"
    expected = workbench.compile(tmp_path / "mlc", *flags)
    workbench.ingotc = client
    hub.files, hub.plain = read_files(tmp_path / "mlc"), plain
    recipe = client("init", SOURCE, *flags).stdout
    assert not [request for request in hub.requests if request.name.endswith(".bin")]
    assert workbench.compile(SOURCE, *flags) == workbench.compile(workbench.write(recipe)) == expected


def test_an_adapter_names_its_base(client, hub, workbench):
    ones, module = np.ones((1, 96), np.float32), "base_model.model.model.layers.0.self_attn.q_proj"
    config = {"peft_type": "LORA", "r": 1, "base_model_name_or_path": REPOSITORY, "revision": COMMIT}
    workbench.write(json.dumps(config), "tuned/adapter_config.json")
    factors = {f"{module}.lora_A.weight": ones, f"{module}.lora_B.weight": ones.reshape(96, 1)}
    adapter = workbench.write(save(factors), "tuned/adapter_model.safetensors").parent
    expected = workbench.compile(adapter, "--weights", workbench.model, "--set=name=tiny")
    workbench.ingotc = client
    hub.files |= read_files(adapter, "tuned/")
    assert workbench.compile(f"{SOURCE}/tuned") == expected
    assert f"base is {SOURCE}@{COMMIT}" in workbench.notes


def test_a_large_file_comes_in_ranges_and_resumes(client, hub, arguments, large_model):
    hub.files = read_files(large_model)
    weights = hub.files["model.safetensors"]
    hub.faults = [None, 403]
    assert "HTTP 403" in client.fails(*arguments, SOURCE)
    client(*arguments, SOURCE, "--quantization", "q0f16")
    first, second = f"bytes=0-{2**24 - 1}", f"bytes={2**24}-{len(weights) - 1}"
    assert [request.range for request in hub.downloads()] == [second, first, first]


def test_check_asks_the_hub_for_hashes_and_downloads_nothing(client, hub, arguments, tmp_path):
    hub.files["README.md"] = b"---\nlicense: mit\n---\n"
    client(*arguments, SOURCE)
    manifest = json.loads((tmp_path / "out.ingot.json").read_text())
    source = manifest["sources"][f"{SOURCE}@main"]
    assert (source["commit"], manifest["license"]) == (COMMIT, "mit")
    assert (
        source["files"]["model.safetensors"]["sha256"]
        == hashlib.sha256(hub.files["model.safetensors"]).hexdigest()
    )
    assert "up to date" in client(*arguments, SOURCE, "--check").stdout

    fresh = client.with_env(HF_HOME=tmp_path / "empty")
    hub.requests.clear()
    hub.revisions["main"] = "1" * 40
    hub.files["README.md"] += b"A new commit that changes no input."
    assert "up to date" in fresh(*arguments, SOURCE, "--check").stdout
    hub.revisions["main"] = "2" * 40
    hub.files |= {"model.safetensors": b"retrained", "chat_template.jinja": b"{{ 1 }}"}
    assert fresh(*arguments, SOURCE, "--check", status=1).stdout.splitlines()[1:] == [
        f"  chat_template.jinja of {SOURCE}@main is new",
        f"  model.safetensors of {SOURCE}@main has changed",
    ]
    assert {request.method for request in hub.requests} == {"HEAD"}


def snapshot(tmp_path):
    (folder,) = tmp_path.glob("hf/hub/*/snapshots/*")
    return folder


def damage(path):
    """Changes a byte, and neither the size nor the time of modification."""
    before, data = path.stat(), bytearray(path.read_bytes())
    data[-2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    return bytes(data)


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("links", [True, pytest.param(False, marks=pytest.mark.heavy)])
def test_a_damaged_cache_is_repaired(client, hub, check, arguments, tmp_path, name, links):
    check(client)
    path = snapshot(tmp_path) / name
    if not links:
        path.resolve().replace(path)
        assert "is damaged" not in check(client)
    damaged = damage(path)
    if links:
        assert "is damaged" in client.with_env(HF_HUB_OFFLINE=1).fails(*arguments, SOURCE)
        assert "is damaged" in client.fails(*arguments, path.parent)
    assert f"{name} of {SOURCE} is damaged" in check(client)
    assert path.read_bytes() == hub.files[name] and "is damaged" not in check(client)
    kept = [path.read_bytes() for path in tmp_path.glob("hf/hub/*/.replaced/*")]
    assert kept == ([damaged] if name.endswith(".json") else [])


def test_a_damaged_blob_is_not_shared_with_a_new_commit(client, hub, check, tmp_path):
    check(client)
    damage(snapshot(tmp_path) / "model.safetensors")
    hub.revisions["main"] = "1" * 40
    check(client)


def test_a_snapshot_is_a_folder_whose_links_lead_to_blobs(client, check, arguments, tmp_path):
    check(client)
    expected, folder = arguments[-1].read_bytes(), snapshot(tmp_path)
    blob, shared = (folder / "model.safetensors").resolve(), tmp_path / "hf/hub/blobs/ab" / ("ab" * 32)
    shared.parent.mkdir(parents=True)
    blob.rename(shared)
    blob.symlink_to(os.path.relpath(shared, blob.parent))
    client(*arguments, folder, "--set=name=tiny")
    assert arguments[-1].read_bytes() == expected
    check(client)
    (tmp_path / "hf/token").write_text("private")
    (folder / "chat_template.jinja").symlink_to(tmp_path / "hf/token")
    assert "which is outside" in client.fails(*arguments, folder)


@pytest.mark.parametrize("name", ["model.safetensors", "chat_template.jinja", "README.md", LISTING])
@pytest.mark.heavy
def test_a_failed_request_is_not_an_absent_file(client, hub, arguments, name):
    if name == LISTING:
        hub.files["other.safetensors"] = hub.files.pop("model.safetensors")
    hub.refusals[name] = [(503,)] * 5
    assert "HTTP 503" in client.fails(*arguments, SOURCE)
    assert not arguments[-1].exists()


def test_the_cache_stands_in_only_for_what_it_knows(client, hub, check, arguments, tmp_path):
    check(client)
    hub.refusals["config.json"] = [(503,)] * 2
    shutil.rmtree(snapshot(tmp_path).parents[1] / ".no_exist")
    assert "HF_HUB_OFFLINE=1" in client.fails(*arguments, SOURCE)
    offline = client.with_env(TRANSFORMERS_OFFLINE=1)
    hub.requests.clear()
    check(offline)
    (snapshot(tmp_path) / "tokenizer_config.json").resolve().unlink()
    assert "broken link" in offline.fails(*arguments, SOURCE) and not hub.requests


def test_the_rate_limit_is_waited_out(client, hub, check):
    hub.refusals["model.safetensors"] = [(429, {"RateLimit": '"api";r=9;t=200, "resolvers";r=0;t=0'})]
    assert "rate limit is reached; waiting 1 s (a token in HF_TOKEN" in check(client)


@pytest.mark.parametrize(
    "variables",
    [
        {"HUGGING_FACE_HUB_TOKEN": "older"},
        {"HF_TOKEN": "newer", "HUGGING_FACE_HUB_TOKEN": "older"},
        {"HF_TOKEN": "newer", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "true"},
        {"HF_TOKEN": " ", "HF_TOKEN_PATH": "${PLACE}/token", "HF_HUB_CACHE": "$PLACE/$UNSET_NAME"},
    ],
)
def test_variables_mean_what_they_do_to_huggingface_hub(client, hub, tmp_path, variables):
    (tmp_path / "token").write_text("stored\n")
    client = client.with_env(PLACE=tmp_path, **variables)
    script = (
        "import json, huggingface_hub.utils as u, huggingface_hub.constants as c;"
        "print(json.dumps([u.build_hf_headers().get('authorization'), c.HF_HUB_CACHE]))"
    )
    theirs = subprocess.run(
        [sys.executable, "-c", script], env=client.environment(), capture_output=True, check=True
    )
    authorization, cache = json.loads(theirs.stdout)
    client("init", SOURCE)
    assert {request.authorization for request in hub.requests} == {authorization}
    assert os.listdir(cache) == ["models--test-org--tiny"]


def test_an_expired_token(client, hub, check, arguments, tmp_path):
    client = client.with_env(HF_TOKEN=EXPIRED_TOKEN)
    assert "going on without it" in check(client)
    hub.token = "hf_made_up"
    message = client.with_env(HF_HOME=tmp_path / "empty").fails(*arguments, SOURCE)
    assert "the token from HF_TOKEN is wrong or has expired" in message and EXPIRED_TOKEN not in message


def test_a_mirrors_password_is_not_shown(client, hub, arguments):
    client = client.with_env(HF_ENDPOINT=hub.url.replace("//", "//me:SECRET@"))
    hub.faults = [403]
    messages = client.fails(*arguments, SOURCE) + client.fails(*arguments, "hf:test-org/other")
    assert messages.count(hub.url) == 2 and "SECRET" not in messages
