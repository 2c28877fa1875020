"""Builtins and the standard library."""

from __future__ import annotations

import math
import re

from detlint.program.arithmetic import derived
from detlint.program.machine import Call, Machine
from detlint.program.models import containers, options, order, settings, strings
from detlint.program.models.registry import function
from detlint.program.models.unknown import opaque
from detlint.program.scopes import Module
from detlint.program.values import (
    FALSE,
    INTEGER,
    NONE,
    ORDER,
    TRUE,
    UNKNOWN,
    Class,
    Const,
    External,
    Function,
    Instance,
    Map,
    Mark,
    Member,
    Object,
    Partial,
    Seq,
    Super,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    contents,
    deep_marks,
    is_none,
    join,
    kind_of,
    marks_of,
    merge_marks,
    only,
    pattern_of,
    text_of,
    truth,
    with_marks,
    without,
)

_NAME = re.compile(r"\w+(?:\.\w+)*")
_PLAIN_TYPES = {"builtins." + name for name in ("int", "float", "str", "bool", "list", "tuple", "set", "dict")}


def _copy_as(kind: str, *names: str) -> None:
    @function(*names)
    def copy(m: Machine, call: Call) -> Value:
        result = m.sequence([], True, only(call.marks, "caller"), kind)
        if call.positional:
            containers.extend(m, result, call.first, call.span)
            result.single = type(call.first) is Seq and call.first.single
        return result


_copy_as("list", "list", "iter", "collections.deque")
_copy_as("tuple", "tuple")
_copy_as("set", "set", "frozenset")


@function("reversed")
def _reversed(m: Machine, call: Call) -> Value:
    items, exact, unordered = m.elements(call.first, call.span)
    return m.sequence(items[::-1], exact, unordered)


@function("dict", "collections.OrderedDict")
def _dict(m: Machine, call: Call) -> Value:
    result = Map({}, m.clock)
    containers.map_method(m, result, "update", call)
    if call.is_open:
        result.rest.append((UNKNOWN, UNKNOWN))
    return result


@function("collections.defaultdict")
def _defaultdict(m: Machine, call: Call) -> Value:
    result = Map({}, m.clock)
    result.rest.append((UNKNOWN, m.call(call.first, Call(call.span, [])) if call.positional else UNKNOWN))
    return result


@function("builtins.dict.fromkeys")
def _from_keys(m: Machine, call: Call) -> Value:
    items, _, unordered = m.elements(call.first, call.span)
    result = Map({}, m.clock, unordered)
    result.rest.append((join(items), UNKNOWN))
    return result


@function("sorted")
def _sorted(m: Machine, call: Call) -> Value:
    items = list(call.first.items) if type(call.first) is Seq else m.elements(call.first, call.span).items
    if "key" in call.keywords:
        key = m.call(call.keywords["key"], Call(call.span, [join(items)]))
        for mark in only(key.marks, "secret"):
            mark.used = mark.used or m.emit("handled", "chooses data", call.span)
    return m.sequence(items, marks=only(call.first.marks, "caller"))


@function("len")
def _len(m: Machine, call: Call) -> Value:
    value = call.first
    if type(value) is Seq and value.exact:
        is_settled = value.kind == "list" and value.items and value.born >= m.mode.loop and not m.is_library
        if is_settled or value.kind == "tuple":
            return Const(len(value.items), only(value.marks, "caller"))
    if counted := [choice for choice in choices(value) if type(choice) is Seq]:
        return Unknown(tuple(Mark("length", data=each) for each in counted), "int")
    if type(value) is Map:
        return Unknown(order.positions(m.order_around(value)), "int")
    return INTEGER


@function("range")
def _range(m: Machine, call: Call) -> Value:
    counted = [mark.data for mark in only(call.marks, "length")]
    counter = Unknown(tuple(Mark("counter", data=each) for each in counted), "int") if counted else INTEGER
    return m.sequence([counter], marks=only(marks_of(counted), *ORDER))


@function("enumerate")
def _enumerate(m: Machine, call: Call) -> Value:
    items, exact, unordered = m.elements(call.first, call.span)
    index = Unknown(order.positions(unordered), "int")
    return m.sequence([m.sequence([index, item], True, kind="tuple") for item in items or [UNKNOWN]], exact, unordered)


@function("zip", "itertools.product", "itertools.zip_longest")
def _zip(m: Machine, call: Call) -> Value:
    columns = [m.elements(value, call.span) for value in call.positional]
    orders = {column.order for column in columns}
    unordered = marks_of(Unknown(column.order) for column in columns)
    is_zip = call.node is not None and call.node[1][-1] == "zip"
    if len(orders) > 1 and is_zip and not call.is_open and len(set(map(id, call.positional))) > 1:
        order.use(m, unordered, "paired by position", call.span)
    if call.is_open:
        return m.sequence([Unknown(only(call.marks, *ORDER))])
    if is_zip and columns and all(column.exact for column in columns):
        rows = zip(*(column.items for column in columns), strict=False)
        return m.sequence([m.sequence(list(row), True, kind="tuple") for row in rows], True)
    return m.sequence([m.sequence([join(column.items) for column in columns], True, kind="tuple")], marks=unordered)


@function("map")
def _map(m: Machine, call: Call) -> Value:
    columns = [m.elements(value, call.span) for value in call.positional[1:]]
    if len(columns) == 1 and 0 < len(columns[0].items) <= 64 and all(type(i) is Const for i in columns[0].items):
        results = [m.call(call.first, Call(call.span, [item])) for item in columns[0].items]
        return m.sequence(results, columns[0].exact, columns[0].order)
    result = m.call(call.first, Call(call.span, [join(column.items) for column in columns]))
    return m.sequence([result], marks=marks_of(Unknown(column.order) for column in columns))


@function("filter")
def _filter(m: Machine, call: Call) -> Value:
    items, _, unordered = m.elements(call.get(1, "") or UNKNOWN, call.span)
    if not is_none(call.first):
        items = [item for item in items if truth(m.call(call.first, Call(call.span, [item]))) is not False]
    return m.sequence(items, marks=unordered)


@function("itertools.chain", "itertools.chain.from_iterable")
def _chain(m: Machine, call: Call) -> Value:
    result = m.sequence([], marks=only(call.marks, *ORDER))
    is_nested = call.node is not None and call.node[1][-1] == "from_iterable"
    for source in m.elements(call.first, call.span).items if is_nested else call.positional:
        containers.extend(m, result, source, call.span)
    return result


@function("itertools.repeat")
def _repeat(m: Machine, call: Call) -> Value:
    times = call.get(1, "times")
    if type(times) is Const and type(times.value) is int and times.value <= 8:
        return m.sequence([call.first] * times.value, True)
    return m.sequence([call.first])


@function("next")
def _next(m: Machine, call: Call) -> Value:
    source = call.first
    items, _, unordered = m.elements(source, call.span)
    is_search = len(call.positional) > 1 or (call.node is not None and call.node[2] and call.node[2][0][0] == "comp")
    is_top_of_walk = any(mark.data is not None for mark in only(unordered, "listing"))
    if not (type(source) is Seq and source.single) and not is_search and not is_top_of_walk:
        order.use(m, unordered, order.FIRST, call.span)
    return join([*items, *call.positional[1:]])


@function("max", "min", "sum", "any", "all", "abs", "round", "divmod", "pow")
def _reduce(m: Machine, call: Call) -> Value:
    name = call.node[1][-1] if call.node else ""
    values = call.positional
    if name == "sum" and len(values) == 2 and type(values[1]) is Seq:
        result = m.sequence([], marks=only(values[0].marks, *ORDER))
        for part in m.elements(values[0], call.span).items:
            containers.extend(m, result, part, call.span)
        return result
    if len(values) == 1 and type(values[0]) is Seq and name != "abs":
        values = values[0].items if values[0].exact and values[0].items else [*values[0].items, UNKNOWN]
    numbers = [value.value for value in values if type(value) is Const and type(value.value) in (int, float)]
    if name in ("max", "min") and numbers and len(numbers) == len(values):
        return derived(max(numbers) if name == "max" else min(numbers), values)
    if any(type(value) is Tensor for value in values):
        return Tensor(without(marks_of(values), *ORDER))
    kind = "int" if values and all(kind_of(value) == "int" for value in values) else None
    return Unknown(without(marks_of(values), *ORDER, "length", "position"), kind)


def _convert_to(kind: str, apply: object, *names: str) -> None:
    @function(*names)
    def convert(m: Machine, call: Call) -> Value:
        value = call.first
        if type(value) is Const and len(call.values) == 1 and callable(apply):
            try:
                return derived(apply(value.value), (value,))
            except (TypeError, ValueError, OverflowError):
                pass
        hint = pattern_of(value) if kind == "str" else None
        return Unknown(without(deep_marks(call.values, 1), *ORDER, "length", "blank", "early"), kind, hint)


_convert_to("int", int, "int")
_convert_to("int", math.ceil, "math.ceil")
_convert_to("int", math.floor, "math.floor")
_convert_to("int", None, "builtins.int.from_bytes", "ord")
_convert_to("float", float, "float")
_convert_to("str", str, "str")
_convert_to("str", None, "repr", "format")


@function("bool")
def _bool(m: Machine, call: Call) -> Value:
    known = truth(call.first)
    return Unknown(call.marks) if known is None else derived(known, (call.first,))


@function("hash", "id")
def _hash(m: Machine, call: Call) -> Value:
    is_id = call.node is not None and call.node[1][-1] == "id"
    parts = [call.first, *contents(call.first)]
    if is_id or any(kind_of(part) in ("str", "path") for part in parts):
        event = m.emit("entropy", "id" if is_id else "hash", call.span)
        return Unknown(merge_marks(call.marks, (Mark("entropy", event),)), "int")
    return Unknown(without(deep_marks(call.values), *ORDER), "int")


@function("print")
def _print(m: Machine, call: Call) -> Value:
    if not m.is_library:
        listed = marks_of(value for value in call.positional if isinstance(value, Seq | Map))
        order.use(m, only(listed, "set"), "printed", call.span)
    if file := call.keywords.get("file"):
        order.method(m, file, "write", call)
    opaque(m, "builtins.print", call, UNKNOWN, calls_back=False)
    return NONE


@function("isinstance")
def _isinstance(m: Machine, call: Call) -> Value:
    wanted = call.get(1, "") or UNKNOWN
    classes = wanted.items if type(wanted) is Seq else [wanted]
    answers = set()
    for value in choices(call.first):
        each = [_is_instance(value, of) for of in classes]
        answers.add(True if True in each else None if None in each else False)
    if len(answers) == 1 and None not in answers:
        return derived(answers.pop(), (call.first,))
    return Unknown(only(call.marks, "caller"))


def _is_instance(value: Value, of: Value) -> bool | None:
    if type(of) is Class:
        if type(value) is Instance:
            return of in value.of.order
        return False if isinstance(value, Const | Seq) else None
    if type(of) is not External:
        return None
    if type(value) is Const and not value.is_path and of.name in _PLAIN_TYPES:
        return of.name[9:] in (type(value.value).__name__, "int" if type(value.value) is bool else "")
    if of.name in _PLAIN_TYPES and type(value) is Seq and value.exact:
        return of.name[9:] == value.kind
    if of.name.endswith((".Iterable", ".Sequence")) and isinstance(value, Const | Seq):
        return type(value) is Seq or kind_of(value) == "str"
    if type(value) is Thing and value.name == of.name:
        return True
    if type(value) is Instance and of.name in value.of.externals:
        return True
    return False if isinstance(value, Function | Class) and of.name in _PLAIN_TYPES else None


@function("getattr")
def _getattr(m: Machine, call: Call) -> Value:
    owner, wanted, default = call.first, call.get(1, "") or UNKNOWN, call.get(2, "")
    names = [text for choice in choices(wanted) if (text := text_of(choice))]
    if not names and type(owner) is Module and not m.is_library:
        names = [item.names[0] for item in owner.facts.outline.items if item.kind == "class"][:6]
    found = [m.attribute(owner, name, call.span) for name in names]
    if default is not None and any(type(value) is Member for value in found):
        return (
            default if type(owner) is Thing and owner.state.get("role") == "options" and not owner.is_open else UNKNOWN
        )
    return join(found)


@function("hasattr")
def _hasattr(m: Machine, call: Call) -> Value:
    owner, name = call.first, text_of(call.get(1, ""))
    return TRUE if isinstance(owner, Object) and name in owner.attributes else UNKNOWN


@function("setattr")
def _setattr(m: Machine, call: Call) -> Value:
    name, value = text_of(call.get(1, "")), call.get(2, "") or UNKNOWN
    if name is not None:
        m.set_attribute(call.first, name, value, call.span)
    elif isinstance(owner := call.first, Object) and not m.is_frozen(owner):
        if all(isinstance(choice, Instance | Thing) for choice in choices(value)):
            owner.attributes[f"<{len(owner.attributes)}>"] = value
        else:
            owner.is_open = True
    return NONE


@function("callable")
def _callable(m: Machine, call: Call) -> Value:
    return (
        TRUE if isinstance(call.first, Function | Class | Partial) else FALSE if type(call.first) is Const else UNKNOWN
    )


@function("type")
def _type(m: Machine, call: Call) -> Value:
    return call.first.of if type(call.first) is Instance and len(call.values) == 1 else UNKNOWN


@function("super")
def _super(m: Machine, call: Call) -> Value:
    if len(call.positional) == 2 and type(call.first) is Class:
        return Super(call.first, call.positional[1])
    owner = m.frame.function and m.frame.function.owner
    return Super(owner, m.frame.receiver) if owner and m.frame.receiver else UNKNOWN


@function("vars")
def _vars(m: Machine, call: Call) -> Value:
    owner = call.first
    return options.as_dict(m, owner) if isinstance(owner, Object) else owner if type(owner) is Module else UNKNOWN


@function("globals")
def _globals(m: Machine, call: Call) -> Value:
    return m.frame.module


@function("eval")
def _eval(m: Machine, call: Call) -> Value:
    text = text_of(call.first)
    if text is None or not _NAME.fullmatch(text):
        return UNKNOWN
    head, *rest = text.split(".")
    value = m.lookup(head)
    for part in rest:
        value = m.attribute(value, part, call.span)
    return value


@function("exec")
def _exec(m: Machine, call: Call) -> Value:
    """Executed text may override the module's constants, which makes them defaults."""
    names = m.frame.names
    for name in list(names) if m.frame.outer is None else ():
        if not name.startswith("_") and type(value := m.lookup(name)) is Const:
            names[name] = options.as_option(value, name, None)
    return NONE


@function("importlib.import_module", "__import__")
def _import_module(m: Machine, call: Call) -> Value:
    found = []
    for choice in choices(call.first):
        pattern = pattern_of(choice)
        name = pattern.lstrip(".")
        level = len(pattern) - len(name)
        if level and (package := text_of(call.get(1, "package"))) and not m.frame.module.name.startswith(package):
            name, level = f"{package}.{name}", 0
        if type(choice) is Const and _NAME.fullmatch(name):
            found.append(m.import_module(name, level, call.span))
        elif not m.is_library and _NAME.fullmatch(parent := name.rpartition(".")[0]):
            package_value = m.import_module(parent, level, call.span)
            folder = package_value.folder if type(package_value) is Module else None
            files = [
                path[len(folder) + 1 : -3] for path in m.codebase.facts if folder and path.startswith(folder + "/")
            ]
            matching = [
                stem for stem in files if re.fullmatch(re.escape(name.rpartition(".")[2]).replace(r"\*", r"\w*"), stem)
            ]
            with m.perhaps():
                found += [m.import_module(f"{parent}.{stem}", level, call.span) for stem in matching[:24]]
    return join(found)


@function("functools.partial")
def _partial(m: Machine, call: Call) -> Value:
    return Partial(call.first, call.positional[1:], call.keywords)


@function("typing.cast")
def _cast(m: Machine, call: Call) -> Value:
    return call.positional[-1] if call.positional else UNKNOWN


@function("staticmethod", "classmethod")
def _method_kind(m: Machine, call: Call) -> Value:
    return call.first


@function("types.SimpleNamespace", "argparse.Namespace", "easydict.EasyDict")
def _namespace(m: Machine, call: Call) -> Value:
    namespace = Thing("namespace", {}, [], m.clock)
    given = call.first.entries if call.positional and type(call.first) is Map else {}
    namespace.attributes = {**{key: value for key, value in given.items() if type(key) is str}, **call.keywords}
    return namespace


@function("sys.path.append", "sys.path.insert", "site.addsitedir")
def _extend_path(m: Machine, call: Call) -> Value:
    m.search_path += strings.project_folders(m, call.positional[-1] if call.positional else UNKNOWN)
    return NONE


@function("os.environ.get", "os.getenv")
def _getenv(m: Machine, call: Call) -> Value:
    return with_marks(settings.environment_variable(m, call.first), only(call.marks, "entropy"))


@function("os.environ.setdefault", "os.putenv")
def _setenv(m: Machine, call: Call) -> Value:
    settings.set_environment_variable(m, call.first, call.get(1, "value") or UNKNOWN, call.span)
    return UNKNOWN


@function("os.environ.update")
def _update_environment(m: Machine, call: Call) -> Value:
    given = call.first.entries if call.positional and type(call.first) is Map else {}
    for name, value in {**given, **call.keywords}.items():
        settings.set_environment_variable(m, Const(name), value, call.span)
    return NONE
