"""The libcst visitor, second half: statements."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import libcst as cst

from detlint.errors import SourceError
from detlint.facts.cursor import Cursor
from detlint.facts.lower_expressions import ExpressionVisitor
from detlint.facts.nodes import Node, dotted

_LONE_BACKSLASH = re.compile(r"(?<!\\\n)^[ \t]*\\$", re.MULTILINE)
_LEADING_FORM_FEED = re.compile(r"^[ \t\f]*\f", re.MULTILINE)


def lower(text: str, first_line: int = 1) -> list[Node]:
    """The statements of `text`, which may be indented as a whole."""
    if "\f" in text:
        text = _LEADING_FORM_FEED.sub("", text)
    if text[:1] in (" ", "\t"):
        return list(lower("if 1:\n" + text, first_line - 1)[0][2][0][1])
    try:
        module = _parse(text, first_line)
    except SourceError:
        # Python allows a line that holds only a backslash; libcst does not.
        text = _LONE_BACKSLASH.sub("", text)
        module = _parse(text, first_line)
    return _StatementVisitor(Cursor(text, first_line)).block(module)


def _parse(text: str, first_line: int) -> cst.Module:
    try:
        return cst.parse_module(text + "\n")
    except cst.ParserSyntaxError as error:
        raise SourceError("invalid syntax", first_line + error.raw_line - 1, error.raw_column + 1) from None
    except (cst.CSTValidationError, cst.CSTLogicError, SyntaxError, ValueError) as error:
        raise SourceError(f"invalid syntax: {error}", first_line) from None


class _StatementVisitor(ExpressionVisitor):
    def block(self, suite: Any) -> list[Node]:
        lowered = []
        for line in suite.body:
            for statement in line.body if type(line) is cst.SimpleStatementLine else (line,):
                start = self.cursor.statement_start()
                if keyword := _KEYWORDS.get(type(statement)):
                    self.cursor.seek(keyword)
                visit = _VISITS.get(type(statement))
                node = visit(self, statement) if visit else None
                if node is not None:
                    node.insert(1, self.cursor.span_from(start))
                    lowered.append(node)
        return lowered

    def _clause(self, keyword: str, clause: Any) -> list[Node]:
        if clause is None:
            return []
        self.cursor.seek(keyword)
        return self.block(clause.body)

    def _expression_statement(self, node: cst.Expr) -> Node | None:
        value = self.expression(node.value)
        return None if value[0] in ("const", "text", "unknown") else ["expr", value]

    def _assign(self, node: cst.Assign) -> Node:
        return ["assign", [self.expression(target.target) for target in node.targets], self.expression(node.value)]

    def _augmented(self, node: cst.AugAssign) -> Node:
        operator = type(node.operator).__name__.removesuffix("Assign")
        return ["aug", self.expression(node.target), operator, self.expression(node.value)]

    def _annotated(self, node: cst.AnnAssign) -> Node:
        return ["ann", self.expression(node.target), self.annotation(node.annotation), self.optional(node.value)]

    def _return(self, node: cst.Return) -> Node:
        return ["return", self.optional(node.value) or ["const", None]]

    def _raise(self, node: cst.Raise) -> Node:
        raised = self.optional(node.exc)
        if node.cause is not None:
            self.expression(node.cause.item)
        if raised and raised[0] == "call" and raised[1] == ["name", "SystemExit"]:
            return ["expr", raised]
        return ["raise"]

    def _assert(self, node: cst.Assert) -> Node:
        test = self.expression(node.test)
        self.optional(node.msg)
        return ["raise"] if test[0] == "const" and not test[1] else ["expr", test]

    def _delete(self, node: cst.Del) -> None:
        self.expression(node.target)

    def _type_alias(self, node: cst.TypeAlias) -> None:
        self.skip(node.with_changes(semicolon=cst.MaybeSentinel.DEFAULT))

    def _declaration(self, node: cst.Global | cst.Nonlocal) -> Node:
        return [type(node).__name__.lower(), [self.expression(item.name)[1] for item in node.names]]

    def _aliases(self, names: Any) -> list[list[str | None]]:
        if isinstance(names, cst.ImportStar):
            return [["*", None]]
        return [[dotted(self.expression(n.name)), n.asname and dotted(self.expression(n.asname.name))] for n in names]

    def _import(self, node: cst.Import) -> Node:
        return ["import", self._aliases(node.names)]

    def _from(self, node: cst.ImportFrom) -> Node:
        module = dotted(self.expression(node.module)) if node.module else ""
        self.cursor.seek("import")
        return ["from", len(node.relative), module, self._aliases(node.names)]

    def _if(self, node: cst.If) -> Node:
        arms = []
        rest: Any = node
        while isinstance(rest, cst.If):
            start = self.cursor.seek("if" if rest is node else "elif")
            test = self.expression(rest.test)
            span = self.cursor.span_from(start)
            arms.append([test, self.block(rest.body), span])
            rest = rest.orelse
        return ["if", arms, self._clause("else", rest)]

    def _match(self, node: cst.Match) -> Node:
        subject = self.expression(node.subject)
        arms = []
        for case in node.cases:
            start = self.cursor.seek("case")
            test = self._pattern(case.pattern, subject)
            if case.guard is not None:
                test = ["bool", "And", [test, self.expression(case.guard)]]
            span = self.cursor.span_from(start)
            arms.append([test, self.block(case.body), span])
        return ["if", arms, []]

    def _pattern(self, pattern: cst.MatchPattern, subject: Node) -> Node:
        if isinstance(pattern, cst.MatchValue | cst.MatchSingleton):
            return ["cmp", subject, [["Equal", self.expression(pattern.value)]]]
        if isinstance(pattern, cst.MatchOr):
            return ["bool", "Or", [self._pattern(element.pattern, subject) for element in pattern.patterns]]
        self.skip(pattern)
        return ["const", True] if isinstance(pattern, cst.MatchAs) and pattern.pattern is None else ["unknown"]

    def _for(self, node: cst.For) -> Node:
        target, iterable = self.expression(node.target), self.expression(node.iter)
        return ["for", target, iterable, self.block(node.body), self._clause("else", node.orelse)]

    def _while(self, node: cst.While) -> Node:
        return ["while", self.expression(node.test), self.block(node.body), self._clause("else", node.orelse)]

    def _with(self, node: cst.With) -> Node:
        if isinstance(node.lpar, cst.LeftParen):
            self.cursor.seek("(")
        items = [[self.expression(item.item), item.asname and self.expression(item.asname.name)] for item in node.items]
        return ["with", items, self.block(node.body)]

    def _try(self, node: cst.Try | cst.TryStar) -> Node:
        body = self.block(node.body)
        handlers = []
        for handler in node.handlers:
            self.cursor.seek("except")
            caught = self.optional(handler.type)
            if handler.name is not None:
                self.expression(handler.name.name)
            handlers.append([caught, self.block(handler.body)])
        return ["try", body, handlers, self._clause("else", node.orelse), self._clause("finally", node.finalbody)]

    def _heading(self, node: cst.FunctionDef | cst.ClassDef, keyword: str) -> list[Node]:
        decorators = []
        for decorator in node.decorators:
            start = self.cursor.expression_start()
            decorators.append([self.expression(decorator.decorator), self.cursor.span_from(start)])
        self.cursor.seek(keyword)
        self.cursor.seek(node.name.value)
        if node.type_parameters is not None:
            self.skip(node.type_parameters)
        return decorators

    def _function(self, node: cst.FunctionDef) -> Node:
        decorators = self._heading(node, "def")
        self.cursor.seek("(")
        parameters = self.parameters(node.params)
        self.cursor.seek(")")
        self.annotation(node.returns)
        outer, self.saw_yield = self.saw_yield, False
        body = self.block(node.body)
        is_generator, self.saw_yield = self.saw_yield, outer
        return ["def", node.name.value, parameters, decorators, body, is_generator]

    def _class(self, node: cst.ClassDef) -> Node:
        decorators = self._heading(node, "class")
        if isinstance(node.lpar, cst.LeftParen):
            self.cursor.seek("(")
        bases, _ = self.arguments([*node.bases, *node.keywords])
        return ["class", node.name.value, bases, decorators, self.block(node.body)]


_KEYWORDS: dict[type, str] = {
    **{kind: kind.__name__.lower() for kind in (cst.Return, cst.Raise, cst.Assert, cst.Del, cst.Pass, cst.Break)},
    **{kind: kind.__name__.lower() for kind in (cst.Continue, cst.Global, cst.Nonlocal, cst.Import, cst.Match)},
    **{kind: kind.__name__.lower() for kind in (cst.For, cst.While, cst.With, cst.Try)},
    cst.TryStar: "try",
    cst.ImportFrom: "from",
}
_VISITS: dict[type, Callable[[_StatementVisitor, Any], Node | None]] = {
    cst.Expr: _StatementVisitor._expression_statement,
    cst.Assign: _StatementVisitor._assign,
    cst.AugAssign: _StatementVisitor._augmented,
    cst.AnnAssign: _StatementVisitor._annotated,
    cst.Return: _StatementVisitor._return,
    cst.Raise: _StatementVisitor._raise,
    cst.Assert: _StatementVisitor._assert,
    cst.Del: _StatementVisitor._delete,
    cst.TypeAlias: _StatementVisitor._type_alias,
    cst.Break: lambda visitor, node: ["break"],
    cst.Continue: lambda visitor, node: ["continue"],
    cst.Global: _StatementVisitor._declaration,
    cst.Nonlocal: _StatementVisitor._declaration,
    cst.Import: _StatementVisitor._import,
    cst.ImportFrom: _StatementVisitor._from,
    cst.If: _StatementVisitor._if,
    cst.Match: _StatementVisitor._match,
    cst.For: _StatementVisitor._for,
    cst.While: _StatementVisitor._while,
    cst.With: _StatementVisitor._with,
    cst.Try: _StatementVisitor._try,
    cst.TryStar: _StatementVisitor._try,
    cst.FunctionDef: _StatementVisitor._function,
    cst.ClassDef: _StatementVisitor._class,
}
