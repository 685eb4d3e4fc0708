"""Tokenizers that rewrite their text, SentencePiece's and Qwen's, against the `tokenizers` library."""

import functools
import json
import random
import unicodedata

import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models
from tokenizers.normalizers import NFC, Prepend, Replace, Sequence
from tokenizers.pre_tokenizers import Metaspace

from tokenizing import (
    EVERY_SCALAR,
    FAMILIES,
    TEXTS,
    Compiled,
    byte_level,
    drive,
    numbers,
    random_texts,
    refusal,
    sentencepiece,
    train,
    with_words,
)

PIECES = ["<s>", "</s>", "▁", " ▁", "    ", "<0x41>"]


def with_normalizers(tokenizer):
    """The older spelling of SentencePiece's spaces."""
    tokenizer.normalizer = Sequence([Prepend("▁"), Replace(" ", "▁")])
    tokenizer.pre_tokenizer = None
    return tokenizer


def bytes_with(normalizer):
    tokenizer = with_words(byte_level(), [])
    tokenizer.normalizer = normalizer
    return tokenizer


def decode(compiled, texts):
    tokens = [data for _, _, data in compiled.describe()]
    return [b"".join(map(tokens.__getitem__, ids)) for ids in compiled.encode(texts)]


@pytest.mark.parametrize("split", [False, True])
@pytest.mark.parametrize("scheme", ["always", "first", "never"])
def test_metaspace(tmp_path, scheme, split):
    tokenizer = sentencepiece(split=scheme != "first")
    tokenizer.pre_tokenizer = Metaspace(prepend_scheme=scheme, split=split)
    Compiled(tmp_path, tokenizer).check(TEXTS + random_texts(1000, PIECES))


@pytest.mark.parametrize("split", [False, True])
def test_prepend_and_replace(tmp_path, split):
    tokenizer = with_normalizers(sentencepiece(split=split))
    tokenizer.add_tokens([AddedToken(text, normalized=True) for text in ("<n>", "x y", "ing")])
    tokenizer.add_tokens([AddedToken("<l>", lstrip=True, rstrip=True, normalized=False)])
    compiled = Compiled(tmp_path, tokenizer)
    compiled.check(TEXTS + random_texts(1500, [*PIECES, "<n>", " <n>", "x y", "<l>"]))

    compiled.oracle.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    texts = compiled.oracle.decode_batch([[id] for id in range(tokenizer.get_vocab_size())], False)
    assert [data.decode(errors="replace") for _, _, data in compiled.describe()[:-1]] == texts


@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": False},
        {"byte_fallback": False, "fuse_unk": False},
        {"byte_fallback": False, "unk_token": None},
        {"byte_tokens": range(0xE4)},
        {"byte_tokens": range(0xE4), "fuse_unk": False},
    ],
)
def test_unknown_characters(tmp_path, options):
    Compiled(tmp_path, sentencepiece(200, **options)).check(TEXTS + random_texts(500, "𝔞𝔟ĳ"))


def test_plain_text_stays_plain_when_it_is_rewritten(tmp_path):
    tokenizer = sentencepiece()
    tokenizer.normalizer = Sequence([NFC(), Prepend("▁"), Replace(" ", "▁")])
    tokenizer.pre_tokenizer = None
    bare = Tokenizer.from_str(tokenizer.to_str())
    tokenizer.add_special_tokens([AddedToken("<é K>", normalized=True)])
    compiled, added = Compiled(tmp_path, tokenizer), tokenizer.token_to_id("<é K>")
    before, marker = "a\u0301 \u0958  \u1100\u1161", " <e\u0301 \u212a>"
    text = before + marker + before
    assert added in tokenizer.encode(text).ids
    start = len(before.encode())
    for at in range(len(text.encode())):
        expected = bare if start <= at < start + len(marker.encode()) else tokenizer
        assert compiled.encode([text], [(at, at + 1)]) == [expected.encode(text).ids], at


def test_a_plain_character_is_never_a_special_token(tmp_path):
    tokenizer = sentencepiece()
    tokenizer.add_special_tokens(["Z"])
    ids = [tokenizer.token_to_id(token) for token in ("Z", "<0x5A>")]
    assert Compiled(tmp_path, tokenizer).encode(["ZZ"], [(1, 2)]) == [ids]


@functools.cache
def unstable_characters():
    """What normalizing may change or move, by the host's Unicode, which only picks the questions."""
    return [c for c in EVERY_SCALAR if unicodedata.combining(c) or unicodedata.decomposition(c)[:1].isalnum()]


def test_nfc(tmp_path):
    generator = random.Random(4)
    unstable = unstable_characters()
    marks = [c for c in unstable if unicodedata.combining(c)]
    parts = [unicodedata.normalize("NFD", c) for c in unstable]
    jamo = [*map(chr, range(0x10FF, 0x1200)), *"가각힣히\ud7a4"]
    texts = parts + [f"a\u0345{mark}\u0334 a\u0301{mark}\u0323" for mark in marks]
    texts += [first + second for first in jamo[:22] + jamo[-5:] for second in jamo]
    for _ in range(5000):
        letters = [*"".join(generator.choices(parts, k=2)), *generator.choices(marks + jamo + unstable, k=2)]
        texts.append("".join(generator.choices(letters, k=8)))
    Compiled(tmp_path, bytes_with(NFC())).check(texts)


@pytest.mark.heavy
def test_nfc_of_every_scalar_value(tmp_path):
    (actual,) = decode(Compiled(tmp_path, bytes_with(NFC())), [EVERY_SCALAR])
    same = actual == NFC().normalize_str(EVERY_SCALAR).encode()
    assert same


def test_qwen(tmp_path):
    tokenizer = train(FAMILIES["qwen2"], special_tokens=["<|im_end|>"])
    tokenizer.normalizer = NFC()
    tokenizer.add_tokens([AddedToken("e\u0301x", normalized=True)])
    extra = ["<|im_end|>", "\u0338", "e\u0301", "éx", "\u0323", "\u212b"]
    Compiled(tmp_path, tokenizer).check(TEXTS + random_texts(1500, extra * 2))


def test_replacements_of_other_sizes(tmp_path):
    tokenizer = bytes_with(Sequence([Replace("aa", "b"), Replace("\r", ""), Replace("bb", "中中")]))
    Compiled(tmp_path, tokenizer).check(random_texts(500, "aaab\r"))


def test_invalid_utf8_round_trips(tmp_path):
    tokenizer = sentencepiece()
    tokenizer.normalizer = NFC()
    parts = [
        b"\xc0\x80",
        b"\xed\xa0\x80",
        b"\xf4\x90\x80\x80",
        b"\xe4\xb8",
        b"\xff",
        b" ",
        b"a",
        "中".encode(),
    ]
    generator = random.Random(5)
    texts = [b" " + b"".join(generator.choices(parts, k=n % 9)) for n in range(500)]
    assert decode(Compiled(tmp_path, tokenizer), texts) == texts


def test_long_runs(tmp_path):
    """Quadratic work on these would take hours."""
    tokenizer = sentencepiece()
    tokenizer.normalizer = NFC()
    count = 2**18
    texts = [" " * count, " " + "ing" * count, " a" + "\u0301\u0323" * count]
    expected = [*texts[:2], " \u1ea1" + "\u0323" * (count - 1) + "\u0301" * count]
    same = decode(Compiled(tmp_path, tokenizer), texts) == [text.encode() for text in expected]
    assert same


def test_damage_and_lack_of_memory_are_harmless(tmp_path):
    tokenizer = with_normalizers(sentencepiece(60, range(0x80)))
    section, text = Compiled(tmp_path, tokenizer).section, "a<s>the  e\u0301\u0323 \u212b中 "
    refused, accepted = numbers(drive("damage", section, text))
    assert refused > 1000 and accepted > 1000
    tokenizer.normalizer = Sequence([NFC(), tokenizer.normalizer])
    assert int(drive("starve", Compiled(tmp_path, tokenizer).section, text)) >= 6


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "AAAA"}, "charsmap is damaged"),
        ("normalizer", {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}, "must be a String"),
        ("normalizer", {"type": "Prepend", "prepend": "x" * 17}, "at most 16 bytes"),
        ("normalizer", {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 16}, "at most 16"),
        (
            "pre_tokenizer",
            {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "last"},
            "prepend_scheme",
        ),
        ("decoder", None, "needs a decoder"),
        ("decoder", {"type": "CTC"}, "decoder CTC"),
        ("decoder", {"type": "Strip", "content": " ", "start": 1}, "must follow Fuse"),
        ("decoder", {"type": "Replace", "pattern": {"String": "a"}, "content": "b"}, "must be a space"),
        ("model", {"type": "BPE", "vocab": {"a": 0}, "merges": [], "ignore_merges": True}, "ignore_merges"),
        ("model", {"type": "BPE", "vocab": {"a": 0}, "merges": [], "unk_token": "?"}, "unk_token"),
    ],
)
def test_refuses_by_name(tmp_path, key, value, cause):
    source = {"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}, "decoder": {"type": "Fuse"}}
    assert cause in refusal(tmp_path, json.dumps(source | {key: value}))


def test_only_a_reply_that_opens_a_text_loses_its_space(workbench, ingot, random_model, compile_pack):
    """Every token that this model can say is a word with a space before it."""
    vocab = {token: id for id, token in enumerate(["<s>", *(f"▁w{n}" for n in range(327))])}
    tokenizer = Tokenizer(models.BPE(vocab, []))
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.decoder = sentencepiece(60).decoder
    workbench.use(random_model(layers=1, spare_rows=3))
    tokenizer.save(str(workbench.model / "tokenizer.json"))
    workbench.edit(eos_token_id=0)
    pack = compile_pack(
        workbench.model, "--target", "lavapipe", context_window_size=48, prefill_chunk_size=16
    )
    for prompt in ([5, 0], [0, 5]):
        flags = "--tokens", ",".join(map(str, prompt)), "--max-tokens", 3, "--temperature", 0
        reply = ingot.json("run", pack, *flags, "--json")
        before = prompt if prompt[-1] else []
        assert len(reply["tokens"]) == 3
        assert tokenizer.decode(before) + reply["text"] == tokenizer.decode(before + reply["tokens"])
