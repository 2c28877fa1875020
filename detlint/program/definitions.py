"""Function and class definitions, with their decorators and defaults."""

from __future__ import annotations

import re

from detlint.catalogue.apis import api_of
from detlint.facts.nodes import Node
from detlint.facts.outline import Item
from detlint.program.classes import evaluate_defaults
from detlint.program.imports import run_item
from detlint.program.machine import Call, Machine
from detlint.program.models import options, settings
from detlint.program.scopes import Code, Frame
from detlint.program.values import (
    INTEGER,
    STRING,
    Class,
    External,
    Function,
    Instance,
    Member,
    Partial,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
)

_TRAITS = {
    "builtins.staticmethod": "staticmethod",
    "builtins.classmethod": "classmethod",
    "builtins.property": "property",
    "functools.cached_property": "property",
}
_COLLECTION = re.compile(r"(?:\w+\.)?(?:Optional\[)?(list|set|frozenset|sequence|iterable|tuple)\[(str|int)\b", re.I)
_STOCK_BACKWARD = re.compile(r"aten(?:::|\.)\w+_backward|autograd\.(?:grad|backward)\(")
_FIELD = re.compile(r"\s*\w+\s*:")


def define(m: Machine, item: Item) -> Value:
    """A `def` or `class` of the outline. Bodies stay unparsed until they run."""
    facts = m.frame.module.facts
    if item.kind == "def":
        code = _code(m, item.first, 0, item, None)
        head = facts.lines[item.first - 1].lstrip() if item.inert and facts.lines else ""
        if item.inert and not head.startswith("@"):
            return _function(m, code)
        header = facts.statements(item, header_only=not item.hot)[0]
        return _decorated_function(m, code, header) if header[0] == "def" else _function(m, code)
    header = facts.statements(item, header_only=True)[0]
    return _class(m, header, item) if header[0] == "class" else Unknown()


def define_node(m: Machine, node: Node) -> Value:
    if node[0] == "class":
        return _class(m, node, None)
    return _decorated_function(m, _code(m, node[1][0], node[1][1], None, node), node)


def as_annotated(m: Machine, value: Value, annotation: str) -> Value:
    """An unknown value, with what its annotation adds."""
    found = _COLLECTION.match(annotation) if "[" in annotation else None
    if found and type(value) is Seq and not value.items:
        value.items, value.exact = [STRING if found[2] == "str" else INTEGER], False
    if type(value) is not Unknown or value.kind or not annotation:
        return value
    if found:
        kind = "set" if found[1].lower().endswith("set") else "list"
        return m.sequence([STRING if found[2] == "str" else INTEGER], marks=value.marks, kind=kind)
    name = annotation.strip("'\"").rpartition(".")[2]
    if name in ("Tensor", "FloatTensor", "LongTensor", "IntTensor", "BoolTensor"):
        return Tensor(value.marks, {"Tensor": None, "FloatTensor": False}.get(name, True))
    kinds = {"str": "str", "int": "int", "float": "float", "ndarray": "array", "Path": "path", "DataFrame": "frame"}
    return Unknown(value.marks, kinds.get(name))


def _code(m: Machine, line: int, column: int, item: Item | None, node: Node | None) -> Code:
    facts = m.frame.module.facts
    key = (facts.path, line, column)
    if key not in m.codes:
        m.codes[key] = Code(facts, item, node)
    return m.codes[key]


def _function(m: Machine, code: Code) -> Function:
    function = Function(code, m.frame, m.clock)
    owner = function.owner = m.frame.defines
    # A custom function records no graph of its own, though its backward pass may call torch's.
    if owner and "torch.autograd.Function" in owner.externals and not _STOCK_BACKWARD.search("".join(code.facts.lines)):
        function.traits["no_grad"] = True
    return function


def _decorated_function(m: Machine, code: Code, header: Node) -> Value:
    outer, m.frame.statement = m.frame.statement, header[1] if code.name != "<lambda>" else m.frame.statement
    function = _function(m, code)
    function.defaults = evaluate_defaults(m, header)
    value = _decorate(m, function, header[4])
    m.frame.statement = outer
    return value


def _class(m: Machine, node: Node, item: Item | None) -> Value:
    frame = Frame(m.frame.module, m.frame, m.clock)
    frame.statement = node[1]
    defined = frame.defines = Class(node[2], frame, m.clock)
    for base in (choice for expression in node[3] for choice in choices(m.evaluate(expression))):
        if type(base) is Class:
            # Keeping the last mention of a shared ancestor gives Python's order for the usual diamonds.
            defined.order = [*(known for known in defined.order if known not in base.order), *base.order]
            defined.externals += base.externals
        else:
            defined.externals.append(base.name if type(base) is External else "?")
    defined.externals = list(dict.fromkeys(defined.externals))
    outer, m.frame = m.frame, frame
    if item is None:
        m.execute(node[5])
        fields = [statement[2][-1] for statement in node[5] if statement[0] == "ann"]
    else:
        lines = frame.module.facts.lines
        statements = [member for member in item.members if member.kind == "other" and member.first <= len(lines)]
        fields = [found[0].strip(" \t:") for s in statements if (found := _FIELD.match(lines[s.first - 1]))]
        for member in item.members:
            _run_member(m, member)
    m.frame = outer
    defined.fields = fields
    saved, outer.statement = outer.statement, node[1]
    value = _decorate(m, defined, node[4])
    outer.statement = saved
    return value


def _run_member(m: Machine, member: Item) -> None:
    lines = m.frame.module.facts.lines
    if member.kind == "def" and lines and lines[member.first - 1].rstrip().endswith((".setter", ".deleter")):
        return
    if not m.runs_imports and member.names:
        member = member._replace(inert=True, hot=member.hot and m.frame.module.facts.path == m.run.path)
    if member.kind != "import" and (member.names or m.runs_imports):
        run_item(m, member)


def _decorate(m: Machine, target: Function | Class, decorators: list[Node]) -> Value:
    value: Value = target
    for expression, span in reversed(decorators):
        if not m.runs_imports and expression[0] == "name" and expression[1].startswith(("register", "auto_doc")):
            continue
        decorator = m.evaluate(expression)
        if isinstance(decorator, External | Thing | Member):
            value = _library_decorator(m, value, decorator)
        elif isinstance(decorator, Function | Partial | Class | Instance) and m.runs_imports:
            m.call_counts.pop(_counter_of(decorator), None)
            result = m.call(decorator, Call(span, [value]))
            is_callable = all(isinstance(choice, Function | Class | Partial | Instance) for choice in choices(result))
            value = result if is_callable and (type(target) is Function or type(result) is Class) else value
    if type(value) is Function and type(target) is Function and value is not target:
        value.traits = {**target.traits, **value.traits}
        value.traits.pop("no_grad", None)
    return value


def _counter_of(decorator: Value) -> Code | None:
    """A decorator is applied however often it was before, since its result replaces the function."""
    function = decorator.function if type(decorator) is Partial else decorator
    return function.code if type(function) is Function else None


def _library_decorator(m: Machine, value: Value, decorator: External | Thing | Member) -> Value:
    if type(decorator) is Thing and "entries" in decorator.state and isinstance(value, Function | Class):
        decorator.state["entries"][value.name if isinstance(value, Class) else value.code.name] = value
    if type(value) is not Function:
        return value
    if options.decorate(m, value, decorator):
        return value
    name = decorator.name
    api = api_of(name)
    if name in _TRAITS:
        value.traits[_TRAITS[name]] = True
    elif api and api.role == "grad-mode" and not isinstance(decorator, Member):
        value.traits["no_grad"] = settings.turns_gradients_off(decorator)
    elif api and api.role in ("compiled", "kernel"):
        value.traits[api.role] = decorator
    return value
