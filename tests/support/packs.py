"""Reads and writes packs from docs/internals/pack-format.md alone, so that tests can check and alter them."""

import struct
from dataclasses import dataclass
from pathlib import Path

from xxhash import xxh3_64_intdigest as checksum

MAGIC = b"\x89INGOT\r\n"
HEADER = struct.Struct("<8sIIQQIIII")
SECTION = struct.Struct("<4sIQQQQII")
REQUIRED = 1


@dataclass
class Section:
    tag: bytes
    data: bytes
    flags: int = REQUIRED
    offset: int = 0
    checksums_offset: int = 0


def piece_checksums(data, piece_size):
    starts = range(0, len(data), piece_size)
    return b"".join(struct.pack("<Q", checksum(data[start : start + piece_size])) for start in starts)


def read_pack(path):
    file = Path(path).read_bytes()
    magic, version, directory_size, stated, file_size, table, count, stride, _ = HEADER.unpack_from(file)
    assert (magic, version, file_size) == (MAGIC, 1, len(file))
    assert stated == checksum(file[24:directory_size])
    sections = []
    for index in range(count):
        tag, flags, offset, size, at, stated, piece_size, _ = SECTION.unpack_from(
            file, table + index * stride
        )
        data = file[offset : offset + size]
        checksums = piece_checksums(data, piece_size)
        assert file[at : at + len(checksums)] == checksums and checksum(checksums) == stated
        sections.append(Section(tag, data, flags, offset, at))
    return sections


def write_pack(path, sections, version=1, piece_size=1 << 16, growth=0, page=4096):
    """`growth` adds that many bytes to the header and to each entry, as a later compiler might."""
    body, table = bytearray(), bytearray()
    first = max(page, 512)
    for section in sections:
        checksums = piece_checksums(section.data, piece_size)
        at = first + len(body)
        body += checksums
        body += bytes(-len(body) % page)
        place = (first + len(body), len(section.data), at, checksum(checksums), piece_size, 0)
        table += SECTION.pack(section.tag, section.flags, *place) + b"\xee" * growth
        body += section.data
    start = HEADER.size + growth
    checked = struct.pack("<QIIII", first + len(body), start, len(sections), SECTION.size + growth, 0)
    checked += b"\xee" * growth + table
    directory = MAGIC + struct.pack("<IIQ", version, 24 + len(checked), checksum(checked)) + checked
    Path(path).write_bytes(directory.ljust(first, b"\0") + body)
    return path


def padded(data):
    return data + bytes(-len(data) % 8)


def metadata_entry(key, value_type, value):
    key = key.encode() + b"\0"
    return struct.pack("<IIII", value_type, len(key), len(value), 0) + padded(key) + padded(value)


# Each table after the bytes: its name, its record's layout and the record's members.
TABLES = [
    ("header", "<3I", "name api report_slots"),
    ("requirements", "<8I", "kind name a b c d e f"),
    (
        "buffers",
        "<IIQQ4I",
        "kind flags size section_offset section bytes_per_position reserved rewind_distance",
    ),
    ("fields", "<4I", "id buffer offset size"),
    ("kernels", "<4I", "name code_offset code_size binding_count"),
    ("bindings", "<IIQQ", "buffer writable offset size"),
    ("steps", "<10I4f", "kernel flags first_binding x y z p0 p1 p2 p3 bytes more_bytes flops more_flops"),
    ("programs", "<8I", "name role rows position_limit first_step step_count expected_offset expected_size"),
    ("spans", "<5I", "buffer offset offset_per_position row_bytes ring_rows"),
]


class Variant:
    """`bytes`, and a list of dictionaries for each of TABLES. Missing members are written as 0."""

    def __init__(self, data=bytes(8 + 12)):
        offset, count, _ = struct.unpack_from("<3I", data, 8)
        self.bytes = bytearray(data[offset : offset + count])
        for index, (name, layout, members) in enumerate(TABLES, 1):
            is_there = index < struct.unpack_from("<I", data)[0]
            offset, count, stride = struct.unpack_from("<3I", data, 8 + 12 * index) if is_there else (0, 0, 0)
            records = [struct.unpack_from(layout, data, offset + i * stride) for i in range(count)]
            setattr(self, name, [dict(zip(members.split(), record, strict=True)) for record in records])

    def add(self, data):
        """Adds text or bytes, and returns their offset."""
        self.bytes = padded(self.bytes)
        offset = len(self.bytes)
        self.bytes += data.encode() + b"\0" if isinstance(data, str) else data
        return offset

    def encode(self, growth=0):
        """`growth` adds that many bytes to each record, and one more table, as a later compiler might."""
        tables = [(bytes(self.bytes), len(self.bytes), 1)]
        for name, layout, members in TABLES:
            rows = [[record.get(member, 0) for member in members.split()] for record in getattr(self, name)]
            data = b"".join(struct.pack(layout, *row) + b"\xee" * growth for row in rows)
            tables.append((data, len(rows), struct.calcsize(layout) + growth))
        if growth:
            tables.append((b"\xee" * 8, 1, 8))
        head, body = struct.pack("<II", len(tables), 0), b""
        start = len(padded(bytes(8 + 12 * len(tables))))
        for data, count, stride in tables:
            head += struct.pack("<3I", start + len(body), count, stride)
            body += padded(data)
        return padded(head) + body
