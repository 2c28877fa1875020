"""Small questions about tree-sitter's nodes. Every walk is a bounded loop, as trees can be any depth."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

MAX_CLIMB = 200
MAX_NODES = 2000

CASTS = frozenset({"static_cast", "reinterpret_cast", "const_cast", "bit_cast"})
# Which field of a compound name holds its last part.
_LAST_PART = {
    "qualified_identifier": "name",
    "template_function": "name",
    "template_method": "name",
    "template_type": "name",
    "field_expression": "field",
}


@cache
def parser() -> Parser:
    # Most projects have no kernels, and should not pay for loading the grammar.
    import tree_sitter
    import tree_sitter_cuda

    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cuda.language()))


def text(node: Node | None) -> str:
    return "" if node is None else (node.text or b"").decode()


def child(node: Node | None, field: str) -> Node | None:
    return None if node is None else node.child_by_field_name(field)


def operands(node: Node | None) -> list[Node]:
    return [] if node is None else node.named_children


def first(node: Node | None) -> Node | None:
    return next(iter(operands(node)), None)


def symbol(node: Node) -> str:
    return text(child(node, "operator"))


def arguments(call: Node) -> list[Node]:
    return operands(child(call, "arguments"))


def contains(outer: Node | None, inner: Node) -> bool:
    return outer is not None and outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def ancestors(node: Node) -> Iterator[Node]:
    for _ in range(MAX_CLIMB):
        parent = node.parent
        if parent is None:
            return
        yield parent
        node = parent


def descendants(node: Node | None) -> Iterator[Node]:
    """The node and what is inside it."""
    pending = [] if node is None else [node]
    for _ in range(MAX_NODES):
        if not pending:
            return
        current = pending.pop()
        yield current
        pending += current.named_children


def last_part(name: Node | None) -> tuple[str, list[Node]]:
    """`at::native::add<int>` and `x.add<int>` both give `add` and its template arguments."""
    template_arguments: list[Node] = []
    while name is not None and (name.type in _LAST_PART or name.type in ("dependent_name", "dependent_type")):
        if name.type.startswith("template_"):
            template_arguments = arguments(name)
        name = child(name, _LAST_PART[name.type]) if name.type in _LAST_PART else first(name)
    return text(name), template_arguments


def callee(call: Node) -> str:
    return last_part(child(call, "function"))[0]


def call_named_by(name: Node) -> Node | None:
    """The call in which this identifier names the function or method."""
    for parent in ancestors(name):
        if parent.type == "call_expression":
            return parent if child(parent, "function") == name else None
        if parent.type != "dependent_name" and child(parent, _LAST_PART.get(parent.type, "function")) != name:
            return None
        name = parent
    return None


def cast_operand(node: Node) -> Node | None:
    """What is inside brackets or a cast."""
    if node.type == "parenthesized_expression":
        return first(node)
    if node.type == "cast_expression":
        return child(node, "value")
    if node.type == "call_expression" and len(values := arguments(node)) == 1:
        function = child(node, "function")
        spelt_as_type = function is not None and function.type in ("primitive_type", "parenthesized_expression")
        if spelt_as_type or callee(node) in CASTS:
            return values[0]
    return None


def without_casts(node: Node) -> Node:
    while (inner := cast_operand(node)) is not None:
        node = inner
    return node


def signature(function: Node | None) -> Node | None:
    """The declarator that holds a function's name and parameters."""
    node = child(function, "declarator")
    while node is not None and node.type != "function_declarator":
        node = child(node, "declarator") or first(node)
    return node


def function_name(function: Node | None) -> str:
    return last_part(child(signature(function), "declarator"))[0].replace(" ", "")


def enclosing_function(node: Node) -> Node | None:
    for parent in ancestors(node):
        # An unknown loop macro, `EACH(i, n) { ... }`, parses as a function without a type inside a block.
        is_loop = child(parent, "type") is None and parent.parent and parent.parent.type == "compound_statement"
        if parent.type == "function_definition" and not is_loop:
            return parent
    return None


def has_specifier(function: Node | None, *words: str) -> bool:
    return function is not None and any(text(part) in words for part in function.children[:-1])
