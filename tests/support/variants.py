"""The variants that lavapipe can run, their target files, and what a pack holds for each."""

import struct

from packs import Variant, read_pack, write_pack
from programs import ROOT, on_lavapipe

TARGETS = ROOT / "tests/targets"

# The subgroup size to ask of the recent lavapipe. None is the system's, which users have.
LANES = {
    "portable": None,
    "lavapipe": None,
    "portable-int8": 8,
    "subgroup8": 8,
    "subgroup8-int8": 8,
    "coopmat8": 8,
    "subgroup16": 16,
    "subgroup32": 16,
    "subgroup64": 16,
    "emulated": 16,
}
RESIDENT_GROUPS = 8
WEIGHTS, WORK, STATE, REPORT, BATCH = 1, 2, 3, 4, 5
BARRIER, SUBMIT, OVERLAPS = 1, 2, 4


def ingot_for(variant):
    program = on_lavapipe("ingot", LANES[variant])
    if variant in ("subgroup32", "subgroup64", "emulated"):  # their kernels are long, and run only briefly
        program = program.with_env(GALLIVM_PERF="nopt")
    return program.with_env(LP_NUM_THREADS=RESIDENT_GROUPS) if variant == "emulated" else program


def write_target(folder, variant, **changes):
    """A target file for lavapipe to run `variant`, with some keys changed."""
    own = TARGETS / f"{variant}.yaml"
    lines = own.read_text().splitlines() if own.exists() else [f"name: {variant}", f"base: {variant}"]
    keys = dict(line.split(": ") for line in lines if not line.startswith("#")) | changes
    path = folder / f"{variant}.yaml"
    path.write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return path


def name_of(variant, record):
    return variant.bytes[record["name"] : variant.bytes.index(0, record["name"])].decode()


def read_variants(pack):
    variants = [Variant(section.data) for section in read_pack(pack) if section.tag == b"VRNT"]
    return {name_of(variant, variant.header[0]): variant for variant in variants}


def steps_of(variant, program_name):
    (program,) = [program for program in variant.programs if name_of(variant, program) == program_name]
    return variant.steps[program["first_step"] :][: program["step_count"]]


def kernel_names(variant, program_name):
    return [name_of(variant, variant.kernels[step["kernel"]]) for step in steps_of(variant, program_name)]


def module_of(variant, kernel):
    return bytes(variant.bytes[kernel["code_offset"] :][: kernel["code_size"]])


def instructions(module):
    """Each opcode of a SPIR-V module, with its operands."""
    words = struct.unpack(f"<{len(module) // 4}I", module)
    at = 5
    while at < len(words):
        yield words[at] & 0xFFFF, words[at + 1 : at + (words[at] >> 16)]
        at += words[at] >> 16


def write_variant(pack, variant):
    """A copy of a pack that has one variant, with this one in its place."""
    sections = read_pack(pack)
    next(section for section in sections if section.tag == b"VRNT").data = variant.encode()
    return write_pack(pack.with_name("altered.ingot"), sections)
