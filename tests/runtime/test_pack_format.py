"""The runtime against packs that are damaged, or that a later compiler might write."""

import random
import struct

import pytest

from packs import Section, Variant, metadata_entry, read_pack, write_pack

RUN = ("--tokens", "1,2,3", "--max-tokens", 4, "--temperature", 0, "--ignore-stop", "--json")


@pytest.fixture
def sections(tiny_pack):
    return read_pack(tiny_pack)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "altered.ingot"


def find(sections, tag):
    return next(section for section in sections if section.tag == tag)


def test_the_compiler_writes_the_documented_container(sections):
    assert {section.tag for section in sections} == {b"META", b"TOKN", b"TMPL", b"VRNT", b"WGHT"}
    assert find(sections, b"WGHT").offset % 4096 == 0
    assert metadata_entry("context_window_size", 2, struct.pack("<I", 48)) in find(sections, b"META").data


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "not an Ingot pack"), (b"GGUF" + bytes(99), "not an Ingot pack"), (b"version https:", "Git LFS")],
)
def test_other_files_are_named_as_such(ingot, path, content, message):
    path.write_bytes(content)
    assert f"{path}: " in ingot.fails("inspect", path)
    assert message in ingot.fails("inspect", path)


def test_a_missing_file_or_a_folder_is_refused(ingot, path):
    assert "No such file" in ingot.fails("inspect", path)
    assert "is not a file" in ingot.fails("inspect", path.parent)


def test_a_truncated_pack_is_refused_with_both_sizes(ingot, tiny_pack, path):
    whole = tiny_pack.read_bytes()
    for size in (48, 5000, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert f"truncated: it has {size} bytes of {len(whole)}" in ingot.fails("inspect", path)


def test_a_newer_format_is_refused_with_both_versions(ingot, sections, path):
    message = ingot.fails("inspect", write_pack(path, sections, version=2))
    assert "format version 2" in message and "reads version 1" in message


def test_a_flipped_bit_is_caught_in_every_part(ingot, tiny_pack, sections, path):
    whole = tiny_pack.read_bytes()
    places = list(range(0, 48 + 48 * len(sections), 7))
    for section in sections:
        places += [section.checksums_offset, section.offset + len(section.data) - 1]
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        message = ingot.fails("run", path, *RUN)
        assert any(word in message for word in ("damaged", "not an Ingot", "truncated", "version")), place


def test_an_unknown_required_section_is_refused_by_name(ingot, sections, path):
    assert "requires section NEWS" in ingot.fails(
        "inspect", write_pack(path, [*sections, Section(b"NEWS", b"x")])
    )


def test_a_pack_from_a_later_compiler_runs_the_same(ingot, tiny_pack, sections, path):
    variant = Variant(find(sections, b"VRNT").data)
    variant.buffers.append({"kind": 99, "size": 1 << 60})
    variant.fields.append({"id": 99, "buffer": 12345})
    variant.programs.insert(0, {"role": 99, "rows": 1, "first_step": 1 << 30, "step_count": 5})
    find(sections, b"VRNT").data = variant.encode(growth=8)
    find(sections, b"META").data += metadata_entry("new", 2, bytes(4)) + metadata_entry("top_p", 99, b"abc")
    write_pack(path, [Section(b"NEWS", b"x" * 9, flags=0), *sections], piece_size=4096, growth=16)
    assert ingot.json("run", path, *RUN)["tokens"] == ingot.json("run", tiny_pack, *RUN)["tokens"]


def test_the_tokenizer_and_template_are_optional(ingot, sections, path):
    write_pack(path, [section for section in sections if section.tag != b"TMPL"])
    assert "no chat template; use `ingot run --raw`" in ingot.fails("run", path, "-p", "hi")
    write_pack(path, [section for section in sections if section.tag not in (b"TMPL", b"TOKN")])
    assert "no tokenizer" in ingot.fails("tokenize", path, input="hi")
    reply = ingot.json("run", path, *RUN)
    assert (len(reply["tokens"]), reply["text"]) == (4, "")


@pytest.mark.parametrize(
    ("table", "member"),
    [
        ("header", "name"),
        ("header", "report_slots"),
        ("buffers", "section_offset"),
        ("fields", "buffer"),
        ("fields", "offset"),
        ("kernels", "name"),
        ("kernels", "code_offset"),
        ("kernels", "code_size"),
        ("kernels", "binding_count"),
        ("bindings", "buffer"),
        ("bindings", "offset"),
        ("bindings", "size"),
        ("steps", "kernel"),
        ("steps", "first_binding"),
        ("programs", "rows"),
        ("programs", "first_step"),
        ("programs", "step_count"),
        ("programs", "expected_size"),
    ],
)
def test_an_index_out_of_range_is_refused(ingot, sections, path, table, member):
    variant = Variant(find(sections, b"VRNT").data)
    for record in getattr(variant, table):
        record[member] = 0xFFFFFFF0
    find(sections, b"VRNT").data = variant.encode()
    assert "damaged: variant" in ingot.fails("inspect", write_pack(path, sections))


@pytest.mark.parametrize("tag", [b"META", b"VRNT"])
def test_wrong_contents_under_right_checksums_never_crash(ingot, sections, path, tag):
    generator = random.Random(1)
    section = find(sections, tag)
    original = section.data
    # The tables' places are at a variant's start, and the tables on one side or the other of its code.
    places = [*range(0, 120, 4)] * 20 + [*range(0, min(len(original), 2000), 4)]
    places += range(max(len(original) - 2000, 0), len(original) - 3, 4)
    statuses = set()
    for _ in range(60):
        data = bytearray(original)
        for place in generator.sample(places, 2):
            struct.pack_into(
                "<I", data, place, generator.choice([0, 1, 8, 255, len(data), 1 << 31, 2**32 - 1])
            )
        section.data = bytes(data[: generator.choice([len(data)] * 9 + [generator.randrange(200)])])
        statuses.add(ingot("inspect", write_pack(path, sections), status=None, input=b"").returncode)
    assert 1 in statuses and statuses <= {0, 1}
