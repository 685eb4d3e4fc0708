"""The `ingot` command's flags and output, and the library as an app sees it."""

import re
import subprocess

import numpy as np
import pytest
from tokenizers import Tokenizer, processors

from packs import read_pack, write_pack
from programs import BUILD, ROOT, on_lavapipe
from variants import read_variants, steps_of

GREEDY = ("--temperature", 0, "--ignore-stop", "--json")


@pytest.fixture(scope="module")
def tokenizer(random_model):
    return Tokenizer.from_file(str(random_model(layers=1, spare_rows=3) / "tokenizer.json"))


def encode(tokenizer, text):
    return tokenizer.encode(text, add_special_tokens=False).ids


def test_run_applies_the_template_and_streams_what_json_reports(ingot, tiny_pack, tokenizer):
    arguments = ("run", tiny_pack, "--system", "S", "--seed", 5, "--max-tokens", 12, "--ignore-stop")
    reply = ingot.json(*arguments, "-p", "é", "--json")
    turns = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\né<|im_end|>\n<|im_start|>assistant\n"
    assert reply["prompt_tokens"] == encode(tokenizer, turns)
    assert reply["text"] == tokenizer.decode(reply["tokens"], skip_special_tokens=False)
    assert (len(reply["tokens"]), reply["finish_reason"], reply["reasoning"]) == (12, "length", "")
    assert reply["timings"]["decode_tokens_per_second"] > 0
    assert ingot(*arguments, input="é").stdout == reply["text"].removesuffix("\n") + "\n"


def test_stop_tokens_and_strings_end_the_reply(ingot, tiny_pack, tokenizer):
    end, letter = tokenizer.token_to_id("<|im_end|>"), tokenizer.token_to_id("z")
    arguments = ("run", tiny_pack, "--raw", "-p", "hi", "--json")
    reply = ingot.json(*arguments, "--logit-bias", f"{end}=99")
    assert reply["prompt_tokens"] == encode(tokenizer, "hi")
    assert (reply["tokens"], reply["text"], reply["finish_reason"]) == ([end], "", "stop")
    biases = f"{end}=-inf,{letter}=99,{tokenizer.get_vocab_size()}=999"  # the last row has no token
    reply = ingot.json(*arguments, "--logit-bias", biases, "--stop", "q", "--stop", "zzz")
    assert (reply["tokens"], reply["text"], reply["finish_reason"]) == ([letter] * 3, "", "stop")


def test_a_reply_fills_the_context_and_its_logits_match_score(ingot, tiny_pack, tokenizer, tmp_path):
    prompt = list(range(10, 29))
    arguments = ("run", tiny_pack, "--tokens", "-", "--context", 30, *GREEDY)
    reply = ingot.json(*arguments, "--logits", tmp_path / "run.npy", input=str(prompt))
    logits = np.load(tmp_path / "run.npy")
    assert (logits.shape, logits.dtype, reply["finish_reason"]) == ((12, 331), np.float32, "length")
    assert logits[:, : tokenizer.get_vocab_size()].argmax(axis=1).tolist() == reply["tokens"]
    assert ingot.json(*arguments, input=str(prompt))["tokens"] == reply["tokens"]  # with rounds queued ahead

    ids = ",".join(map(str, prompt + reply["tokens"][:-1]))
    ingot("score", tiny_pack, "--tokens", ids, "--prefix", 18, "--logits", tmp_path / "score.npy")
    errors = np.linalg.norm(np.load(tmp_path / "score.npy") - logits, axis=1) / np.linalg.norm(logits, axis=1)
    assert errors.max() < 0.01


def test_a_prompt_past_the_context_is_refused_with_both_numbers(ingot, tiny_pack):
    assert "49 tokens, but the context holds 48" in ingot.fails("run", tiny_pack, "--tokens", "1," * 49)
    assert "49 is more than the pack's 48" in ingot.fails("run", tiny_pack, "--tokens", 1, "--context", 49)


def test_a_refused_request_leaves_the_logits_file_alone(ingot, tiny_pack, tmp_path):
    path = tmp_path / "logits.npy"
    ingot("run", tiny_pack, "--tokens", 1, "--max-tokens", 0, "--logits", path)
    assert np.load(path).shape == (0, 331)
    ingot("run", tiny_pack, "--tokens", 1, "--max-tokens", 1, "--logits", path)
    for command in ("run", "score"):
        ingot.fails(command, tiny_pack, "--tokens", 331, "--logits", path, status=2)
        assert np.load(path).shape == (1, 331)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "usage"),
        ("walk", "unknown command 'walk'"),
        ("run", "name a pack"),
        ("run PACK hello", "unexpected argument 'hello'"),
        ("run PACK --colour", "unknown option --colour"),
        ("run PACK --temp 0", "unknown option --temp;"),
        ("run PACK --temp=0", "unknown option --temp=0;"),
        ("run PACK --jso", "unknown option --jso;"),
        ("run PACK --json=1", "--json takes no value"),
        ("run PACK --seed", "--seed needs a value"),
        ("run PACK --max-tokens -1", "whole number"),
        ("run PACK --temperature warm", "takes a number"),
        ("run PACK --tokens 1,x", "'x' is not a token id"),
        ("run PACK --tokens 331", "outside the vocabulary of 331"),
        ("run PACK --tokens 1 -p hi", "not both"),
        ("run PACK --tokens 1 --top-p 2", "top_p"),
        ("run PACK --tokens 1 --logit-bias 5", "--logit-bias takes"),
        ("run PACK", "prompt is empty"),
        ("bench PACK --only tg64", "no key 'tg64'"),
    ],
)
def test_wrong_usage_has_status_2(ingot, tiny_pack, arguments, message):
    words = [tiny_pack if word == "PACK" else word for word in arguments.split()]
    result = ingot(*words, status=2)
    assert message in result.stderr and not result.stdout


def test_every_option_is_documented(ingot):
    manual = (ROOT / "docs/reference/cli.md").read_text()
    for command in ("run", "score", "bench", "inspect", "devices"):
        options = re.findall(r"^  (?:-\w, |    )(--[\w-]+)", ingot(command, "--help").stdout, re.MULTILINE)
        assert options and all(option in manual for option in options)
    assert ingot("help", "run").stdout == ingot("run", "--help").stdout


def test_tokenize_prints_a_json_array(ingot, tiny_pack, tokenizer):
    for text in ("", "naïve\0 <|im_end|>\r\n"):
        assert ingot.json("tokenize", tiny_pack, input=text) == encode(tokenizer, text)


def test_inspect_gives_the_memory_for_a_context(ingot, tiny_pack):
    whole = ingot.json("inspect", tiny_pack, "--json")
    assert (whole["model_type"], whole["vocab_size"], whole["context_window_size"]) == ("llama", 331, 48)
    (long,), (short,) = (
        whole["variants"],
        ingot.json("inspect", tiny_pack, "--json", "--context", 8)["variants"],
    )
    assert long["memory_bytes"] - short["memory_bytes"] == 40 * long["bytes_per_position"] > 0
    assert "lavapipe" in ingot("inspect", tiny_pack).stdout


def test_bench_measures_what_the_context_holds(ingot, random_model, compile_pack):
    model = random_model(layers=1, spare_rows=3)
    pack = compile_pack(model, "--target", "lavapipe", context_window_size=128, prefill_chunk_size=16)
    figures = ingot.json("bench", pack, "--repeats", 1, "--json")
    shares, bandwidth, arithmetic = map(
        figures.pop, ["shares", "peak_gb_per_second", "peak_tflop_per_second"]
    )
    assert set(figures) == {"device", "variant", "memory_bytes", "first-token", "pp128", "tg128"}
    assert min(figures["first-token"], figures["pp128"], figures["tg128"]) > 0

    def cost(program, fixed, per_position):  # half-way through the 128 tokens
        steps = steps_of(read_variants(pack)["lavapipe"], program)
        return sum(step[fixed] + 64 * step[per_position] for step in steps)

    flops = figures["pp128"] * cost("prefill8", "flops", "more_flops") / 8
    size = figures["tg128"] * cost("decode", "bytes", "more_bytes")
    expected = {"pp128": flops / arithmetic / 1e12, "tg128": size / bandwidth / 1e9}
    assert shares == pytest.approx(expected, 1e-4)


def test_a_profile_adds_up_its_kernels(ingot, tiny_pack):
    programs = ingot.json("bench", tiny_pack, "--profile", "--repeats", 1, "--json")["programs"]
    assert {program["role"] for program in programs} == {"prefill", "pick", "decode", "score", "verify"}
    for program in programs:
        assert sum(kernel["calls"] for kernel in program["kernels"]) == program["calls"]
        assert sum(kernel["seconds"] for kernel in program["kernels"]) == pytest.approx(
            program["seconds"], 1e-4
        )
        assert program["gb_per_second"] > 0


@pytest.mark.heavy
def test_bench_times_several_sessions_when_asked(ingot, roomy_pack):
    figures = ingot.json("bench", roomy_pack, "--only", "tg128x8", "--repeats", 1, "--json")
    assert [key for key in figures if key.startswith("tg")] == ["tg128x8"] and figures["tg128x8"] > 0
    steps = steps_of(read_variants(roomy_pack)["lavapipe"], "decode")
    size = sum(step["bytes"] / 8 + 80 * step["more_bytes"] for step in steps)
    flops = sum(step["flops"] + 80 * step["more_flops"] for step in steps)
    least_seconds = max(
        size / figures["peak_gb_per_second"] / 1e9, flops / figures["peak_tflop_per_second"] / 1e12
    )
    assert figures["shares"] == {"tg128x8": pytest.approx(figures["tg128x8"] * least_seconds, 1e-4)}


def test_the_example_is_short_and_agrees_with_run(ingot, workbench):
    assert len((ROOT / "runtime/examples/complete.c").read_text().splitlines()) < 40
    path = str(workbench.model / "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    start = "<|im_start|>", tokenizer.token_to_id("<|im_start|>")
    tokenizer.post_processor = processors.TemplateProcessing("<|im_start|> $A", special_tokens=[start])
    tokenizer.save(path)
    workbench.compile(None, "--target", "lavapipe")
    reply = ingot.json("run", workbench.output, "--raw", "-p", "Once", "-n", 64, "--seed", 0, "--json")
    assert reply["prompt_tokens"] == tokenizer.encode("Once").ids and reply["prompt_tokens"][0] == start[1]
    assert on_lavapipe("example_complete")(workbench.output, "Once").stdout == reply["text"] + "\n"


def test_callbacks_streaming_and_threads(tiny_pack, tmp_path):
    pack = write_pack(tmp_path / "small pieces.ingot", read_pack(tiny_pack), piece_size=4096)
    assert "[  PASSED  ] 3 test(s)" in on_lavapipe("device_test")(pack).stderr


@pytest.mark.heavy  # which gets the optimized build
def test_the_library_is_small_and_self_contained(tmp_path):
    def output(*command):
        return subprocess.run(
            [*command, BUILD / "lib/libingot.so"], check=True, capture_output=True, text=True
        ).stdout

    imported = set(re.findall(r" U (\w+)", output("nm", "--dynamic")))
    if "__asan_init" in imported:
        pytest.skip("a sanitized build is large")
    assert not imported & {"abort", "exit", "_exit", "printf", "fprintf", "puts", "fputs", "__assert_fail"}
    assert re.findall(r"NEEDED.*\[(.*)\]", output("readelf", "--dynamic")) == ["libc.so.6"]
    headers = "".join((ROOT / "runtime/include" / name).read_text() for name in ("ingot.h", "ingot_vulkan.h"))
    declared = re.findall(r"INGOT_API [^(]*?(ingot_\w+)\(", headers)
    assert set(output("nm", "--dynamic", "--defined-only", "--just-symbols").split()) == set(declared)
    output("strip", "-o", tmp_path / "stripped.so")
    assert (tmp_path / "stripped.so").stat().st_size <= 128 * 1024
