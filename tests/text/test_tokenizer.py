"""Both halves of the tokenizer against the `tokenizers` library, through tests/drivers/tokenizer_driver.c."""

import json
import random
import shutil
import struct
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Regex, Tokenizer, models, processors
from tokenizers.pre_tokenizers import Split

from programs import ROOT
from tokenizing import (
    CONTRACTIONS,
    EVERY_SCALAR,
    FAMILIES,
    FRAGMENTS,
    LOWER,
    TEXTS,
    UPPER,
    Compiled,
    byte_level,
    drive,
    modern_regex,
    numbers,
    random_texts,
    refusal,
    train,
    with_words,
)

pytestmark = pytest.mark.heavy


def check_splits(folder, pre_tokenizer, texts):
    """Merges hide most wrong cuts. With a token for each of the oracle's words, every one shows."""
    words = [[word for word, _ in pre_tokenizer.pre_tokenize_str(text)] for text in texts]
    compiled = Compiled(folder, with_words(pre_tokenizer, {word for row in words for word in row}))
    for text, ids, row in zip(texts, compiled.encode(texts), words, strict=True):
        same = ids == [compiled.oracle.token_to_id(word) for word in row]
        assert same, repr(text[:200])


@pytest.fixture(scope="module", params=["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def real(request, tmp_path_factory):
    path = Path(hf_hub_download(request.param, "tokenizer.json"))
    return Compiled(tmp_path_factory.mktemp("real"), json.loads(path.read_bytes()))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Has every kind of byte-level stage, in a section of a few pages."""
    tokenizer = train(
        byte_level(r"\s+(?!\S)|[a-z]+", add_prefix_space=True), 280, ["<s>"], ignore_merges=True
    )
    tokenizer.add_tokens([AddedToken("<x>", lstrip=True, rstrip=True)])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A <s>", special_tokens=[("<s>", 0)])
    return Compiled(tmp_path_factory.mktemp("small"), tokenizer)


def test_real_tokenizers(real):
    real.check(TEXTS + random_texts(3000, ["<|endoftext|>", "<|im_end|>", "<|"]))
    real.check([(ROOT / "runtime/include/ingot.h").read_text(), (ROOT / "LICENSE").read_text()])


def test_real_tokens_decode_as_the_oracle_does(real):
    tokens = real.describe()
    assert tokens.pop() == (False, False, b"")
    ids = range(real.oracle.get_vocab_size())
    special = {id for id, token in real.oracle.get_added_tokens_decoder().items() if token.special}
    texts = real.oracle.decode_batch([[id] for id in ids], skip_special_tokens=False)
    found = [(exists, is_special, data.decode(errors="replace")) for exists, is_special, data in tokens]
    assert found == [(True, id in special, texts[id]) for id in ids]


@pytest.mark.parametrize("family", FAMILIES)
def test_trained_tokenizers(tmp_path, family):
    tokenizer = train(FAMILIES[family], special_tokens=["<s>", "<param", "<parameters>"])
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>", "/think"])
    Compiled(tmp_path, tokenizer).check(TEXTS + random_texts(1500, ["<s>", "<param", "eters>", "/think"]))


@pytest.mark.parametrize("family", FAMILIES)
def test_splits_of_known_families(tmp_path, family):
    check_splits(tmp_path, FAMILIES[family], TEXTS + random_texts(2000))


@pytest.mark.parametrize(
    "regex",
    [
        rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTIONS}?|{UPPER}+{LOWER}*|\p{{N}}{{1,3}}|\s+",
        r"'(?i:[sdmt]|ll|ve|re)|[一-龥぀-ゟ゠-ヿ]+| ?[\p{P}\p{S}]+[\r\n]*",
        r" ?[^(\s|[.,!?…。，、।۔،])]+",
        r"a|ab|(?:ba|b)(a|s)+|\d{2}|x{2,}|l{,2}Z",
        r"\S(?=\s)|\D(?![a-z])|[\-_\]]|[.-]\.",
        r"(?i:[^a-k]s)|\x41|\u4e2d.|\x{1F600}\P{L}",
        r"(aa)*b|\s*\n|(?!a)\p{Ll}{2,3}",
    ],
)
def test_pattern_syntax(tmp_path, regex):
    check_splits(tmp_path, byte_level(regex), TEXTS + random_texts(1000, ["aa", "ab", "ba", "xx", "A", "]"]))


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_split_behaviors(tmp_path, behavior, invert):
    for pattern in (Regex(r"\s|\d+"), "a."):
        check_splits(tmp_path, byte_level(Split(pattern, behavior, invert)), random_texts(300, ["a."] * 8))


CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Co Cn"


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        FAMILIES["minicpm5"],
        FAMILIES["smollm2"],
        # A word length for each category tells them apart.
        byte_level("|".join(rf"\p{{{name}}}{{1,{n}}}" for n, name in enumerate(CATEGORIES.split(), 20))),
        byte_level(r"(?i:[a-z])|\s"),
    ],
    ids=["minicpm5", "smollm2", "categories", "case"],
)
@pytest.mark.exhaustive
def test_every_scalar_value(tmp_path, pre_tokenizer):
    check_splits(tmp_path, pre_tokenizer, [EVERY_SCALAR])


def test_merge_forms_and_ignore_merges(tmp_path):
    source = json.loads(train(FAMILIES["llama3"]).to_str())
    model = source["model"]
    model["vocab"]["Ġunreachable"] = whole = len(model["vocab"])
    model["merges"] += model["merges"][:20]  # a repeated merge takes its later rank
    as_pairs = Compiled(tmp_path, source).section.read_bytes()
    model["merges"] = [" ".join(pair) for pair in model["merges"]]
    assert Compiled(tmp_path, source).section.read_bytes() == as_pairs
    for model["ignore_merges"] in (False, True):
        compiled = Compiled(tmp_path, source)
        compiled.check(TEXTS + random_texts(500, [" unreachable"]))
        assert (compiled.encode([" unreachable"]) == [[whole]]) == model["ignore_merges"]


def test_merges_in_any_order(tmp_path):
    """Converted vocabularies reach a token by several merges, some ranked before their own parts."""
    generator = random.Random(2)
    words = [f"{n:b}"[1:].replace("0", "a").replace("1", "b") for n in range(2, 64)]
    merges = [(word[:cut], word[cut:]) for word in words for cut in range(1, len(word))]
    tokenizer = Tokenizer(models.BPE({w: id for id, w in enumerate(words)}, generator.sample(merges, 120)))
    tokenizer.pre_tokenizer = byte_level()
    Compiled(tmp_path, tokenizer).check(["".join(generator.choices("aab", k=n % 60)) for n in range(2000)])


@pytest.mark.parametrize("options", [{}, {"unk_token": "<unk>"}])
def test_bytes_without_a_token(tmp_path, options):
    tokenizer = train(FAMILIES["qwen2"], special_tokens=["<unk>"], alphabet=False, **options)
    Compiled(tmp_path, tokenizer).check(TEXTS + random_texts(500))


@pytest.mark.parametrize("seed", range(8))
def test_added_token_options(tmp_path, seed):
    generator = random.Random(seed)
    contents = ["<a>", "<a>b", "<a", "a>", "ab", "bab", "the", "é", "中あ", "_x", "\n\n", "x y"]
    tokenizer = train(FAMILIES["prefix-space" if seed % 2 else "llama3"], 400, ignore_merges=True)
    for content in contents:
        options = {
            name: generator.random() < 0.4 for name in ("single_word", "rstrip", "normalized", "special")
        }
        lstrip = generator.random() < 0.4 and not content.isspace()  # the oracle can panic on that
        tokenizer.add_tokens([AddedToken(content, lstrip=lstrip, **options)])
    Compiled(tmp_path, tokenizer).check(random_texts(1500, [*contents, " ", "\n"] * 2))


def test_added_tokens_beside_any_character(tmp_path):
    tokenizer = with_words(byte_level(), [])
    tokenizer.add_tokens([AddedToken("<w>", single_word=True), AddedToken("<s>", lstrip=True, rstrip=True)])
    characters = EVERY_SCALAR[:0x3100] + EVERY_SCALAR[0x3100::101]
    Compiled(tmp_path, tokenizer).check([f"{c}<w> <w>{c}<s>{c}" for c in characters])


def test_added_tokens_get_the_oracles_ids(tmp_path):
    tokenizer = with_words(byte_level(), ["<in>"])
    tokenizer.add_special_tokens(["<a>", "<in>", "<b>"])
    source = json.loads(tokenizer.to_str())
    source["added_tokens"].append({**source["added_tokens"][1], "rstrip": True})
    for token in source["added_tokens"]:
        token["id"] += 7
    compiled = Compiled(tmp_path, source)
    compiled.check(["<a> <in> <b> "])
    assert drive("find", compiled.json, "<b>").strip() == str(compiled.oracle.token_to_id("<b>"))
    assert drive("find", compiled.json, "\n").strip() == str(compiled.oracle.token_to_id("Ċ"))
    assert drive("find", compiled.json, "<c>").strip() == "none"


def test_ids_without_a_token(tmp_path):
    tokenizer = Tokenizer(models.BPE({"a": 0, "b": 2}, []))
    tokenizer.pre_tokenizer = byte_level()
    missing = (False, False, b"")
    assert Compiled(tmp_path, tokenizer).describe() == [
        (True, False, b"a"),
        missing,
        (True, False, b"b"),
        missing,
    ]


def test_post_processor(tmp_path):
    tokenizer = train(FAMILIES["llama3"], 300, ["<s>", "</s>", "<go>"])
    template = processors.TemplateProcessing(
        "<s> <go> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1), ("<go>", 2)]
    )
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    compiled = Compiled(tmp_path, tokenizer)
    assert compiled.prefix + compiled.encode(["hello"])[0] == tokenizer.encode("hello").ids[:-1]


def test_plain_ranges(real):
    source = json.loads(real.oracle.to_str())
    without_added = Tokenizer.from_str(json.dumps({**source, "added_tokens": []}))
    marker = "<|endoftext|>"
    special = [real.oracle.token_to_id(marker)]
    text, size = f"{marker}hello{marker} world{marker}", len(marker)
    middle = without_added.encode(text[size:-size]).ids
    for plain in (
        [(size + 2, len(text) - size - 2)],  # words run across both edges
        [(size, len(text) - size)],
        [(size + 5, size + 6)],  # one byte of a token is enough
        [(size, size + 1), (2 * size + 4, 2 * size + 5)],
    ):
        assert real.encode([text], plain) == [special + middle + special]
    assert real.encode([text], [(3, 3), (size, size + 5)]) == [real.oracle.encode(text).ids]
    for plain in ([(2, 1)], [(0, 5), (4, 6)], [(0, 999)]):
        assert "out of order or past the text" in real.encode([text], plain, status=1)


def test_plain_text_never_becomes_an_added_token(tmp_path):
    tokenizer = with_words(FAMILIES["minicpm5"], ["<param"])
    tokenizer.add_special_tokens(["<param", "<parameters>"])
    compiled = Compiled(tmp_path, tokenizer)
    assert compiled.encode(["<param"], [(0, 6)]) == [[tokenizer.token_to_id(c) for c in "<param"]]
    assert compiled.encode(["<parameters>"], [(6, 12)]) == [
        [tokenizer.token_to_id(t) for t in ["<param", *"eters>"]]
    ]


def test_plain_text_is_never_merged_into_a_special_token(tmp_path):
    tokenizer = Tokenizer(models.BPE({"<": 0, "g": 1, "o": 2, "go": 3, "<go": 4}, [("g", "o"), ("<", "go")]))
    tokenizer.pre_tokenizer = FAMILIES["minicpm5"]
    tokenizer.add_special_tokens(["<go"])
    assert Compiled(tmp_path, tokenizer).encode(["<go<go"], [(3, 6)]) == [[4, 0, 3]]


def test_invalid_utf8_round_trips(tmp_path):
    tokenizer = train(FAMILIES["minicpm5"])
    tokenizer.add_tokens([AddedToken("<w>", single_word=True)])
    compiled = Compiled(tmp_path, tokenizer)
    generator = random.Random(3)
    parts = [b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe4\xb8", b"\xf0\x9f", b"\x80", b"\xff"]
    parts += [b"<w>", b" ", b"a", "中".encode()]
    texts = [b"".join(generator.choices(parts, k=n % 9)) for n in range(1000)]
    texts += [generator.randbytes(n) for n in range(300)]
    tokens = compiled.describe()
    assert [b"".join(tokens[id][2] for id in ids) for ids in compiled.encode(texts)] == texts


def test_long_runs(tmp_path):
    """Quadratic work on these would take hours, and recursion would overflow the stack."""
    tokenizer = train(byte_level(r"\s*;", modern_regex(r"\p{N}{1,3}")))
    tokenizer.add_tokens([AddedToken("\t", rstrip=True)])
    compiled = Compiled(tmp_path, tokenizer)
    units = [" ", "a", "ing", " \n", "1", "中", "!"]
    compiled.check([unit * 1500 + "x" for unit in units])
    texts = [(unit * (2**20 // len(unit.encode())) + "x").encode() for unit in units]
    tokens = [data for _, _, data in compiled.describe()]
    for text, ids in zip(texts, compiled.encode(texts), strict=True):
        same = b"".join(map(tokens.__getitem__, ids)) == text
        assert same, text[:10]
    assert len(compiled.encode(["\t" * 2**20])[0]) == 2**20


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("model", None, "no model"),
        ("model.type", "WordLevel", "WordLevel"),
        ("model.dropout", 0.1, "dropout"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix"),
        ("model.continuing_subword_prefix", "##", "continuing_subword_prefix"),
        ("model.vocab", [], "no vocab"),
        ("model.vocab.extra", 5, "another token has id 5"),
        ("model.vocab.extra", -1, '"extra": its id'),
        ("model.vocab.extra", 2**40, '"extra": its id'),
        ("model.merges", None, "no merges"),
        ("model.merges", ["a"], "merge 0: it is not a pair"),
        ("model.merges", [["a", 1]], "merge 0: it is not a pair"),
        ("model.merges", ["Q Q"], '"QQ" is not in the vocab'),
        ("added_tokens", [{"id": 3}], "added token 0 has no content"),
        ("normalizer", {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}, "normalizer NFKC"),
        ("pre_tokenizer", None, "without a ByteLevel"),
        ("pre_tokenizer", {"type": "Metaspace"}, "Metaspace"),
        ("pre_tokenizer", {"type": "Split", "behavior": "Shuffled"}, "Shuffled"),
        ("pre_tokenizer", {"type": "Split", "behavior": "Isolated"}, "Regex or a String"),
        (
            "pre_tokenizer.pretokenizers",
            [{"type": "ByteLevel"}, {"type": "Digits"}],
            "Digits after ByteLevel",
        ),
        ("pre_tokenizer.pretokenizers", [{"type": "Digits"}] * 20 + [{"type": "ByteLevel"}], "at most 16"),
        ("post_processor", {"type": "BertProcessing"}, "BertProcessing"),
        ("post_processor.special_tokens.<s>.ids", [9999], "an id with no token"),
        ("post_processor.single", [], "exactly once"),
        ("decoder", {"type": "WordPiece"}, "decoder WordPiece"),
    ],
)
def test_refuses_by_name(tmp_path, small, key, value, cause):
    source = parent = json.loads(small.oracle.to_str())
    *parents, last = key.split(".")
    for name in parents:
        parent = parent[name]
    parent[last] = value
    assert cause in refusal(tmp_path, json.dumps(source))


@pytest.mark.parametrize(
    ("regex", "cause"),
    [
        (r"\p{Han}", r"\p{Han}"),
        (r"a\b", r"\b"),
        ("a\\", "escape"),
        (r"\s+$", "anchor"),
        (r"a+?", "lazy"),
        (r"a++", "possessive"),
        (r"(?<=a)b", "kind of group"),
        (r"a(?!bc)", "looking ahead"),
        (r"(?i:é)", "beyond ASCII"),
        (r"(?i:ss)", "ligature"),
        (r"[a-z&&b]", "intersection"),
        (r"[[:alpha:]]", "POSIX"),
        (r"[z-a]", "backward"),
        (r"\x{110000}", "character code"),
        (r"[a", "unclosed class"),
        (r"(a", "unclosed group"),
        (r"a)", "unopened group"),
        (r"a*", "matches empty text"),
        (r"(a?)*b", "may be empty"),
        (r"a{3,2}", "repeat count"),
        (r"((a{1000}){1000}){1000}", "steps"),
        (r"[ab]*a[ab]{20}", "states"),
        ("(" * 99, "nesting"),
        ("|".join(map(chr, range(0x400, 0x520))), "kinds of character"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_refuses_patterns_by_name(tmp_path, small, regex, cause):
    source = json.loads(small.oracle.to_str())
    source["pre_tokenizer"]["pretokenizers"][0]["pattern"] = {"Regex": regex}
    assert cause in refusal(tmp_path, json.dumps(source))


def test_refuses_unreadable_files(tmp_path):
    assert "tokenizer.json:2:" in refusal(tmp_path, '{"model":\n')
    assert "absent.json" in drive("compile", tmp_path / "absent.json", tmp_path / "section", status=1)


EXERCISE = "a<s>the thing  <x> 中 is 12  " + "".join(FRAGMENTS) * 2


def test_damaged_sections_are_refused_or_harmless(small):
    refused, accepted = numbers(drive("damage", small.section, EXERCISE))
    assert refused > 1000 and accepted > 1000


def test_unknown_stage_needs_a_newer_runtime(tmp_path, small):
    section = bytearray(small.section.read_bytes())
    offset = 0
    for item_size in (1, 1, 4):  # the arrays before the stages, as docs/internals/pack-format.md has them
        offset += 4 + (struct.unpack_from("<I", section, offset)[0] * item_size + 3) // 4 * 4
    struct.pack_into("<I", section, offset + 4, 99)
    (tmp_path / "section").write_bytes(section)
    assert "stage of type 99, which needs a newer runtime" in drive(
        "describe", tmp_path / "section", status=1
    )


def test_running_out_of_memory_is_clean(small):
    assert int(drive("starve", small.section, EXERCISE)) >= 5


def check_command(ingot, pack, oracle):
    for text in ["", "\n".join(TEXTS), "".join(random_texts(500, ["<s>", "<|im_end|>"]))]:
        assert ingot.json("tokenize", pack, input=text) == oracle.encode(text, add_special_tokens=False).ids


def test_command_with_a_real_pack(ingot, compile_pack, smollm2):
    check_command(ingot, compile_pack(smollm2), Tokenizer.from_file(str(smollm2 / "tokenizer.json")))


def test_command_with_minicpm5s_splits(tmp_path, ingot, compile_pack, random_model):
    tokenizer = train(FAMILIES["minicpm5"], 600, ["<s>", "<|im_start|>", "<|im_end|>"], ignore_merges=True)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    folder = shutil.copytree(random_model(vocab=600), tmp_path / "model")
    tokenizer.save(str(folder / "tokenizer.json"))
    pack = compile_pack(folder)
    check_command(ingot, pack, tokenizer)
    assert ingot.json("inspect", pack, "--json")["raw_prefix_token_ids"] == tokenizer.encode("").ids == [0]
