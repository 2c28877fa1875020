"""Finds the atomics in one preprocessed file, and keeps those whose effect depends on order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from detlint.kernels import results, swaps, syntax, vocabulary
from detlint.kernels.declarations import Names
from detlint.kernels.document import Document
from detlint.kernels.inference import Type, type_of
from detlint.kernels.lexer import is_string, is_word
from detlint.kernels.model import Atomic, Reason
from detlint.kernels.syntax import child, text
from detlint.kernels.unit import IMPLICIT_FUNCTION

if TYPE_CHECKING:
    from tree_sitter import Node

_ZERO = re.compile(r"0\.?0*[fFuUlL]*")
_WHOLE_NUMBER = re.compile(r"(?:\w+ \( )?\d+(?: \))?")


def find_atomics(names: Names, document: Document) -> Iterator[Atomic]:
    finder = _Finder(names, document)
    judges = [
        (vocabulary.functions().keys(), finder.function),
        (vocabulary.methods(), finder.method),
        (vocabulary.ASSEMBLY_KEYWORDS, finder.assembly),
    ]
    if not vocabulary.classes().isdisjoint(document.occurrences):
        judges.append((frozenset({"+=", "-="}), finder.operator))
    for words, judge in judges:
        for index in sorted(index for word in words for index in document.occurrences.get(word, ())):
            if verdict := judge(index):
                function = syntax.enclosing_function(verdict[0])
                if not _is_polyfill(function):
                    yield _located(document, index, *verdict, function)


class _Finder:
    """Each public method takes the index of a token, and gives the expression to report and why."""

    def __init__(self, names: Names, document: Document) -> None:
        self._names = names
        self._document = document

    def function(self, index: int) -> tuple[Node, Reason] | None:
        if self._document.word(index + 1) not in ("(", "<"):
            return None
        known = vocabulary.functions()[self._document.word(index)]
        name = self._document.node(index)
        call = syntax.call_named_by(name)
        if call is None:
            # The code around it did not parse, so its type is unknown.
            return (name, "float") if known.operation == "accumulate" and self._starts_statement(index) else None
        values = syntax.arguments(call)
        if len(values) < 2:
            return None
        amount = values[min(known.amount, len(values) - 1)]
        reason: Reason | None
        match known.operation:
            case "accumulate":
                reason = self._accumulation(call, self._type(values[0]), amount)
            case "count":
                reason = self._counting(call)
            case "exchange":
                reason = None if swaps.is_uniform(self._names, self._document, amount) else "overwrite"
            case _:
                reason = self._compare_and_swap(call, values[1], amount)
        return (call, reason) if reason else None

    def method(self, index: int) -> tuple[Node, Reason] | None:
        call = syntax.call_named_by(self._document.node(index))
        receiver = child(child(call, "function"), "argument")
        if call is None or receiver is None or not syntax.arguments(call):
            return None
        cell = self._type(receiver)
        on_device = syntax.has_specifier(syntax.enclosing_function(call), "__global__", "__device__")
        if cell.record is not None or not (cell.atomic == "device" or (cell.atomic is None and on_device)):
            return None
        reason = self._accumulation(call, cell, syntax.arguments(call)[0])
        return (call, reason) if reason else None

    def operator(self, index: int) -> tuple[Node, Reason] | None:
        assignment = self._document.node(index).parent
        cell, amount = self._type(child(assignment, "left")), child(assignment, "right")
        if assignment is None or amount is None or cell.atomic != "device" or cell.pointers:
            return None
        reason = self._accumulation(assignment, cell, amount)
        return (assignment, reason) if reason else None

    def assembly(self, index: int) -> tuple[Node, Reason] | None:
        word = self._document.word
        position = index + 1
        while is_word(word(position)) and position < index + 3:
            position += 1
        if word(position) != "(":
            return None
        code = []
        while is_string(word(position := position + 1)):
            code.append(word(position).strip('"').replace("\\n", " ").replace("\\t", " "))
        if not vocabulary.pattern("ptx").search("".join(code)):
            return None
        keyword = self._document.node(index)
        parent = keyword.parent
        return parent if parent is not None and parent.type == "gnu_asm_expression" else keyword, "float"

    def _type(self, node: Node | None) -> Type:
        return type_of(self._names, self._document, node)

    def _starts_statement(self, index: int) -> bool:
        word = self._document.word
        while word(index - 1) == "::":
            index -= 2 if is_word(word(index - 2)) else 1
        return word(index - 1) in ("", ";", "{", "}", ")", "else")

    def _accumulation(self, call: Node, cell: Type, amount: Node) -> Reason | None:
        spelling = text(syntax.without_casts(amount))
        if _ZERO.fullmatch(spelling):
            # Adding nothing is the usual way to read a cell.
            return None
        if cell.kind == "unknown":
            # Whole numbers add exactly whatever the cell's type, and `Index(1)` with its result kept is a counter.
            if self._type(amount).kind == "integer":
                return self._counting(call)
            if _WHOLE_NUMBER.fullmatch(spelling) and not results.is_dropped(call):
                return self._counting(call)
        return self._counting(call) if cell.kind == "integer" else "float"

    def _counting(self, call: Node) -> Reason | None:
        return "slot" if results.reveals_order(self._names, self._document, call) else None

    def _compare_and_swap(self, call: Node, expected: Node, desired: Node) -> Reason | None:
        names, document = self._names, self._document
        if swaps.accumulates_floats(names, document, call, expected, desired):
            return "float"
        is_claim = results.is_dropped(call) and swaps.is_uniform(names, document, expected)
        return "overwrite" if is_claim and not swaps.is_uniform(names, document, desired) else None


def _is_polyfill(function: Node | None) -> bool:
    """An overload of an atomic itself. Its callers are reported instead."""
    cell = syntax.first(child(syntax.signature(function), "parameters"))
    return syntax.function_name(function) in vocabulary.functions() and "*" in text(cell)


def _located(document: Document, index: int, expression: Node, reason: Reason, function: Node | None) -> Atomic:
    token = document.tokens[index]
    opening, closing = document.token_at(expression.start_byte), document.token_at(expression.end_byte - 1)
    # An atomic that is passed to a macro by name gets its brackets, and so its extent, from that macro.
    start = token.start if token.macro or opening.macro else min(token.start, opening.start)
    name = syntax.function_name(function)
    return Atomic(
        document.file.path,
        *document.file.position(start),
        *document.file.position(max(token.end, closing.end)),
        name=token.macro or token.text,
        reason=reason,
        function=None if name in ("", IMPLICIT_FUNCTION) else name,
    )
