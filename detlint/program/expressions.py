"""Expressions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from detlint.facts.nodes import Node
from detlint.program import arithmetic, definitions
from detlint.program.branching import choose, loop
from detlint.program.machine import NEXT, Call, Machine
from detlint.program.models import containers, kernels, order, tensors
from detlint.program.models.devices import is_gpu_name, truth_on_cuda
from detlint.program.values import (
    NONE,
    UNKNOWN,
    Const,
    Map,
    Member,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    is_data,
    join,
    marks_of,
    option_of,
    truth,
    with_marks,
)

_MOST_ITEMS = 300


def evaluate(m: Machine, node: Node) -> Value:
    kind = node[0]
    if kind == "name":
        return m.lookup(node[1])
    if kind == "const":
        return Const(node[1])
    if kind == "attr":
        value = _attribute(m, node)
        return tensors.as_field(value) if type(value) is Member else value
    return _EXPRESSIONS[kind](m, node)


def _attribute(m: Machine, node: Node) -> Value:
    return m.attribute(evaluate(m, node[1]), node[2], m.frame.statement)


def _call(m: Machine, node: Node) -> Value:
    function = _attribute(m, node[1]) if node[1][0] == "attr" else evaluate(m, node[1])
    call = Call(node[4], [])
    call.node = node
    for argument in node[2]:
        if argument[0] != "star":
            call.positional.append(evaluate(m, argument))
            continue
        items, exact, unordered = m.elements(evaluate(m, argument[1]), node[4])
        call.positional += [with_marks(item, unordered) for item in items]
        call.is_open |= not exact
    for name, argument in node[3]:
        value = evaluate(m, argument)
        if name is not None:
            call.keywords[name] = value
            continue
        unseen = [value]
        if type(value) is Map:
            call.keywords.update((key, item) for key, item in value.entries.items() if type(key) is str)
            unseen = [item for _, item in value.rest]
        if unseen:
            call.from_batch = (call.from_batch or not call.is_open) and all(map(is_data, unseen))
            call.is_open = True
    return m.call(function, call)


def _subscript(m: Machine, node: Node) -> Value:
    return m.subscript(evaluate(m, node[1]), evaluate(m, node[2]), node[3])


def _slice(m: Machine, node: Node) -> Value:
    return Thing("slice", {}, [evaluate(m, bound) if bound else NONE for bound in node[1:]], m.clock)


def _display(m: Machine, node: Node) -> Value:
    result = m.sequence([], len(node[1]) <= _MOST_ITEMS, kind=node[0])
    for item in node[1][:_MOST_ITEMS]:
        if item[0] == "star":
            containers.extend(m, result, evaluate(m, item[1]), node[2] or m.frame.statement)
        else:
            result.items.append(evaluate(m, item))
    return result


def _dict(m: Machine, node: Node) -> Value:
    result = Map({}, m.clock)
    for key, item in node[1]:
        if key is None:
            containers.update(m, result, evaluate(m, item), m.frame.statement)
            continue
        name, value = evaluate(m, key), evaluate(m, item)
        if type(name) is Const:
            result.entries[name.value] = value
        else:
            result.rest.append((name, value))
    return result


def _comprehension(m: Machine, node: Node) -> Value:
    _, kind, element, loops, span = node
    frame = m.frame
    result = Map({}, m.clock) if kind == "dict" else m.sequence([], True, kind=kind)

    def produce() -> int:
        value = evaluate(m, element)
        if isinstance(result, Seq):
            containers.append(m, result, value, span)
        elif type(value) is Seq:
            # Unlike a store elsewhere, this does not put a checkpoint to use.
            order.numbered(m, value.items[-1], span)
            containers.put(m, result, value.items[0], value.items[-1])
        return NEXT

    def run(depth: int) -> int:
        if depth == len(loops):
            return produce()
        target, iterable, tests = loops[depth]

        def round_(item: Value) -> int:
            m.assign(target, item)
            if not tests:
                return run(depth + 1)
            test = evaluate(m, ["bool", "And", tests])
            return choose(m, test, span, (partial(run, depth + 1), lambda: NEXT))

        where = iterable[-1] if iterable[0] == "call" else span
        return loop(m, evaluate(m, iterable), where, round_, None)

    names, frame.names = frame.names, dict(frame.names)
    run(0)
    frame.names = names
    return result


def _conditional(m: Machine, node: Node) -> Value:
    test = evaluate(m, node[1])
    results: dict[int, Value] = {}
    known, option = truth(test), option_of(test)

    def arm(index: int) -> int:
        results[index] = evaluate(m, node[2 + index])
        if option and bool(index) == known and is_gpu_name(results[index]):
            m.emit("gpu", "cuda", node[4])
        return NEXT

    choose(m, test, node[4], (partial(arm, 0), partial(arm, 1)))
    if known is None and (on_cuda := truth_on_cuda(node[1])) is not None:
        if all(type(result) is Tensor for result in results.values()):
            return results[0 if on_cuda else 1]
    if known is None or (option and m.is_library):
        return with_marks(join(results.values()), test.marks if option else ())
    value = results[0 if known else 1]
    if option and type(value) is Const and value.option is None:
        return Const(value.value, value.marks, option, value.is_path)
    return value


def _boolean(m: Machine, node: Node) -> Value:
    decisive = node[1] == "Or"
    open_ends: list[Value] = []
    option = None
    value: Value = UNKNOWN
    for index, operand in enumerate(node[2]):
        value = evaluate(m, operand)
        known = truth(value)
        option = option_of(value) or option
        if known is decisive:
            option = option_of(value)
            break
        if known is None and index + 1 < len(node[2]):
            open_ends += [choice for choice in choices(value) if truth(choice) in (None, decisive)]
    if open_ends and (truth(value) is not decisive or type(value) is not Const or type(value.value) is not bool):
        if truth(value) is decisive and option and not decisive:
            return value
        return join([*open_ends, value])
    if option and type(value) is Const and value.option is None:
        return Const(value.value, value.marks, option, value.is_path)
    return value


def _binary(m: Machine, node: Node) -> Value:
    value = evaluate(m, node[1])
    for operator, operand in node[2]:
        value = arithmetic.binary(m, operator, value, evaluate(m, operand), node[3])
    return value


def _comparison(m: Machine, node: Node) -> Value:
    left = evaluate(m, node[1])
    results = []
    for operator, operand in node[2]:
        right = evaluate(m, operand)
        if left.marks or right.marks:
            order.compared(m, operator, left, right)
        results.append(arithmetic.compare(operator, left, right))
        left = right
    for result in results:
        if truth(result) is False:
            return result
    return results[0] if len(results) == 1 or all(map(truth, results)) else Unknown(marks_of(results))


def _formatted(m: Machine, node: Node) -> Value:
    parts = [evaluate(m, part) for part in node[1]]
    value = arithmetic.concatenate(parts)
    if node[2] is None:
        return value
    literal = [part[0] == "const" for part in node[1]]
    return with_marks(value, kernels.source_in_parts(m, parts, literal, node[2]))


def _walrus(m: Machine, node: Node) -> Value:
    value = evaluate(m, node[2])
    m.assign(["name", node[1]], value)
    return value


def _yield(m: Machine, node: Node) -> Value:
    value, target = evaluate(m, node[1]), m.frame.yields
    if type(target) is Seq:
        (containers.append if node[0] == "yield" else containers.extend)(m, target, value, m.frame.statement)
    return UNKNOWN


_EXPRESSIONS: dict[str, Callable[[Machine, Node], Value]] = {
    "call": _call,
    "sub": _subscript,
    "slice": _slice,
    "tuple": _display,
    "list": _display,
    "set": _display,
    "dict": _dict,
    "comp": _comprehension,
    "ifexp": _conditional,
    "bool": _boolean,
    "bin": _binary,
    "cmp": _comparison,
    "un": lambda m, node: arithmetic.unary(node[1], evaluate(m, node[2])),
    "fstring": _formatted,
    "text": lambda m, node: Const(node[1], kernels.source_at(m, node[1], node[2])),
    "lambda": lambda m, node: definitions.define_node(m, node[1]),
    "walrus": _walrus,
    "yield": _yield,
    "yieldfrom": _yield,
    "star": lambda m, node: evaluate(m, node[1]),
    "unknown": lambda m, node: UNKNOWN,
}
