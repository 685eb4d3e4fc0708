"""Gemma 4's vocabulary in GGUF, against the ids in llama.cpp's test files."""

import pytest

from llama_cpp import source_folder
from tokenizing import drive, numbers


@pytest.mark.heavy
def test_the_texts_of_llama_cpp(tmp_path):
    vocabulary = source_folder() / "models/ggml-vocab-gemma-4.gguf"
    texts = vocabulary.with_suffix(".gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")
    expected = vocabulary.with_suffix(".gguf.out").read_text().splitlines()
    assert numbers(drive("compile", vocabulary, tmp_path / "section")) == [2]
    records = b"".join(f"{len(text)} 0\n".encode() + text for text in texts)
    encoded = drive("encode", tmp_path / "section", stdin=records).splitlines()
    assert len(texts) > 40 and list(map(numbers, encoded)) == list(map(numbers, expected))
