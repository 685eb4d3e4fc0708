"""The files beside a tokenizer, and in place of tokenizer.json, against transformers' AutoTokenizer."""

import json

import pytest
from tokenizers import Tokenizer, normalizers, processors
from tokenizers.pre_tokenizers import Metaspace

from tokenizing import TEXTS, byte_level, random_texts, sentencepiece, sentencepiece_model, train

ROWS = 1300
MARKS = ["<s>", "</s>", "<unk>", "<|endoftext|>", "<a>", "<b>", "<c>", "<pad>", "newword"]
TEXT = " <s>".join(["", "hi", " hi <a> x <b> newword <c>e\u0301", *TEXTS[:8], *random_texts(60, MARKS)])
HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "now"}}]


def token(content, **options):
    return {"content": content, **options}


# By file, with {0}, {1} and {2} for the ids after the tokenizer's own.
ADDITIONS = {
    "nothing": {},
    "the decoder": {
        "tokenizer_config.json": {
            "added_tokens_decoder": {
                "{1}": token("newword"),
                "{0}": token("<a>", special=True, lstrip=True),
                "{2}": token("<b>", rstrip=True, normalized=False),
            },
            "pad_token": "<pad>",
        },
        "added_tokens.json": {"<c>": "{0}"},
        "special_tokens_map.json": {"mask_token": "<c>"},
    },
    "the old files": {
        "added_tokens.json": {"newword": "{1}", "<b>": "{0}"},
        "special_tokens_map.json": {"pad_token": token("<pad>"), "additional_special_tokens": ["<a>", "<b>"]},
    },
    "names and a list": {
        "tokenizer_config.json": {
            "additional_special_tokens": ["<c>", "<s>"],
            "image_token": "<a>",
            "pad_token": "<pad>",
            "sep_token": token("<b>", __type="AddedToken", rstrip=True, special=True),
        },
        "special_tokens_map.json": {"additional_special_tokens": ["newword"]},
    },
    "extra tokens": {"tokenizer_config.json": {"extra_special_tokens": ["<b>", "<a>"], "unk_token": None}},
    "named extra tokens": {"tokenizer_config.json": {"extra_special_tokens": {"tool": "<c>"}}},
    "split": {"tokenizer_config.json": {"split_special_tokens": True}, "added_tokens.json": {"<a>": "{0}"}},
    "switches": {"tokenizer_config.json": {"add_bos_token": True, "add_prefix_space": True, "legacy": True}},
    "switches off": {"tokenizer_config.json": {"add_bos_token": False, "add_prefix_space": False}},
}


@pytest.fixture(scope="module")
def bytes_tokenizer():
    return train(byte_level(use_regex=True), special_tokens=["<s>", "</s>"])


@pytest.fixture(scope="module")
def pieces_tokenizer():
    """As transformers 4 saved Llama's."""
    tokenizer = sentencepiece()
    tokenizer.pre_tokenizer = None
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return tokenizer


@pytest.fixture
def folder(workbench, random_model):
    workbench.use(random_model(layers=1, hidden=16, intermediate=16, heads=1, kv_heads=1, vocab=ROWS))
    workbench.edit(eos_token_id=1)
    (workbench.model / "tokenizer.json").unlink()
    workbench.edit("tokenizer_config.json", remove=["chat_template"], bos_token="<s>", eos_token="</s>")
    return workbench.model


def add_files(workbench, files, first_id):
    for name, keys in files.items():
        text = json.dumps(keys)
        for index in range(3):
            text = text.replace(f'"{{{index}}}":', f'"{first_id + index}":')
            text = text.replace(f'"{{{index}}}"', str(first_id + index))
        workbench.edit(name, **json.loads(text))


def auto_tokenizer(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def encode(workbench, ingot, *flags, text=TEXT):
    """As a raw prompt."""
    prefix = workbench.metadata(None, *flags)["raw_prefix_token_ids"]
    return prefix + ingot.json("tokenize", workbench.output, input=text)


CASES = [("TokenizersBackend", addition) for addition in ADDITIONS if addition != "nothing"]
CASES += [
    (name, addition)
    for name in ("LlamaTokenizerFast", "Qwen2Tokenizer", "GPT2Tokenizer", "Qwen2Tokenizer, vocab.json")
    for addition in ("the old files", "switches", "switches off")
]
CASES += [("GPT2Tokenizer, vocab.json", "the decoder"), ("LlamaTokenizer", "nothing")]


@pytest.mark.parametrize(("kind", "addition"), CASES)
def test_the_same_ids(workbench, ingot, folder, bytes_tokenizer, pieces_tokenizer, kind, addition):
    name, _, file = kind.partition(", ")
    tokenizer = pieces_tokenizer if "Llama" in name else bytes_tokenizer
    if file:
        tokenizer.model.save(str(folder))
    else:
        tokenizer.save(str(folder / "tokenizer.json"))
    workbench.edit("tokenizer_config.json", tokenizer_class=name)
    first_id = tokenizer.get_vocab_size(with_added_tokens=not file)
    add_files(workbench, ADDITIONS[addition], first_id)
    assert encode(workbench, ingot) == auto_tokenizer(folder).encode(TEXT)


def test_where_the_file_overrules_the_class(workbench, ingot, folder, pieces_tokenizer):
    pieces_tokenizer.save(str(folder / "tokenizer.json"))
    workbench.edit("tokenizer_config.json", tokenizer_class="LlamaTokenizer")
    expected = pieces_tokenizer.encode(TEXT).ids
    assert auto_tokenizer(folder).encode(TEXT) != expected
    assert encode(workbench, ingot, f"--set=tokenizer={folder}/tokenizer.json") == expected
    workbench.edit(model_type="mistral", sliding_window=None)
    assert encode(workbench, ingot) == expected == auto_tokenizer(folder).encode(TEXT)


def test_vocab_and_merges_need_each_other_and_a_class(workbench, ingot, folder, bytes_tokenizer):
    bytes_tokenizer.model.save(str(folder))
    assert "tokenizer_class must be" in workbench.refusal()
    workbench.edit("tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    expected, merges = workbench.compile(), folder / "merges.txt"
    merges.write_bytes(merges.read_text(encoding="utf-8").replace("\n", " \r\n").encode("utf-8-sig"))
    assert workbench.compile() == expected
    merges.write_text("")
    assert "merges.txt is empty" in workbench.refusal()
    merges.unlink()
    assert "merges.txt is not found" in workbench.refusal()


@pytest.mark.parametrize("legacy", [True, False])
def test_sentencepieces_own_file(workbench, ingot, folder, pieces_tokenizer, legacy):
    data, oracle = sentencepiece_model(pieces_tokenizer)
    (folder / "tokenizer.model").write_bytes(data)
    workbench.edit("tokenizer_config.json", add_bos_token=True, legacy=legacy)
    workbench.edit("added_tokens.json", **{"<a>": oracle.get_vocab_size()})
    oracle.add_special_tokens(["<a>"])
    if not legacy:
        oracle.normalizer, oracle.pre_tokenizer = None, Metaspace(prepend_scheme="first", split=False)
    assert encode(workbench, ingot) == oracle.encode(TEXT).ids


def test_a_sentencepiece_file_that_cannot_be_used(workbench, folder, pieces_tokenizer):
    whole, _ = sentencepiece_model(pieces_tokenizer)
    for data, message in [
        (whole[:-1], "not a whole SentencePiece model"),
        (b"IQ== 0\nIg== 1\n", "save_pretrained"),
        (sentencepiece_model(pieces_tokenizer, algorithm=1)[0], "other than BPE"),
        (sentencepiece_model(pieces_tokenizer, joins_spaces=True)[0], "remove_extra_whitespaces"),
    ]:
        (folder / "tokenizer.model").write_bytes(data)
        assert message in workbench.refusal()


def test_added_tokens_past_the_matrix(workbench, ingot):
    expected = workbench.compile()
    path = str(workbench.model / "tokenizer.json")
    tokenizer = Tokenizer.from_file(path)
    tokenizer.add_special_tokens(["<pad>"])
    tokenizer.save(path)
    workbench.edit("tokenizer_config.json", pad_token="<pad>", mask_token="<mask>")
    assert workbench.compile() == expected and "left out: <pad>" in workbench.notes
    workbench.edit("tokenizer_config.json", chat_template="{{ mask_token }}{{ messages[0].content }}")
    assert "<mask>, which is past" in workbench.refusal()


def test_templates_in_files_of_their_own(workbench, ingot):
    def render(*flags, **keys):
        workbench.compile(None, *flags)
        return ingot("render", workbench.output, input=json.dumps({"messages": HELLO} | keys)).stdout

    workbench.edit("tokenizer_config.json", remove=["chat_template"])
    workbench.edit("chat_template.json", chat_template="the processor's")
    assert render() == "the processor's"
    tokenizer = auto_tokenizer(workbench.model)
    tokenizer.chat_template = {
        "default": "plain",
        "tool_use": "{{ tools | tojson }}",
        "rag": "{% include 'x' %}",
    }
    tokenizer.save_pretrained(workbench.model)
    for keys in {}, {"tools": TOOLS}:
        assert render(**keys) == tokenizer.apply_chat_template(HELLO, tokenize=False, **keys)
    assert render("--set=chat_template=own{{ tools | length }}", tools=TOOLS) == "own1"
