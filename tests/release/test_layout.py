"""No folder of the source includes one that builds on it."""

import re
from collections import defaultdict
from graphlib import TopologicalSorter

from programs import ROOT

NESTED = "compiler/kernels", "runtime/cli", "runtime/embedded/chat"  # each is one part, with its subfolders


def part_of(path):
    path = path.replace("embedded/text/", "embedded/core/")  # one library, and one base.h
    return next((part for part in NESTED if path.startswith(part + "/")), path.rpartition("/")[0])


def test_the_folders_form_layers():
    includes = defaultdict(set)
    for top in "compiler", "models", "runtime":
        for file in (ROOT / top).rglob("*.[ch]"):
            own = part_of(file.relative_to(ROOT).as_posix())
            if "node_modules" not in own:
                includes[own] |= set(map(part_of, re.findall(r'#include "(\w+/.*)"', file.read_text()))) - {
                    own
                }
    order = list(TopologicalSorter(includes).static_order())  # raises on a cycle, and names it
    assert order.index("compiler/graph") < order.index("compiler/kernels") < order.index("compiler/backend")
    for part, used in includes.items():
        assert not part.startswith("runtime/") or all(name.startswith("runtime/") for name in used), part
        assert not part.startswith("runtime/embedded") or all(
            name.startswith("runtime/embedded") for name in used
        ), part
