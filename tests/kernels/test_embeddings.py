"""Embedding models and rerankers against transformers, through each way of asking for them."""

import functools
import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import openai
import pytest
from safetensors.numpy import save_file

from embedded_texts import QUERY, TEXTS, assert_close, embed, exhaustive, scores
from programs import on_lavapipe
from random_embedder import TINY, reference_outputs, write_embedder
from served import serving
from spoilt import changed_pack
from variants import ingot_for, name_of, write_target

TOKENS = 6  # the field


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    return functools.cache(lambda name: write_embedder(tmp_path_factory.mktemp(name), TINY[name]))


@pytest.fixture(scope="module")
def pack_of(embedder, compile_pack):
    def make(name, target="lavapipe", quantization="q0f16"):
        flags = ("--target", target, "--quantization", quantization)
        return compile_pack(embedder(name), *flags, context_window_size=100, prefill_chunk_size=128)

    return make


@pytest.mark.heavy
@pytest.mark.parametrize("name", TINY)
def test_each_family(ingot, embedder, pack_of, name):
    if TINY[name].pooling:
        assert_close(embed(ingot, pack_of(name), TEXTS), reference_outputs(embedder(name), TEXTS))
    else:
        texts = [text for text in TEXTS if text]
        assert_close(embed(ingot, pack_of(name), texts, "--query", QUERY), scores(embedder(name), texts))


@pytest.mark.heavy
@pytest.mark.parametrize(
    "variant", ["portable", exhaustive("coopmat8"), exhaustive("subgroup8"), exhaustive("emulated")]
)
def test_each_way_of_attending(embedder, pack_of, tmp_path, variant):
    pack = pack_of("modernbert", write_target(tmp_path, variant))
    assert_close(embed(ingot_for(variant), pack, TEXTS), reference_outputs(embedder("modernbert"), TEXTS))


def test_long_texts_are_refused_or_cut(ingot, embedder, pack_of):
    texts = ["short", "long " * 40]
    message = ingot.fails("embed", pack_of("bert"), input="\n".join(texts))
    assert "text 1 has 162 tokens, but the model takes 100" in message
    expected = reference_outputs(embedder("bert"), texts, longest=100)
    assert_close(embed(ingot, pack_of("bert"), texts, "--truncate"), expected)


def test_the_server_embeds(ingot, embedder, pack_of):
    expected = reference_outputs(embedder("bert"), [*TEXTS, "query: x"])
    with (
        serving(ingot, pack_of("bert")) as server,
        openai.OpenAI(base_url=f"http://127.0.0.1:{server.port}/v1", api_key="none") as client,
    ):

        def create(texts, **keys):
            return np.array(
                [item.embedding for item in client.embeddings.create(model="any", input=texts, **keys).data]
            )

        assert_close(create(TEXTS), expected[:-1])  # the client asks for base64
        assert_close(create("x", encoding_format="float", extra_body={"prompt_name": "query"}), expected[-1:])
        assert_close(create([2, 3]), expected[1:2])
        first = expected[:1, :10]
        assert_close(create(TEXTS[:1], dimensions=10), first / np.linalg.norm(first))
        for body, param in [
            ({}, "input"),
            ({"input": ["a", None]}, "input"),
            ({"input": [[128]]}, "input"),
            ({"input": "long " * 40}, "input"),
            ({"input": "a", "dimensions": 65}, "dimensions"),
            ({"input": "a", "prompt_name": "passage"}, "prompt_name"),
            ({"input": "a", "normalize": False}, "normalize"),
        ]:
            response = server.ask("/v1/embeddings", body)
            assert (response.status, response.json["error"]["param"]) == (400, param)
        for path in "/v1/rerank", "/v1/chat/completions", "/v1/completions":
            assert "is an embedding model" in server.ask(path, {}).json["error"]["message"]


def test_the_server_reranks(ingot, embedder, pack_of):
    texts, query = [TEXTS[0], TEXTS[2], TEXTS[3], "long " * 40], TEXTS[5]
    expected = scores(embedder("bert-reranker"), texts, query, longest=100)[:, 0]
    body = {"query": query, "documents": texts, "top_n": 3, "return_documents": True}
    with serving(ingot, pack_of("bert-reranker")) as server:
        assert server.ask("/v1/rerank", body).json["error"]["code"] == "context_length_exceeded"
        results = server.ask("/v1/rerank", body | {"truncate": True}).json["results"]
    best = np.argsort(-expected)[:3]
    assert [(result["index"], result["document"]["text"]) for result in results] == [
        (i, texts[i]) for i in best
    ]
    assert [result["relevance_score"] for result in results] == pytest.approx(expected[best], rel=0.01)


@pytest.mark.heavy
@pytest.mark.parametrize("name", [name if name == "bert" else exhaustive(name) for name in TINY])
def test_the_browser_embeds(browser, embedder, pack_of, name):
    from browsing import WebHost

    pack, texts = pack_of(name, "webgpu"), [text for text in TEXTS if text or TINY[name].pooling]
    call = "embeddings.create({ input })" if TINY[name].pooling else "rerank({ query, documents: input })"
    with closing(WebHost(pack.parent)) as host, browser.tab() as tab:
        response = tab.run(
            f"return (await ingot.createEngine(url)).{call}",
            url=f"{host.url}/{pack.name}",
            input=texts,
            query=QUERY,
        )
    if TINY[name].pooling:
        vectors = np.array([item["embedding"] for item in response["data"]])
        assert_close(vectors, reference_outputs(embedder(name), texts))
    else:
        results = sorted(response["results"], key=lambda result: result["index"])
        assert_close(
            np.array([[result["relevance_score"]] for result in results]), scores(embedder(name), texts)
        )


def test_packs_say_what_they_are(ingot, ingotc, pack_of, tiny_pack, tmp_path):
    (tmp_path / "task.jsonl").write_text(
        '{"messages": [{"role": "user", "content": "1+1?"}], "expected": "2"}'
    )
    assert "gives vectors or scores" in ingotc.fails(
        "eval", pack_of("bert"), "--data", tmp_path / "task.jsonl"
    )
    for flags in (), ("--raw",):
        assert "is an embedding model" in ingot.fails("run", pack_of("bert"), *flags, input="Hello")
    assert "generates text" in ingot.fails("embed", tiny_pack, input="Hello")


def flops_of_a_text(model, length):
    config = json.loads((model / "config.json").read_text())
    width, inner = config["hidden_size"], config["intermediate_size"]
    return length * config["num_hidden_layers"] * (8 * width**2 + 4 * width * inner + 4 * width * length)


def test_bench_counts_texts(ingot, embedder, pack_of):
    result = ingot("bench", pack_of("bert"), "--repeats", 1, "--json")
    figures = json.loads(result.stdout)
    assert figures["embed32"] > 0 and not {"embed128", "tg128"} & figures.keys()
    assert result.stderr.count("skipped") == 1 and "embed128: the context is too short" in result.stderr
    asked = figures["shares"]["embed32"] * figures["peak_tflop_per_second"] * 1e12 / figures["embed32"]
    assert asked == pytest.approx(flops_of_a_text(embedder("bert"), 32), 1e-4)


def test_a_pass_is_profiled(ingot, embedder, pack_of):
    (program,) = ingot.json("bench", pack_of("bert"), "--profile", "--repeats", 1, "--json")["programs"]
    assert (program["role"], program["rows"], program["depth"]) == ("embed", 128, 99)
    flops = program["tflop_per_second"] * 1e12 * program["seconds"]
    assert flops == pytest.approx(128 / 100 * flops_of_a_text(embedder("bert"), 100), 1e-4)


def test_a_peak_program_with_more_rows_than_a_pass_is_damage(ingot, pack_of, tmp_path):
    def enlarge(variant):
        next(field for field in variant.fields if field["id"] == TOKENS)["size"] = 4 * 256
        next(each for each in variant.programs if name_of(variant, each) == "peak_arithmetic")["rows"] = 256

    pack = changed_pack(pack_of("bert"), tmp_path / "forged.ingot", {"forged": enlarge}, keep_original=False)
    assert "damaged" in ingot.fails("bench", pack, "--repeats", 1)


@pytest.mark.heavy
def test_the_doctor_compares_vectors(ingot, embedder, compile_pack):
    flags = ("--target", "lavapipe", "--target", "portable", "--quantization", "q0f16")
    pack = compile_pack(embedder("modernbert"), *flags, context_window_size=100, prefill_chunk_size=128)
    report = ingot.json("doctor", pack, "--json")
    assert [result["status"] for result in report["results"]] == ["passed"] * 2
    assert any("distance" in result for result in report["results"])


def test_verify_gates_them(ingotc, embedder, pack_of, tmp_path):
    on_device = on_lavapipe("ingotc")
    for name, gate in ("bert", "cosine"), ("bert-reranker", "scores"):
        pack = shutil.copy(pack_of(name), tmp_path)
        assert on_device.json("verify", pack, "--weights", embedder(name), "--json")["gates"][gate]["passed"]
    report = ingotc.json("verify", embedder("gemma3"), "--simulate", "--json")
    assert (report["quantization"], report["passed"]) == ("q8", True)
    flags = ("--weights", embedder("bert"), "--set=embedding.pooling=cls", "--json")
    report = on_device.json("verify", shutil.copy(pack_of("bert"), tmp_path), *flags, status=1)
    assert not report["gates"]["cosine"]["passed"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("1_Pooling/config.json", '{"pooling_mode_weightedmean_tokens": true}', "weightedmean"),
        ("1_Pooling/config.json", '{"pooling_mode": "mean", "include_prompt": false}', "include_prompt"),
        ("modules.json", '[{"type": "a.Transformer"}, {"type": "a.LSTM"}]', "a.LSTM"),
        ("config_sentence_transformers.json", '{"truncate_dim": 16}', "truncate_dim"),
    ],
)
def test_other_modules_are_refused(ingotc, embedder, tmp_path, file, text, message):
    folder = shutil.copytree(embedder("bert"), tmp_path / "model")
    (folder / file).write_text(text)
    assert message in ingotc.fails("compile", folder, "-o", tmp_path / "model.ingot")


def test_an_adapter_with_modules_of_its_own_is_refused(ingotc, embedder, tmp_path):
    shapes = {"A": (2, 64), "B": (64, 2)}
    module = "base_model.model.encoder.layer.0.attention.self.query"
    tensors = {f"{module}.lora_{key}.weight": np.ones(shape, np.float32) for key, shape in shapes.items()}
    save_file(tensors, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 2, "lora_alpha": 2}')
    ingotc("init", tmp_path, "--weights", embedder("bert"))
    shutil.copy(embedder("bert") / "modules.json", tmp_path)
    assert "has a modules.json" in ingotc.fails("init", tmp_path, "--weights", embedder("bert"))


@pytest.mark.heavy
@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        exhaustive("cross-encoder/ms-marco-MiniLM-L6-v2"),
        exhaustive("intfloat/e5-small-v2"),
        exhaustive("FacebookAI/xlm-roberta-base"),
        exhaustive("FacebookAI/roberta-base"),
        exhaustive("answerdotai/ModernBERT-base"),
    ],
)
def test_real_weights(ingot, compile_pack, name):
    from huggingface_hub import hf_hub_download

    # Compiling has put the other files beside it.
    pack = compile_pack(f"hf:{name}", "--target", "lavapipe", context_window_size=128, prefill_chunk_size=128)
    folder = Path(hf_hub_download(name, "config.json")).parent
    texts = [
        TEXTS[0],
        "Berlin has 3.5 million inhabitants.",
        "Zwölf Boxkämpfer, 今天天气很好",
        "Berlin is known for its museums.",
    ]
    if "cross-encoder" in name:
        query = "How many people live in Berlin?"
        got, expected = (
            embed(ingot, pack, texts, "--query", query)[:, 0],
            reference_outputs(folder, texts, query)[:, 0],
        )
        assert list(np.argsort(got)) == list(np.argsort(expected))
        assert got == pytest.approx(expected, abs=0.2)
    else:
        got, expected = embed(ingot, pack, texts), reference_outputs(folder, texts)
        cosines = (got * expected).sum(1) / np.linalg.norm(got, axis=1) / np.linalg.norm(expected, axis=1)
        assert cosines.min() >= 0.995
