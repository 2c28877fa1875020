"""Finds the declaration that a name refers to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from detlint.kernels.document import Document
from detlint.kernels.syntax import ancestors, child, contains, first
from detlint.kernels.unit import Unit

if TYPE_CHECKING:
    from tree_sitter import Node

RECORDS = frozenset({"struct_specifier", "class_specifier", "union_specifier"})
TEMPLATE_PARAMETERS = frozenset(
    {"type_parameter_declaration", "optional_type_parameter_declaration", "variadic_type_parameter_declaration"}
)
PARAMETERS = frozenset({"parameter_declaration", "optional_parameter_declaration"})
_WITH_DECLARATORS = PARAMETERS | {
    "declaration",
    "field_declaration",
    "type_definition",
    "function_definition",
    "for_range_loop",
}
_WITH_NAME = RECORDS | {"alias_declaration", "enum_specifier", "enumerator"}
_NAMESPACES = frozenset({"translation_unit", "declaration_list"})
_SCOPES = _NAMESPACES | {
    "compound_statement",
    "field_declaration_list",
    "for_statement",
    "if_statement",
    "while_statement",
    "ERROR",
}
_PARAMETER_SCOPES = _SCOPES | {"function_definition", "lambda_expression", "template_declaration", "declaration"}


@dataclass(frozen=True, eq=False)
class Declaration:
    document: Document
    name: Node
    # The whole statement, parameter or definition.
    owner: Node
    scope: Node
    # Levels of `*` and `[]` in the declarator.
    pointers: int = 0
    value: Node | None = None
    is_reference: bool = False

    @property
    def is_member(self) -> bool:
        return self.scope.type == "field_declaration_list"

    @property
    def is_global(self) -> bool:
        return self.scope.type in _NAMESPACES or self.scope.parent is None


class Names:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self._declared: dict[tuple[Document, str], list[Declaration]] = {}

    def in_document(self, document: Document, name: str) -> list[Declaration]:
        if (document, name) not in self._declared:
            found = (_declared_at(document, node) for node in document.nodes(name))
            self._declared[document, name] = [each for each in found if each is not None]
        return self._declared[document, name]

    def anywhere(self, name: str) -> list[Declaration]:
        return [each for document in self.unit.mentioning(name) for each in self.in_document(document, name)]

    def members(self, name: str) -> list[Declaration]:
        return [each for each in self.anywhere(name) if each.is_member]

    def resolve(self, document: Document, name: str, use: Node) -> list[Declaration]:
        """Several, if the name is overloaded or is declared in more than one live branch."""
        visible = [
            each
            for each in self.in_document(document, name)
            if contains(each.scope, use) and (each.is_member or each.name.start_byte <= use.start_byte)
        ]
        if visible:
            scope = min((each.scope for each in visible), key=lambda node: node.end_byte - node.start_byte)
            nearest = [each for each in visible if each.scope == scope]
            # Code that did not parse may hold several functions, each with its own names.
            return nearest[-1:] if scope.type == "ERROR" else nearest
        # Members are also in scope in methods that are defined outside their class, or in a subclass.
        return [each for each in self.anywhere(name) if each.is_global] or self.members(name)


def _declared_at(document: Document, name: Node) -> Declaration | None:
    node, pointers, value, is_reference = name, 0, None, False
    for parent in ancestors(name):
        kind = parent.type
        if kind in TEMPLATE_PARAMETERS:
            return Declaration(document, name, parent, _scope(parent)) if first(parent) == node else None
        if kind in _WITH_NAME:
            is_definition = kind in ("alias_declaration", "enumerator") or child(parent, "body") is not None
            is_name = child(parent, "name") == node
            return Declaration(document, name, parent, _scope(parent)) if is_definition and is_name else None
        if kind in _WITH_DECLARATORS:
            if node not in parent.children_by_field_name("declarator"):
                return None
            if kind == "for_range_loop":
                return Declaration(document, name, parent, parent, pointers, child(parent, "right"), is_reference)
            return Declaration(document, name, parent, _scope(parent), pointers, value, is_reference)
        if not kind.endswith("_declarator") or child(parent, "declarator") not in (node, None):
            return None
        pointers += kind in ("pointer_declarator", "array_declarator")
        is_reference |= kind == "reference_declarator"
        if kind == "init_declarator":
            value = child(parent, "value")
        node = parent
    return None


def _scope(owner: Node) -> Node:
    scopes = _PARAMETER_SCOPES if owner.type in PARAMETERS | TEMPLATE_PARAMETERS else _SCOPES
    is_parameter = scopes is _PARAMETER_SCOPES
    for parent in ancestors(owner):
        if parent.type in scopes or (is_parameter and parent.type == "field_declaration"):
            return parent
    return owner
