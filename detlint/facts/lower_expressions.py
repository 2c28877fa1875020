"""The libcst visitor, first half: expressions. It follows only the fields that hold code, in source order."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from detlint.facts.cursor import Cursor
from detlint.facts.nodes import Node

_CONSTANTS = {"True": True, "False": False, "None": None}
_KERNEL = re.compile(r"[aA]tomic|__global__|#\s*include")
_LONGEST_NUMBER = 100


class ExpressionVisitor:
    def __init__(self, cursor: Cursor) -> None:
        self.cursor = cursor
        self.saw_yield = False

    def expression(self, node: Any) -> Node:
        visit = _VISITS.get(type(node))
        if visit is None:
            return self.skip(node)
        if not node.lpar:
            return visit(self, node)
        for _ in node.lpar:
            self.cursor.seek("(")
        lowered = visit(self, node)
        for _ in node.rpar:
            self.cursor.seek(")")
        return lowered

    def optional(self, node: cst.BaseExpression | None) -> Node | None:
        return None if node is None else self.expression(node)

    def skip(self, node: cst.CSTNode) -> Node:
        self.cursor.skip_past(cst.Module([]).code_for_node(node).strip())
        return ["unknown"]

    def annotation(self, node: cst.Annotation | None) -> str:
        if node is None:
            return ""
        start = self.cursor.expression_start()
        self.expression(node.annotation)
        return self.cursor.text[start : self.cursor.position][:120]

    def parameters(self, node: cst.Parameters) -> list[Node]:
        groups: list[tuple[str, Sequence[Any]]] = [
            ("positional", [*node.posonly_params, *node.params]),
            ("*", [node.star_arg] if isinstance(node.star_arg, cst.Param) else []),
            ("keyword", node.kwonly_params),
            ("**", [node.star_kwarg] if node.star_kwarg else []),
        ]
        lowered: list[Node] = []
        for kind, group in groups:
            for parameter in group:
                self.cursor.seek(parameter.name.value)
                annotation = self.annotation(parameter.annotation)
                default = span = None
                if parameter.default is not None:
                    start = self.cursor.expression_start()
                    default = self.expression(parameter.default)
                    span = self.cursor.span_from(start)
                lowered.append([parameter.name.value, kind, default, annotation, span])
        return lowered

    def arguments(self, nodes: Sequence[cst.Arg]) -> tuple[list[Node], list[Node]]:
        positional: list[Node] = []
        keywords: list[Node] = []
        for argument in nodes:
            if argument.keyword is not None:
                self.cursor.seek(argument.keyword.value)
                keywords.append([argument.keyword.value, self.expression(argument.value)])
            elif argument.star == "**":
                keywords.append([None, self.expression(argument.value)])
            elif argument.star:
                positional.append(["star", self.expression(argument.value)])
            else:
                positional.append(self.expression(argument.value))
        return positional, keywords

    def _name(self, node: cst.Name) -> Node:
        name = node.value
        self.cursor.seek(name)
        return ["const", _CONSTANTS[name]] if name in _CONSTANTS else ["name", name]

    def _number(self, node: cst.Integer | cst.Float | cst.Imaginary) -> Node:
        self.cursor.seek_literal(node.value.lstrip("."))
        if len(node.value) > _LONGEST_NUMBER or isinstance(node, cst.Imaginary):
            return ["unknown"]
        return ["const", int(node.value, 0) if isinstance(node, cst.Integer) else float(node.value)]

    def _string(self, node: cst.SimpleString) -> Node:
        start = self.cursor.seek_literal(node.value)
        prefix, raw = node.prefix, node.raw_value
        if "b" in prefix:
            return ["unknown"]
        if "(" in raw and _KERNEL.search(raw):
            return ["text", raw, self.cursor.span_from(start + len(prefix) + len(node.quote))]
        if "\\" not in raw or "r" in prefix:
            return ["const", raw]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return ["const", ast.literal_eval(node.value)]
            except (SyntaxError, ValueError):
                return ["const", raw]

    def _concatenation(self, node: cst.ConcatenatedString) -> Node:
        start = self.cursor.expression_start()
        parts = []
        rest: Any = node
        while isinstance(rest, cst.ConcatenatedString):
            parts.append(self.expression(rest.left))
            rest = rest.right
        parts.append(self.expression(rest))
        if all(part[0] == "const" for part in parts):
            return ["const", "".join(part[1] for part in parts)]
        return ["bin", parts[0], [["Add", part] for part in parts[1:]], self.cursor.span_from(start)]

    def _formatted(self, node: Any) -> Node:
        start = self.cursor.seek_literal(node.start) + len(node.start)
        parts = self._formatted_parts(node.parts)
        self.cursor.skip_past(node.end)
        if any(part[0] == "const" and isinstance(part[1], str) and _KERNEL.search(part[1]) for part in parts):
            return ["fstring", parts, self.cursor.span_from(start)]
        return ["fstring", parts, None]

    def _formatted_parts(self, parts: Sequence[Any]) -> list[Node]:
        lowered: list[Node] = []
        for part in parts:
            if not hasattr(part, "expression"):
                self.cursor.skip_past(part.value)
                lowered.append(["const", part.value.replace("{{", "{").replace("}}", "}")])
                continue
            self.cursor.skip_past("{")
            lowered.append(self.expression(part.expression))
            if part.conversion:
                self.cursor.skip_past("!" + part.conversion)
            if part.format_spec is not None:
                self.cursor.skip_past(":")
                self._formatted_parts(part.format_spec)
                lowered.append(["unknown"])
            self.cursor.skip_past("}")
        return lowered

    def _attribute(self, node: cst.Attribute) -> Node:
        owner = self.expression(node.value)
        self.cursor.seek(node.attr.value)
        return ["attr", owner, node.attr.value]

    def _call(self, node: cst.Call) -> Node:
        start = self.cursor.expression_start()
        function = self.expression(node.func)
        self.cursor.seek("(")
        positional, keywords = self.arguments(node.args)
        self.cursor.seek(")")
        return ["call", function, positional, keywords, self.cursor.span_from(start)]

    def _subscript(self, node: cst.Subscript) -> Node:
        start = self.cursor.expression_start()
        owner = self.expression(node.value)
        self.cursor.seek("[")
        indices = [self._index(element.slice) for element in node.slice]
        self.cursor.seek("]")
        span = self.cursor.span_from(start)
        return ["sub", owner, indices[0] if len(indices) == 1 else ["tuple", indices, span], span]

    def _index(self, node: Any) -> Node:
        if isinstance(node, cst.Slice):
            return ["slice", self.optional(node.lower), self.optional(node.upper), self.optional(node.step)]
        return self.expression(node.value)

    def _binary(self, node: cst.BinaryOperation) -> Node:
        start = self.cursor.expression_start()
        chain = [node]
        while isinstance(left := chain[-1].left, cst.BinaryOperation) and not left.lpar:
            chain.append(left)
        first = self.expression(left)
        rest = [[type(link.operator).__name__, self.expression(link.right)] for link in reversed(chain)]
        return ["bin", first, rest, self.cursor.span_from(start)]

    def _boolean(self, node: cst.BooleanOperation) -> Node:
        kind = type(node.operator)
        chain = [node]
        while (
            isinstance(left := chain[-1].left, cst.BooleanOperation) and not left.lpar and type(left.operator) is kind
        ):
            chain.append(left)
        operands = [self.expression(left), *(self.expression(link.right) for link in reversed(chain))]
        return ["bool", kind.__name__, operands]

    def _unary(self, node: cst.UnaryOperation) -> Node:
        operator, operand = type(node.operator).__name__, self.expression(node.expression)
        if operator == "Minus" and operand[0] == "const" and type(operand[1]) in (int, float):
            return ["const", -operand[1]]
        return ["un", operator, operand]

    def _comparison(self, node: cst.Comparison) -> Node:
        first = self.expression(node.left)
        return ["cmp", first, [[type(c.operator).__name__, self.expression(c.comparator)] for c in node.comparisons]]

    def _conditional(self, node: cst.IfExp) -> Node:
        start = self.cursor.expression_start()
        then, test, otherwise = self.expression(node.body), self.expression(node.test), self.expression(node.orelse)
        return ["ifexp", test, then, otherwise, self.cursor.span_from(start)]

    def _elements(self, elements: Sequence[cst.BaseElement]) -> list[Node]:
        return [self.expression(e if isinstance(e, cst.StarredElement) else e.value) for e in elements]

    def _starred(self, node: cst.StarredElement) -> Node:
        return ["star", self.expression(node.value)]

    def _tuple(self, node: cst.Tuple) -> Node:
        return ["tuple", self._elements(node.elements), None]

    def _display(self, node: cst.List | cst.Set) -> Node:
        kind, brackets = ("list", "[]") if isinstance(node, cst.List) else ("set", "{}")
        start = self.cursor.seek(brackets[0])
        items = self._elements(node.elements)
        self.cursor.seek(brackets[1])
        return [kind, items, self.cursor.span_from(start)]

    def _dict(self, node: cst.Dict) -> Node:
        self.cursor.seek("{")
        pairs = [[self.optional(getattr(pair, "key", None)), self.expression(pair.value)] for pair in node.elements]
        self.cursor.seek("}")
        return ["dict", pairs]

    def _comprehension(self, node: Any) -> Node:
        kind, brackets = _COMPREHENSIONS[type(node)]
        start = self.cursor.seek(brackets[0]) if brackets else self.cursor.expression_start()
        if kind == "dict":
            element = ["tuple", [self.expression(node.key), self.expression(node.value)], None]
        else:
            element = self.expression(node.elt)
        loops = []
        loop = node.for_in
        while loop is not None:
            target, iterable = self.expression(loop.target), self.expression(loop.iter)
            loops.append([target, iterable, [self.expression(test.test) for test in loop.ifs]])
            loop = loop.inner_for_in
        if brackets:
            self.cursor.seek(brackets[1])
        return ["comp", kind, element, loops, self.cursor.span_from(start)]

    def _lambda(self, node: cst.Lambda) -> Node:
        start = self.cursor.seek("lambda")
        parameters = self.parameters(node.params)
        body = self.expression(node.body)
        span = self.cursor.span_from(start)
        return ["lambda", ["def", span, "<lambda>", parameters, [], [["return", span, body]], False]]

    def _walrus(self, node: cst.NamedExpr) -> Node:
        return ["walrus", self.expression(node.target)[-1], self.expression(node.value)]

    def _await(self, node: cst.Await) -> Node:
        return self.expression(node.expression)

    def _yield(self, node: cst.Yield) -> Node:
        self.saw_yield = True
        self.cursor.seek("yield")
        if isinstance(node.value, cst.From):
            return ["yieldfrom", self.expression(node.value.item)]
        return ["yield", self.optional(node.value) or ["const", None]]

    def _ellipsis(self, node: cst.Ellipsis) -> Node:
        return ["unknown"]


_COMPREHENSIONS: dict[type, tuple[str, str]] = {
    cst.ListComp: ("list", "[]"),
    cst.SetComp: ("set", "{}"),
    cst.DictComp: ("dict", "{}"),
    cst.GeneratorExp: ("list", ""),
}
_VISITS: dict[type, Callable[[ExpressionVisitor, Any], Node]] = {
    cst.Name: ExpressionVisitor._name,
    cst.Integer: ExpressionVisitor._number,
    cst.Float: ExpressionVisitor._number,
    cst.Imaginary: ExpressionVisitor._number,
    cst.SimpleString: ExpressionVisitor._string,
    cst.ConcatenatedString: ExpressionVisitor._concatenation,
    cst.FormattedString: ExpressionVisitor._formatted,
    cst.Attribute: ExpressionVisitor._attribute,
    cst.Call: ExpressionVisitor._call,
    cst.Subscript: ExpressionVisitor._subscript,
    cst.BinaryOperation: ExpressionVisitor._binary,
    cst.BooleanOperation: ExpressionVisitor._boolean,
    cst.UnaryOperation: ExpressionVisitor._unary,
    cst.Comparison: ExpressionVisitor._comparison,
    cst.IfExp: ExpressionVisitor._conditional,
    cst.StarredElement: ExpressionVisitor._starred,
    cst.Tuple: ExpressionVisitor._tuple,
    cst.List: ExpressionVisitor._display,
    cst.Set: ExpressionVisitor._display,
    cst.Dict: ExpressionVisitor._dict,
    cst.Lambda: ExpressionVisitor._lambda,
    cst.NamedExpr: ExpressionVisitor._walrus,
    cst.Await: ExpressionVisitor._await,
    cst.Yield: ExpressionVisitor._yield,
    cst.Ellipsis: ExpressionVisitor._ellipsis,
    **dict.fromkeys(_COMPREHENSIONS, ExpressionVisitor._comprehension),
}
