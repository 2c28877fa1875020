"""Statements."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from detlint.catalogue.apis import name_pattern
from detlint.facts.nodes import Node, dotted, walk
from detlint.facts.outline import Import
from detlint.program import definitions
from detlint.program.arithmetic import binary
from detlint.program.branching import choose, loop, merge
from detlint.program.events import CHOICE
from detlint.program.imports import run_import
from detlint.program.machine import BREAK, NEXT, RAISE, RETURN, Machine
from detlint.program.models import containers, order, settings
from detlint.program.narrowing import narrowed
from detlint.program.subscripts import store_item
from detlint.program.values import (
    UNKNOWN,
    Const,
    Instance,
    Option,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    join,
    kind_of,
    only,
    truth,
    with_marks,
)

_EXITS = {"exit", "quit", "sys.exit", "os._exit", "SystemExit", "parser.error"}


def execute(m: Machine, block: list[Node]) -> int:
    frame = m.frame
    outer = frame.statement
    entered = None
    ending = NEXT
    for index, node in enumerate(block):
        frame.statement = node[1]
        ending = _STATEMENTS[node[0]](m, node) or NEXT
        if frame.leftover is not None:
            (names, mode), frame.leftover = frame.leftover, None
            if ending == NEXT:
                # The other arm left, so the rest of the block belongs to this one.
                entered = entered or m.mode
                m.mode = m.mode._replace(branch=mode.branch, level=mode.level)
                continue
            saved = frame.names, m.mode
            frame.names, m.mode = names, mode
            execute(m, block[index + 1 :])
            frame.names, m.mode = saved
        if ending != NEXT:
            break
    if entered is not None:
        m.mode = m.mode._replace(branch=entered.branch, level=entered.level)
    frame.statement = outer
    return ending


def assign(m: Machine, target: Node, value: Value) -> None:
    kind = target[0]
    frame = m.frame
    if kind == "name":
        holder = frame.shared.get(target[1])
        if holder is None:
            frame.names[target[1]] = value
        elif not m.mode.frozen or target[1] not in holder.names:
            holder.names[target[1]] = join((m.lookup(target[1]), value)) if m.mode.region else value
    elif kind == "attr":
        m.set_attribute(m.evaluate(target[1]), target[2], value, frame.statement)
    elif kind == "sub":
        store_item(m, m.evaluate(target[1]), m.evaluate(target[2]), value, frame.statement)
    elif kind in ("tuple", "list"):
        count = len(target[1])
        unpacked = [_unpack(m, choice, count) for choice in choices(value)]
        for index, inner in enumerate(target[1]):
            part = join(parts[index] for parts in unpacked)
            if inner[0] == "star":
                assign(m, inner[1], m.sequence([part]))
            else:
                assign(m, inner, part)


def _unpack(m: Machine, value: Value, count: int) -> list[Value]:
    if type(value) is Seq and value.kind == "set" and count == 1:
        return [join(value.items)]
    items, exact, _ = m.elements(value, m.frame.statement)
    return items if exact and len(items) == count else [join(items)] * count


def _is_exit(node: Node) -> bool:
    return bool(node[0] == "expr" and node[2][0] == "call" and dotted(node[2][1]) in _EXITS)


def _fails(block: list[Node]) -> bool:
    return bool(block) and len(block) < 4 and (block[-1][0] == "raise" or _is_exit(block[-1]))


def _expression(m: Machine, node: Node) -> int:
    m.dropped = node[2]
    m.evaluate(node[2])
    return RAISE if _is_exit(node) else NEXT


def _assign(m: Machine, node: Node) -> None:
    m.stored = node[3]
    value = m.evaluate(node[3])
    for target in node[2]:
        assign(m, target, value)
        if m.mode.order and target[0] == "name" and type(value) is Const:
            order.restart_counter(m, target[1])


def _annotated(m: Machine, node: Node) -> None:
    if node[4] is not None:
        assign(m, node[2], definitions.as_annotated(m, m.evaluate(node[4]), node[3]))


def _augmented(m: Machine, node: Node) -> None:
    _, span, target, operator, operand = node
    old, value = m.evaluate(target), m.evaluate(operand)
    if type(old) is Seq and old.kind != "tuple" and operator in ("Add", "BitOr"):
        containers.extend(m, old, value, span)
    elif type(old) is Thing and operator == "Add":
        old.parts.append(value)
    elif type(old) is Tensor and only(old.marks, "blank"):
        assign(m, target, old)
    else:
        new = binary(m, operator, old, value, span)
        is_step = operator in ("Add", "Subtract") and type(value) is Const and value.value == 1
        if m.mode.order and is_step and target[0] == "name":
            counted = order.positions(order.counted_by(m, target[1]))
            new = join(with_marks(choice, counted) for choice in choices(new))
        assign(m, target, new)


def _return(m: Machine, node: Node) -> int:
    value = m.evaluate(node[2])
    frame = m.frame
    if m.mode.order and kind_of(value) in ("str", "path"):
        own = (mark for mark, since in zip(m.mode.order, m.mode.order_since, strict=True) if since > frame.born)
        order.use(m, only(tuple(own), "listing"), order.FIRST, node[1])
    (frame.other_returns if m.mode.frozen > frame.born else frame.returns).append(value)
    return RETURN


def _if(m: Machine, node: Node, index: int = 0) -> int:
    arms = node[2]
    if index == len(arms):
        return execute(m, node[3])
    test, body, span = arms[index]
    if test[0] in ("name", "attr") and test[-1] == "TYPE_CHECKING":
        return _if(m, node, index + 1)
    then = narrowed(m, test, partial(execute, m, body))
    if m.frame.outer is None and m.frame.module.is_main and ["name", "__name__"] in walk(test):
        m.mode = m.mode._replace(importing=False)
    fails = (_fails(body), index + 1 == len(arms) and _fails(node[3]))
    value = m.evaluate(test)
    if type(value) is Const and value.option is None and (name := _setting_in(test)):
        value = Const(value.value, value.marks, Option(name, None, is_switch=True))
    return choose(m, value, span, (then, partial(_if, m, node, index + 1)), fails)


def _setting_in(test: Node) -> str | None:
    """A constant that switches seeding is there to be edited, so it counts as an option."""
    words = (node[-1] for node in walk(test) if node[0] in ("name", "attr", "const") and type(node[-1]) is str)
    return next((word for word in words if name_pattern("repeatability").search(word)), None)


def _for(m: Machine, node: Node) -> int:
    def round_(item: Value) -> int:
        assign(m, node[2], item)
        return execute(m, node[4])

    span = node[3][-1] if node[3][0] in ("call", "comp", "set", "bin") else [*node[1][:2], node[1][0], node[1][1] + 3]
    ending = loop(m, m.evaluate(node[3]), span, round_, node[4])
    _otherwise(m, node[5])
    return ending


def _while(m: Machine, node: Node) -> None:
    def round_(_: Value) -> int:
        m.evaluate(node[2])
        return execute(m, node[3])

    loop(m, UNKNOWN, node[1], round_, node[3])
    _otherwise(m, node[4])


def _otherwise(m: Machine, block: list[Node]) -> None:
    if block:
        choose(m, UNKNOWN, block[0][1], (partial(execute, m, block), lambda: NEXT))
        m.frame.leftover = None


def _with(m: Machine, node: Node) -> int:
    outer = m.mode
    for expression, target in node[2]:
        value = m.evaluate(expression)
        for manager in choices(value):
            settings.enter(m, manager)
            if type(manager) is Thing and "body" in manager.state:
                m.elements(manager, node[1])
        if type(value) is Instance:
            entered = m.call_method(value, "__enter__", node[1])
            value = value if type(entered) is not Instance and truth(entered) is not False else entered
        if target is not None:
            assign(m, target, value)
    ending = execute(m, node[3])
    m.mode = outer
    return ending


def _try(m: Machine, node: Node) -> int:
    _, _, body, handlers, otherwise, final = node
    frame = m.frame
    before = dict(frame.names)
    ending = execute(m, body) or execute(m, otherwise)
    outcomes = [frame.names] if ending == NEXT else []
    for _, handler in handlers:
        names, frame.names = frame.names, dict(before)
        if ending == RAISE:
            handled = execute(m, handler)
        else:
            with m.under(level=max(m.mode.level, CHOICE), frozen=m.tick()):
                handled = execute(m, handler)
        if handled == NEXT and outcomes and ending != RAISE:
            # What a handler binds matters only as a sign that the first value is not certain.
            for name, value in frame.names.items():
                known = outcomes[0].setdefault(name, value)
                if type(known) is Const and known is not value and before.get(name) is not value:
                    outcomes[0][name] = Unknown(known.marks)
        elif handled == NEXT:
            outcomes.append(frame.names)
        frame.names = names
    if outcomes:
        frame.names, ending = merge(m, outcomes), NEXT
    return execute(m, final) or ending


def _import(m: Machine, node: Node) -> None:
    for module, alias in node[2]:
        run_import(m, Import(0, module, None, alias, node[1][0], False))


def _from(m: Machine, node: Node) -> None:
    for name, alias in node[4]:
        run_import(m, Import(node[2], node[3], name, alias, node[1][0], False))


def _global(m: Machine, node: Node) -> None:
    if m.frame.outer is not None:
        m.frame.shared.update(dict.fromkeys(node[2], m.frame.module.frame))


def _nonlocal(m: Machine, node: Node) -> None:
    for name in node[2]:
        holder = m.frame.outer
        while holder is not None and name not in holder.names:
            holder = holder.outer
        if holder is not None:
            m.frame.shared[name] = holder


def _definition(m: Machine, node: Node) -> None:
    assign(m, ["name", node[2]], definitions.define_node(m, node))


def _unparsed(m: Machine, node: Node) -> None:
    m.emit("unparsed", "", node[1])


_STATEMENTS: dict[str, Callable[[Machine, Node], int | None]] = {
    "expr": _expression,
    "assign": _assign,
    "ann": _annotated,
    "aug": _augmented,
    "return": _return,
    "raise": lambda m, node: RAISE,
    "break": lambda m, node: BREAK,
    "continue": lambda m, node: BREAK,
    "if": _if,
    "for": _for,
    "while": _while,
    "with": _with,
    "try": _try,
    "import": _import,
    "from": _from,
    "global": _global,
    "nonlocal": _nonlocal,
    "def": _definition,
    "class": _definition,
    "unparsed": _unparsed,
}
