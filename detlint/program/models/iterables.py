"""The builtins that make, copy and walk collections."""

from __future__ import annotations

from detlint.catalogue.apis import name_pattern
from detlint.facts.nodes import dotted
from detlint.program.machine import Call, Machine
from detlint.program.models import containers, order
from detlint.program.models.registry import function
from detlint.program.values import (
    INTEGER,
    ORDER,
    UNKNOWN,
    Const,
    Map,
    Mark,
    Seq,
    Unknown,
    Value,
    choices,
    is_none,
    join,
    marks_of,
    only,
    truth,
)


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
    # Sorting is stable, so the items that tie stay as they came.
    unordered = m.elements(call.first, call.span).order if _has_ties(call) and type(call.first) is Seq else ()
    return m.sequence(items, marks=(*only(call.first.marks, "caller"), *only(unordered, "set")))


def _has_ties(call: Call) -> bool:
    """Whether the key is a length or a frequency, and nothing more."""
    key = dict(call.node[3]).get("key") if call.node else None
    if key is not None and key[0] == "lambda":
        key = key[1][5][0][2]
    while key is not None and key[0] in ("un", "sub", "call"):
        key = key[2] if key[0] == "un" else key[1]
    return key is not None and name_pattern("tying_keys").search(dotted(key) or "") is not None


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
