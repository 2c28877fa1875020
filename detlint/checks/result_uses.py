"""Whether a call's result is only thresholded, counted or detached before it leaves its function."""

from __future__ import annotations

from detlint.facts.nodes import Node, Span, dotted, walk
from detlint.program.events import Event
from detlint.program.models.tensors import names_in

_MODULES = ("torch", "F", "nn")
_METADATA = ("shape", "dtype", "device", "ndim")


def is_cut_off(event: Event) -> bool:
    code = event.code
    if code is None or code.facts.path != event.site.path:
        return False
    flow = _Flow(list(event.site[1:]))
    flow.block(code.node[5], set())
    return flow.is_cut and not flow.escapes


class _Flow:
    """Follows the gradient from one call through the local variables of its function."""

    def __init__(self, origin: Span) -> None:
        self.origin = origin
        self.is_cut = self.escapes = False

    def block(self, statements: list[Node], names: set[str]) -> set[str]:
        """The variables that carry the gradient after the statements, given those that do before them."""
        for node in statements:
            names = self._statement(node, names)
        return names

    def _statement(self, node: Node, names: set[str]) -> set[str]:
        kind = node[0]
        if kind == "assign":
            return self._assign(node[2], node[3], names)
        if kind == "if":
            for test, _, _ in node[2]:
                self._carries(test, names)
            return self.block(node[3], names).union(*(self.block(body, names) for _, body, _ in node[2]))
        if kind == "with":
            self.escapes |= self._carries(["tuple", [value for value, _ in node[2]]], names)
            return self.block(node[3], names)
        if kind in ("for", "while"):
            body = node[-2]
            if any(self._is_source(part, names) for part in walk(body)):
                # A later round sees what an earlier one left.
                names = names | self.block(body, names)
                names = names | self.block(body, names)
            self.escapes |= self._carries(node[-3], names)
            return names | self.block(node[-1], names)
        if kind in ("return", "expr"):
            self.escapes |= self._carries(node[2], names)
        else:
            self.escapes |= any(self._is_source(part, names) for part in walk(node))
        return names

    def _assign(self, targets: list[Node], value: Node, names: set[str]) -> set[str]:
        bound = {target[1] for target in targets if target[0] == "name"}
        if not self._carries(value, names):
            return names - bound
        self.escapes |= len(bound) < len(targets)
        return names | bound

    def _is_source(self, node: Node, names: set[str]) -> bool:
        if node[0] == "name":
            # A keyword argument may be called `name` too.
            return type(node[-1]) is str and node[-1] in names
        return bool(node[0] == "call" and node[-1] == self.origin)

    def _carries(self, node: Node, names: set[str]) -> bool:
        kind = node[0]
        if self._is_source(node, names):
            return True
        if kind == "call":
            return self._call(node, names)
        if kind == "attr":
            return self._carries(node[1], names) and node[2] not in _METADATA
        if kind in ("comp", "lambda"):
            return any(self._is_source(part, names) for part in walk(node))
        carries = self._any(node, names)
        self.is_cut |= carries and kind == "cmp"
        self.escapes |= carries and kind in ("yield", "yieldfrom", "walrus")
        return carries and kind != "cmp"

    def _any(self, nodes: list[Node], names: set[str]) -> bool:
        answers = [self._carries(node, names) for node in nodes if isinstance(node, list) and node]
        return any(answers)

    def _call(self, node: Node, names: set[str]) -> bool:
        callee = node[1]
        name = callee[2] if callee[0] == "attr" else ""
        receiver = self._carries(callee[1] if name else callee, names)
        given = self._any([*node[2], *(value for _, value in node[3])], names)
        is_torch = bool(name) and (dotted(callee) or "").partition(".")[0] in _MODULES
        if not (receiver or given) or name in names_in("integer_results"):
            return False
        self.escapes |= name in ("backward", "grad") or not (receiver or is_torch)
        is_cut = name == "detach" or name in names_in("integer") or name in names_in("reads")
        self.is_cut |= is_cut
        return not is_cut
