"""What the names of one file are bound to, and from where on."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import libcst as cst

from detlint.catalogue.apis import canonical
from detlint.fixes.document import Document, Scope, dotted, is_transparent

# A star import from these makes `random` numpy's.
_EXPORTING_RANDOM = ("numpy", "pylab", "scipy", "matplotlib.pylab")


class Binding(NamedTuple):
    node: cst.CSTNode
    # The dotted name that an import binds; None for any other kind of binding.
    target: str | None


class Names:
    def __init__(self, document: Document) -> None:
        self.document = document
        self._bindings: dict[tuple[Scope, str], list[Binding]] = {}
        shared = {item.name.value for each in document.every(cst.Global) for item in each.names}
        for name, binding in self._found():
            scope = document.scope(binding.node)
            if self._is_class_attribute(binding.node):
                continue
            self._bindings.setdefault((scope, name), []).append(binding)
            if name in shared and scope is not document.module:
                self._bindings.setdefault((document.module, name), []).append(Binding(binding.node, None))

    @cached_property
    def variables(self) -> list[cst.Name]:
        """Every name that is read or bound, as opposed to attributes, keywords and the parts of imports."""
        return [name for name in self.document.every(cst.Name) if self._is_variable(name)]

    def uses(self, name: str, within: cst.CSTNode | None = None) -> list[cst.Name]:
        found = [each for each in self.variables if each.value == name]
        return [each for each in found if within is None or self.document.holds(within, each)]

    def is_bound(self, name: str) -> bool:
        return any(bound == name for _, bound in self._bindings)

    def bindings(self, name: str, scope: Scope) -> list[Binding]:
        """Those of the innermost scope that binds the name."""
        while (scope, name) not in self._bindings and scope is not self.document.module:
            scope = self.document.scope(scope)
        return self._bindings.get((scope, name), [])

    def visible(self, scope: Scope) -> list[str]:
        return list(dict.fromkeys(name for _, name in self._bindings if self.bindings(name, scope)))

    def imported(self, name: str, scope: Scope) -> str | None:
        """What a name stands for, if imports of one thing are all that bind it."""
        targets = {binding.target for binding in self.bindings(name, scope)}
        return targets.pop() if len(targets) == 1 else None

    def resolve(self, node: cst.CSTNode) -> str:
        head, dot, rest = dotted(node).partition(".")
        target = self.imported(head, self.document.scope(node))
        return canonical(target + dot + rest) if target else ""

    def is_ready(self, name: str, before: cst.BaseStatement) -> bool:
        """Whether the name surely has a value when a statement is about to run."""
        return any(self._runs_before(each.node, before) for each in self.bindings(name, self.document.scope(before)))

    def _runs_before(self, node: cst.CSTNode, statement: cst.BaseStatement) -> bool:
        document = self.document
        if isinstance(node, cst.Param):
            return True
        own = document.statement(node)
        if not isinstance(own, cst.SimpleStatementLine | cst.FunctionDef | cst.ClassDef):
            return isinstance(own, cst.For | cst.With) and document.holds(own.body, statement)
        block, scope = document.block(own), document.scope(own)
        while not document.holds(block, statement) and isinstance(document.parent(block), cst.With):
            block = document.block(document.statement(document.parent(block)))
        if not document.holds(block, statement):
            return False
        if scope is document.scope(statement):
            return document.end(own) <= document.start(statement)
        # A function runs no sooner than the first call that follows it.
        calls = (call for call in document.every(cst.Call) if document.scope(call) is scope)
        later = (call for call in calls if document.start(call) > document.start(statement))
        first = next((call for call in later if not isinstance(document.parent(call), cst.Decorator)), None)
        return first is None or document.end(own) <= document.start(first) or not self._is_named(statement, own)

    def _is_named(self, statement: cst.BaseStatement, before: cst.BaseStatement) -> bool:
        """Whether anything ahead of `before` mentions the definition that holds a statement."""
        document = self.document
        holders = [each for each in document.ancestors(statement) if isinstance(each, cst.FunctionDef | cst.ClassDef)]
        name = holders[-1].name
        return any(each is not name and document.start(each) < document.start(before) for each in self.uses(name.value))

    def _is_class_attribute(self, node: cst.CSTNode) -> bool:
        holders = (each for each in self.document.ancestors(node) if isinstance(each, cst.FunctionDef | cst.ClassDef))
        return isinstance(next(holders, None), cst.ClassDef)

    def _is_variable(self, name: cst.Name) -> bool:
        parent = self.document.parent(name)
        if (isinstance(parent, cst.Attribute) and parent.attr is name) or getattr(parent, "keyword", None) is name:
            return False
        return not any(isinstance(each, cst.Import | cst.ImportFrom) for each in self.document.ancestors(name))

    def _found(self) -> Iterator[tuple[str, Binding]]:
        document = self.document
        for plain in document.every(cst.Import):
            for alias in plain.names:
                root = alias.evaluated_name.partition(".")[0]
                yield alias.evaluated_alias or root, Binding(plain, alias.evaluated_name if alias.asname else root)
        for selective in document.every(cst.ImportFrom):
            module = "." * len(selective.relative) + dotted(selective.module)
            if isinstance(selective.names, cst.ImportStar):
                if module in _EXPORTING_RANDOM:
                    yield "random", Binding(selective, "numpy.random")
                continue
            for alias in selective.names:
                target = module + ("" if module.endswith(".") else ".") + alias.evaluated_name
                yield alias.evaluated_alias or alias.evaluated_name, Binding(selective, target)
        for name in self.variables:
            parent = document.parent(name)
            if isinstance(parent, cst.FunctionDef | cst.ClassDef) and parent.name is name:
                yield name.value, Binding(parent, None)
            elif isinstance(parent, cst.Param) and parent.name is name:
                if isinstance(function := document.parent(document.parent(parent)), cst.FunctionDef):
                    self._bindings.setdefault((function, name.value), []).append(Binding(parent, None))
            elif self._is_assigned(name):
                yield name.value, Binding(name, None)

    def _is_assigned(self, name: cst.Name) -> bool:
        node: cst.CSTNode = name
        while isinstance(parent := self.document.parent(node), cst.BaseElement | cst.Tuple | cst.List):
            node = parent
        is_target = getattr(parent, "target", None) is node and not isinstance(parent, cst.CompFor)
        return is_target or isinstance(parent, cst.AsName | cst.MatchAs | cst.MatchStar)


def leading_blocks(document: Document, statement: cst.BaseStatement) -> list[cst.BaseStatement]:
    """The statements from the top of a scope down to one, as far as each is sure to enter the next."""
    path = [statement]
    while not isinstance(owner := document.parent(document.block(path[0])), Scope):
        outer = document.statement(owner)
        path = [outer, *path] if owner is outer and is_transparent(document, owner) else [outer]
    return path
