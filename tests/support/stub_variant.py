"""A pack for the browser with two small kernels, since SwiftShader takes seconds to compile the real ones.

It says "7" whenever that is allowed, and else the first token that is. Its very first logit has the bits of
a checksum of all the weights, as they are on the GPU.
"""

from pathlib import Path
from string import Template

import numpy as np

from packs import Section, Variant, read_pack, write_pack

WEBGPU, WEIGHTS, WORK, REPORT = 2, 1, 2, 4
FIELDS = {"round": 4, "banned": 17, "logits": 18, "report": 19}

DECLARATIONS = """@group(0) @binding(0) var<storage, read_write> report: array<u32>;"""
SELF_TEST = """
@group(0) @binding(1) var<uniform> parameters: vec4<u32>;
@compute @workgroup_size(1) fn main() { report[0] = parameters.w; }
"""
ROUND = Template("""
@group(0) @binding(1) var<storage, read_write> work: array<u32>;
@group(0) @binding(2) var<storage, read> weights: array<u32>;
@group(0) @binding(3) var<uniform> parameters: vec4<u32>;
fn is_banned(token: u32) -> bool { return ((work[$banned + token / 32] >> (token % 32)) & 1) == 1; }
@compute @workgroup_size(1) fn main() {
  if (parameters.x == 0) { return; }
  var sum = 0u;
  for (var i = 0u; i < arrayLength(&weights) && work[$round] == 0; i++) { sum += weights[i] * (2 * i + 1); }
  work[$logits] = sum;
  var token = 55u;
  for (var next = 0u; is_banned(token); next++) { token = next; }
  let slot = work[$round] % $slots * $slot_words;
  report[slot] = work[$round];
  report[slot + 1] = 0;
  report[slot + 2] = 1;
  report[slot + 3] = token;
  work[$round] += 1;
}
""")


def weights_of(sections):
    data = next(section.data for section in sections if section.tag == b"WGHT")
    return np.frombuffer(data, np.uint32)


def checksum(pack):
    words = weights_of(read_pack(pack))
    return int((words * (2 * np.arange(len(words), dtype=np.uint32) + 1)).sum(dtype=np.uint32))


def write_stub(pack, path: Path):
    """Keeps the session's buffers and fields of the pack's first variant."""
    sections = read_pack(pack)
    variant = Variant(next(section.data for section in sections if section.tag == b"VRNT"))
    variant.bytes, variant.requirements = bytearray(), []
    variant.header[0] |= {"name": variant.add("webgpu-stub"), "api": WEBGPU}
    kinds = [buffer["kind"] for buffer in variant.buffers]
    variant.buffers[kinds.index(WEIGHTS)] |= {"section_offset": 0, "size": weights_of(sections).nbytes}
    variant.bindings = [
        {"buffer": kinds.index(kind), "writable": kind != WEIGHTS} for kind in (REPORT, WORK, WEIGHTS)
    ]

    fields = {name: next(f for f in variant.fields if f["id"] == number) for name, number in FIELDS.items()}
    slots = variant.header[0]["report_slots"]
    words = {name: field["offset"] // 4 for name, field in fields.items()}
    round_code = ROUND.substitute(words, slots=slots, slot_words=fields["report"]["size"] // slots // 4)
    variant.kernels = []
    for name, body, count in [("self_test", SELF_TEST, 1), ("round", round_code, 3)]:
        code = (DECLARATIONS + body).encode()
        code += b" " * (-len(code) % 4)
        place = {"code_offset": variant.add(code), "code_size": len(code)}
        variant.kernels.append({"name": variant.add(name), "binding_count": count, **place})

    once = {"x": 1, "y": 1, "z": 1}
    variant.steps = [once | {"p3": 42}, once | {"kernel": 1}, once | {"kernel": 1, "p0": 1, "flags": 2}]
    program = {"name": variant.add("stub"), "step_count": 1, "rows": 1}
    variant.programs = [
        program | {"role": 1, "expected_offset": variant.add(b"\x2a"), "expected_size": 1},
        program | {"role": 2, "first_step": 1, "rows": 8},
        program | {"role": 3, "first_step": 2, "rows": 8},
        program | {"role": 4, "first_step": 1, "step_count": 2},
    ]
    others = [section for section in sections if section.tag != b"VRNT"]
    return write_pack(path, [Section(b"VRNT", variant.encode()), *others])
