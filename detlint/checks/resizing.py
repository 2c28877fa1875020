"""What the code around `interpolate` shows of how it changes the size."""

from __future__ import annotations

import re
from itertools import pairwise

from detlint.checks.evidence import Evidence
from detlint.checks.wording import is_named, written
from detlint.facts.nodes import Node, dotted, walk
from detlint.program.events import Event

_COMPARES = re.compile(r"[!=]=")
# Against another size, not against a number of dimensions or channels.
_COMPARES_SIZES = re.compile(r"(?:\.shape(?:\[[^\]]*\])?|\.size\([^)]*\))\)? [!=]= (?!\d)")


def may_keep_its_size(evidence: Evidence, use: Event) -> bool:
    """A resize that is there for inputs of unusual size: behind a test of sizes, or of a table of positions."""
    if use.kind != "operator" or not use.name.endswith("interpolate"):
        return False
    own = [branch for branch in use.branches() if branch.site.path == use.site.path]
    if any(_COMPARES_SIZES.search(evidence.text(branch.site)) for branch in own):
        return True
    if is_named(use, "input", "position_tables"):
        return any(branch.is_other or _COMPARES.search(evidence.text(branch.site)) for branch in own)
    return is_named(use, "input", "relative_tables")


def converts_weights(use: Event) -> bool:
    """A `resize_...` function for a table, which no model calls, is there for loading checkpoints."""
    hops = use.hops()
    code = hops[0].code if len(hops) == 1 and hops[0].receiver is None else None
    is_table = is_named(use, "input", "relative_tables") or is_named(use, "input", "position_tables")
    return code is not None and code.name.startswith("resize_") and is_table


def divides_its_own_size(event: Event) -> bool:
    """As in `scale_factor=1 / 2**level`, or `size=(h // k, w // k)` where `h` and `w` are the operand's own sides."""
    match written(event, "scale_factor"):
        case ["bin", ["const", 1], [["Divide", ["bin", ["const", 2], [["Power", _]], _]]], _]:
            return True
    size, operand = written(event, "size"), written(event, "input")
    code = event.code
    if size is None or operand is None or code is None or size[0] not in ("tuple", "list") or operand[0] != "name":
        return False
    sides = [
        dotted(side[1] if side[0] == "bin" and [step[0] for step in side[2]] == ["FloorDivide"] else side)
        for side in size[1]
    ]
    return None not in sides and sides == _shape(code.node, operand[1], event.statement[0])[2:]


def _shape(function: Node, name: str, line: int) -> list[str | None]:
    """The names of a variable's sizes, if the statement before that line gives them."""
    blocks = (block for block in walk(function[5]) if all(type(node) is list and len(node) > 1 for node in block))
    pairs = (pair for block in blocks for pair in pairwise(block))
    before = next((first for first, second in pairs if type(second[1]) is list and second[1][:1] == [line]), None)
    if before is None or before[0] != "assign":
        return []
    target, value = before[2][0], before[3]
    if target[0] == "tuple" and dotted(value[1] if value[0] == "call" else value) in (f"{name}.shape", f"{name}.size"):
        return [dotted(side) for side in target[1]]
    return _reshaped(value) if target == ["name", name] else []


def _reshaped(node: Node) -> list[str | None]:
    if node[0] != "call" or node[1][0] != "attr":
        return []
    if node[1][2] in ("reshape", "view"):
        return [dotted(size) for size in node[2]]
    sizes = _reshaped(node[1][1]) if node[1][2] == "permute" else []
    axes = [axis[1] for axis in node[2] if axis[0] == "const" and axis[1] in range(len(sizes))]
    return [sizes[int(axis)] for axis in axes] if len(axes) == len(sizes) else []
