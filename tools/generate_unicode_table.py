"""Writes the Unicode tables of compiler/tokenizer by asking the `tokenizers` library about every character.

Its split patterns, its Digits step, its added tokens and its normalizers each bring their own Unicode tables,
of versions that need not agree. So each property is read from the part that uses it.
"""

import functools
import itertools
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path

import tokenizers
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

FOLDER = Path(__file__).resolve().parent.parent / "compiler/tokenizer"

# The order and the bits are those of compiler/tokenizer/unicode.c.
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Cs Co Cn"
SPACE, NUMERIC, WORD = 0x20, 0x40, 0x80

CODE_POINTS = range(0x110000)
SURROGATES = range(0xD800, 0xE000)
MARKER = "<marker>"
HANGUL_SYLLABLES = range(0xAC00, 0xD7A4)  # the runtime composes them by arithmetic
FIRST_MARK, LAST_MARK = "\u0334", "\u0345"  # of the lowest and the highest combining class

nfc, nfd = normalizers.NFC().normalize_str, normalizers.NFD().normalize_str


def batches() -> Iterator[str]:
    """Every Unicode scalar value, a few at a time."""
    for first in CODE_POINTS[:: len(SURROGATES)]:
        if first not in SURROGATES:
            yield "".join(map(chr, range(first, first + len(SURROGATES))))


def matched_by(pattern: str) -> set[str]:
    split = pre_tokenizers.Split(Regex(pattern + "+"), "removed", invert=True)
    return {c for batch in batches() for piece, _ in split.pre_tokenize_str(batch) for c in piece}


def isolated_by(step: pre_tokenizers.PreTokenizer) -> set[str]:
    pieces = (piece for batch in batches() for piece, _ in step.pre_tokenize_str("xx".join(["", *batch, ""])))
    return {piece for piece in pieces if len(piece) == 1}


def swallowed_beside(token: AddedToken) -> set[str]:
    """The characters that, placed after an added token, leave one token where there would be two."""
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.add_tokens([token])
    found: set[str] = set()
    for batch in batches():
        encodings = tokenizer.encode_batch([MARKER + c for c in batch])
        found.update(c for c, encoding in zip(batch, encodings, strict=True) if len(encoding) == 1)
    return found


def probe() -> list[int]:
    """Each code point's category and flags."""
    categories = CATEGORIES.split()
    properties = [categories.index("Cs")] * len(CODE_POINTS)
    for index, category in enumerate(categories):
        for character in matched_by(rf"\p{{{category}}}"):
            properties[ord(character)] = index

    spaces = matched_by(r"\s")
    if spaces != swallowed_beside(AddedToken(MARKER, rstrip=True)):
        raise SystemExit("patterns and added tokens disagree on white space: it needs two flags")
    words = swallowed_beside(AddedToken(MARKER, single_word=True))
    digits = isolated_by(pre_tokenizers.Digits(individual_digits=True))
    for flag, members in ((SPACE, spaces), (NUMERIC, digits), (WORD, words)):
        for character in members:
            properties[ord(character)] |= flag
    return properties


def sorts_after(first: str, second: str) -> bool:
    return bool(nfd(first + second) != first + second)


def compare_marks(first: str, second: str) -> int:
    return sorts_after(first, second) - sorts_after(second, first)


def rank_marks(characters: Iterable[str]) -> dict[str, int]:
    """The order in which normalizing puts marks, from 1. The library does not tell their classes."""
    marks = [c for c in characters if sorts_after(c, FIRST_MARK) or sorts_after(LAST_MARK, c)]
    key = functools.cmp_to_key(compare_marks)
    groups = itertools.groupby(sorted(marks, key=key), key)
    return {mark: rank for rank, (_, group) in enumerate(groups, 1) for mark in group}


def hexadecimal(characters: str) -> str:
    return ",".join(f"{ord(character):#x}" for character in characters)


def wrap(items: Iterable[str]) -> str:
    return textwrap.fill(" ".join(f"{item}," for item in items), 110)


def nfc_tables() -> list[str]:
    forms = {c: nfd(c) for batch in batches() for c in batch if ord(c) not in HANGUL_SYLLABLES}
    ranks = rank_marks(c for c, form in forms.items() if form == c)
    runs = itertools.groupby(CODE_POINTS, lambda code: ranks.get(chr(code), 0))
    parts = {c: form for c, form in forms.items() if form != c}
    pairs = sorted(form[-1] + nfc(form[:-1]) + c for c, form in parts.items() if nfc(form) == c)
    tables = {
        "uint32_t mark_ranks": (f"{next(run) << 8 | rank:#x}" for rank, run in runs),
        "TextDecomposition decompositions": (f"{{{ord(c):#x},{{{hexadecimal(parts[c])}}}}}" for c in parts),
        "TextComposition compositions": (f"{{{hexadecimal(pair)}}}" for pair in pairs),
    }
    return [f"static const {name}[] = {{\n{wrap(items)}\n}};" for name, items in tables.items()]


def changed_by_bert(step: str) -> dict[str, str]:
    """What one step of BertNormalizer makes of each character that it does not keep."""
    off = dict.fromkeys(["clean_text", "handle_chinese_chars", "strip_accents", "lowercase"], False)
    normalize = normalizers.BertNormalizer(**off | {step: True}).normalize_str
    return {c: normalize(c) for batch in batches() for c in sorted(set(batch) - set(normalize(batch)))}


def ranges(characters: Iterable[str]) -> Iterator[str]:
    for _, run in itertools.groupby(enumerate(sorted(map(ord, characters))), lambda pair: pair[1] - pair[0]):
        codes = [code for _, code in run]
        yield f"{{{codes[0]:#x},{codes[-1] + 1:#x}}}"


def bert_tables() -> list[str]:
    lower = changed_by_bert("lowercase")
    tables = {
        "CharRange bert_controls": ranges(c for c, form in changed_by_bert("clean_text").items() if not form),
        "CharRange bert_accents": ranges(
            c for c, form in changed_by_bert("strip_accents").items() if not form
        ),
        "CharRange bert_punctuation": ranges(isolated_by(pre_tokenizers.BertPreTokenizer())),
        "TextDecomposition lower_cases": (f"{{{ord(c):#x},{{{hexadecimal(lower[c])}}}}}" for c in lower),
    }
    return [f"static const {name}[] = {{\n{wrap(items)}\n}};" for name, items in tables.items()]


def write(name: str, *lines: str) -> None:
    origin = f"// Generated by tools/{Path(__file__).name} from tokenizers {tokenizers.__version__}."
    (FOLDER / name).write_text("\n".join([origin, *lines, ""]))


def main() -> None:
    runs = (f"{len(list(run)) << 8 | value:#x}" for value, run in itertools.groupby(probe()))
    legend = "// Runs of code points from U+0000 on: length << 8 | flags | general category."
    write("unicode_table.inc", legend, wrap(runs))
    write(
        "nfc_table.inc",
        "// The tables of a compose stage; see runtime/embedded/text/format.h.",
        *nfc_tables(),
    )
    write("bert_table.inc", *bert_tables())


if __name__ == "__main__":
    main()
