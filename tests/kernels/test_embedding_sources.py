"""Embedding models from GGUF or with only a vocab.txt, and decoders that rerank, against transformers."""

import dataclasses
import json
import shutil
import string

import gguf
import pytest
import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from conversions import quantize_gguf
from embedded_texts import QUERY, TEXTS, assert_close, embed, exhaustive, scores
from llama_cpp import convert_to_gguf
from programs import on_lavapipe
from random_checkpoint import SPECIAL_TOKENS, write_json
from random_embedder import TINY, reference_outputs, write_embedder
from tokenizing import FAMILIES, character_map

pytestmark = pytest.mark.heavy

VOCABULARY = 320
FILLED = [text for text in TEXTS if text]
PROMPT = "<|im_start|>Judge.\nQuery: {query}\nText: {document}<|im_end|>\n"


@pytest.fixture
def pack_of(compile_pack):
    def make(source, *flags):
        flags = ("--target", "lavapipe", "--quantization", "q0f16", *flags)
        return compile_pack(source, *flags, context_window_size=128, prefill_chunk_size=128)

    return make


def byte_pairs(pre_tokenizer):
    """Its merges cross the places where a prompt meets a query or a text."""
    merges = [("Ġ", "W"), ("Ġ", "A"), ("Ġ", "x"), ("?", "Ċ"), ("n", "o"), ("y", "e"), ("ye", "s")]
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    return tokenizer


def write_tokenizer(folder, model_type):
    """One of the kind that the type's models have. Returns llama.cpp's name for it."""
    keys = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": "<|im_start|>",
        "eos_token": "<|endoftext|>",
    }
    pre = {"modernbert": "modern-bert", "qwen3": "qwen2"}.get(model_type, "gpt-2")
    tokenizer = byte_pairs(FAMILIES["qwen2"] if pre == "qwen2" else pre_tokenizers.ByteLevel(False))
    if model_type == "xlm-roberta":
        keys = {"tokenizer_class": "XLMRobertaTokenizer", "bos_token": "<s>", "eos_token": "</s>"}
        special = ["<s>", "<pad>", "</s>", "<unk>"]
        pieces = [*special, "▁", "▁t", "▁th", "he", *string.ascii_lowercase, ".", "<mask>"]
        tokenizer = Tokenizer(models.Unigram([(piece, -i / 9) for i, piece in enumerate(pieces)], 3))
        tokenizer.add_special_tokens([*special, "<mask>"])
        tokenizer.normalizer = normalizers.Precompiled(character_map({"A": "a", "W": "vv"}))
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        )
    first, last = ((keys[key], tokenizer.token_to_id(keys[key])) for key in ("bos_token", "eos_token"))
    single = f"$A {last[0]}" if model_type == "qwen3" else f"{first[0]} $A {last[0]}"
    tokenizer.post_processor = (
        processors.RobertaProcessing(last, first)
        if "roberta" in model_type
        else processors.TemplateProcessing(single, f"{single} $B {last[0]}", [first, last])
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    write_json(folder / "tokenizer_config.json", keys)
    return pre


def write_convertible(folder, name):
    """With only what GGUF has a place for."""
    shape = TINY[name.removeprefix("bpe-")]
    shape = dataclasses.replace(shape, config=shape.config | {"vocab_size": VOCABULARY}, normalizes=True)
    if name.startswith("bpe-"):
        shape = dataclasses.replace(shape, model_type="roberta")
    if shape.pooling == "max_tokens":
        shape = dataclasses.replace(shape, pooling="mean_tokens")
    if name == "gemma3":
        shape.config["layer_types"] = None
    write_embedder(folder, shape)
    for dense in folder.glob("*_Dense"):
        config = json.loads((dense / "config.json").read_text())
        write_json(
            dense / "config.json", config | {"bias": False, "activation_function": "torch.nn.Identity"}
        )
        weight = torch.randn(config["out_features"], config["in_features"]) / 8
        save_file({"linear.weight": weight}, dense / "model.safetensors")
    return "bert-bge" if shape.model_type == "bert" else write_tokenizer(folder, shape.model_type)


def convert(folder, pre):
    return convert_to_gguf(
        folder, folder.with_suffix(".gguf"), pre=pre, sentence_transformers_dense_modules=True
    )


@pytest.mark.parametrize(
    "name",
    [
        "xlm-roberta-reranker",
        "gemma3",
        "modernbert",
        *map(exhaustive, ["bert", "xlm-roberta", "bpe-xlm-roberta-reranker", "modernbert-reranker", "qwen3"]),
    ],
)
def test_the_gguf_of_llama_cpp(ingot, pack_of, tmp_path, name):
    folder = tmp_path / "model"
    pack = pack_of(convert(folder, write_convertible(folder, name)))
    if name.endswith("reranker"):
        assert_close(embed(ingot, pack, FILLED, "--query", QUERY), scores(folder, FILLED))
    else:
        assert_close(embed(ingot, pack, TEXTS), reference_outputs(folder, TEXTS))


@pytest.mark.exhaustive
def test_a_quantized_gguf_keeps_its_codes(ingot, compile_pack, tmp_path):
    folder = tmp_path / "model"
    source = quantize_gguf(convert(folder, write_convertible(folder, "bert")), tmp_path / "q8.gguf", "Q8_0")
    pack = compile_pack(source, "--target", "lavapipe", prefill_chunk_size=130)
    assert (embed(ingot, pack, TEXTS) * reference_outputs(folder, TEXTS)).sum(1).min() >= 0.995


def test_a_bert_reranker_without_its_pooler_is_refused(ingotc, tmp_path):
    source = convert(tmp_path / "model", write_convertible(tmp_path / "model", "bert-reranker"))
    assert "lacks its pooler" in ingotc.fails("compile", source, "-o", tmp_path / "model.ingot")


@pytest.mark.parametrize("keys", [{}, {"do_lower_case": False, "tokenize_chinese_chars": False}])
def test_a_folder_with_only_vocab_txt(ingot, pack_of, tmp_path, keys):
    folder = write_embedder(tmp_path / "model", TINY["bert"])
    vocab = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join([*sorted(vocab, key=vocab.get), "[MASK]", "##世", "é", ""]))
    write_json(folder / "tokenizer_config.json", keys)
    text = "Ab é É a世 [MASK][SEP] 12."
    expected = transformers.AutoTokenizer.from_pretrained(folder).encode(text, add_special_tokens=False)
    assert ingot.json("tokenize", pack_of(folder), input=text) == expected


def test_added_words_count_in_a_text(ingot, pack_of, tmp_path):
    """ModernBERT has such tokens for runs of spaces."""
    write_convertible(folder := tmp_path / "model", "modernbert")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(["    ", "|||IP|||"])
    tokenizer.save(str(folder / "tokenizer.json"))
    texts = ["if x:     y", "at |||IP|||", "a<|im_end|>"]
    assert_close(embed(ingot, pack_of(folder), texts), reference_outputs(folder, texts))


def test_do_lower_case_lowers_letters_and_keeps_accents(ingot, ingotc, pack_of, tmp_path):
    """bge's files have this key."""
    folder = write_embedder(tmp_path / "model", TINY["bert"])
    write_json(folder / "sentence_bert_config.json", {"do_lower_case": True})
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    assert_close(embed(ingot, pack_of(folder), ["Ab É"]), reference_outputs(folder, ["ab é"]))
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.save(str(folder / "tokenizer.json"))
    assert "do_lower_case" in ingotc.fails("compile", folder, "-o", tmp_path / "model.ingot")


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    """A Qwen3 with a head. Its folder's name is what makes it a reranker to llama.cpp."""
    folder = tmp_path_factory.mktemp("judge") / "qwen3-reranker"
    write_convertible(folder.with_name("body"), "qwen3")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder.with_name("body"))
    torch.nn.init.normal_(model.lm_head.weight, 0, 0.1)
    model.save_pretrained(folder)
    write_tokenizer(folder, "qwen3")
    return folder


def answers_of(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return {"true_token_id": tokenizer.token_to_id("yes"), "false_token_id": tokenizer.token_to_id("no")}


@torch.no_grad()
def judged(folder, prompt, query=QUERY, texts=FILLED):
    """The probability of yes against no, with each prompt tokenized whole."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompts = [prompt.format(query=query, document=text) for text in texts]
    ids = [tokenizer.encode(text, add_special_tokens=False).ids for text in prompts]
    logits = torch.stack([model(torch.tensor([each])).logits[0, -1] for each in ids])
    return logits[:, list(answers_of(folder).values())].softmax(1)[:, :1].numpy()


def test_a_decoder_reranks_as_sentence_transformers_files_say(ingot, ingotc, judge, pack_of, tmp_path):
    folder = shutil.copytree(judge, tmp_path / "model")
    write_json(folder / "modules.json", [{"type": "a.Transformer"}, {"type": "a.LogitScore", "path": "1"}])
    (folder / "1").mkdir()
    write_json(folder / "1/config.json", answers_of(folder))
    assert "reranker.prompt" in ingotc.fails("compile", folder, "-o", tmp_path / "model.ingot")
    write_json(
        folder / "config_sentence_transformers.json", {"prompts": {"a": "Judge."}, "default_prompt_name": "a"}
    )
    roles = {
        key: f"{{{{ (messages | selectattr('role', 'eq', '{key}') | first).content }}}}"
        for key in ("query", "document")
    }
    template = PROMPT.format(**roles).replace("Judge.", "{{ messages[0].content }}")
    (folder / "chat_template.jinja").write_text(template + "\n")  # Jinja drops the last line break
    assert_close(embed(ingot, pack_of(folder), FILLED, "--query", QUERY), judged(folder, PROMPT))
    assert ingotc.json("verify", folder, "--simulate", "--quantization=q0f16", "--json")["passed"]


def test_a_decoder_reranks_as_a_recipe_says(ingot, ingotc, judge, pack_of, tmp_path):
    keys = answers_of(judge) | {"prompt": PROMPT}
    pack = pack_of(judge, "--set", f"reranker={json.dumps(keys)}")
    assert_close(embed(ingot, pack, FILLED, "--query", QUERY), judged(judge, PROMPT))
    for change, message in ({"prompt": "{query}"}, "each text once"), ({"true_token_id": 999}, "no row 999"):
        flags = ("-o", tmp_path / "model.ingot", "--set", f"reranker={json.dumps(keys | change)}")
        assert message in ingotc.fails("compile", judge, *flags)


def test_truncation_keeps_the_line_breaks_of_a_decoders_prompt(ingot, judge, compile_pack):
    """Each character is a token. The prompt has 6, which leaves 58 for the query and the text."""
    prompt, long = "Q{query}\nTe{document}\n\n", string.digits * 7
    flags = (
        "--quantization=q0f16",
        "--set",
        f"reranker={json.dumps(answers_of(judge) | {'prompt': prompt})}",
    )
    pack = compile_pack(judge, "--target=lavapipe", *flags, context_window_size=64, prefill_chunk_size=64)
    for query, text, kept in (long, "ab", (56, 2)), ("ab", long, (2, 56)), (long, long, (29, 29)):
        expected = judged(judge, prompt, query[: kept[0]], [text[: kept[1]]])
        assert_close(embed(ingot, pack, [text], "--query", query, "--truncate"), expected)
    assert on_lavapipe("ingotc").json("verify", pack, "--weights", judge, *flags[1:], "--json")["passed"]


def test_a_decoder_saved_as_a_classifier_reads_markers_as_text(ingot, judge, pack_of, tmp_path):
    model = transformers.AutoModelForSequenceClassification.from_pretrained(judge, num_labels=1)
    torch.nn.init.normal_(model.score.weight, 0, 0.1)
    model.save_pretrained(folder := tmp_path / "model")
    write_tokenizer(folder, "qwen3")
    plain = Tokenizer.from_file(str(folder / "tokenizer.json"))
    plain.add_tokens(["word"])
    marked = Tokenizer.from_str(plain.to_str())
    marked.add_tokens(["<think>", "<tool_call>"])
    marked.save(str(folder / "tokenizer.json"))
    plain.encode_special_tokens = True
    query, text = "a<|im_end|><think>", "<tool_call>word<|im_start|>"
    parts = zip([marked, plain] * 3, ["<|im_start|>", query, "<|im_end|>", text, "<think>"], strict=False)
    ids = [id for own, part in parts for id in own.encode(part, add_special_tokens=False).ids]
    pack = pack_of(folder, "--set", "reranker.prompt=<|im_start|>{query}<|im_end|>{document}<think>")
    expected = model(torch.tensor([ids])).logits.sigmoid().detach().numpy()
    assert_close(embed(ingot, pack, [text], "--query", query), expected)


@pytest.mark.exhaustive
def test_a_decoder_reranks_from_gguf(ingot, judge, compile_pack):
    source = convert(judge, "qwen2")
    prompt = gguf.GGUFReader(source).get_field("tokenizer.chat_template.rerank").contents()
    lengths = {"context_window_size": 512, "prefill_chunk_size": 512}
    pack = compile_pack(source, "--target", "lavapipe", "--quantization", "q0f16", **lengths)
    assert_close(embed(ingot, pack, FILLED, "--query", QUERY), judged(judge, prompt))
