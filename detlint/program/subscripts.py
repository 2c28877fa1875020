"""Reading and writing `owner[index]`."""

from __future__ import annotations

from detlint.facts.nodes import Span
from detlint.program.classes import find_member
from detlint.program.machine import Machine
from detlint.program.models import containers, layers, loaders, order, settings, tensors
from detlint.program.scopes import Module
from detlint.program.values import (
    ORDER,
    UNKNOWN,
    Class,
    Const,
    Either,
    External,
    Function,
    Instance,
    Map,
    Member,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    contents,
    join,
    kind_of,
    merge_marks,
    only,
    text_of,
    with_marks,
    without,
)


def subscript(m: Machine, owner: Value, index: Value, span: Span) -> Value:
    for part in index.items if type(index) is Seq and index.kind == "tuple" else (index,):
        if part.marks:
            order.used_as_index(m, owner, part, span)
    if type(owner) is Either:
        return join(subscript(m, choice, index, span) for choice in owner.choices)
    if type(owner) is Seq:
        return _item(m, owner, index, span)
    if type(owner) is Map:
        return containers.entry(owner, index) or UNKNOWN
    if type(owner) is Tensor:
        return tensors.index(owner, index)
    if type(owner) is Instance and find_member(m, owner.of, "__getitem__"):
        return m.call_method(owner, "__getitem__", span, index)
    if type(owner) is Const and type(owner.value) is str and (bounds := _bounds(index)) is not None:
        return Const(owner.value[bounds], owner.marks)
    if isinstance(owner, Module | Instance) and (name := text_of(index)):
        return m.attribute(owner, name, span)
    if type(owner) is Instance and owner.base is not None:
        owner = owner.base
    if type(owner) is Thing:
        if name := text_of(index):
            if name in owner.attributes:
                return owner.attributes[name]
        if owner.name.startswith("torch.nn."):
            return layers.child(m, owner, index)
        loaders.read_dataset(m, owner, span)
    if type(owner) is External:
        return settings.environment_variable(m, index) if owner.name == "os.environ" else owner
    if isinstance(owner, Class | Function):
        return owner
    if type(owner) is Member and owner.name == "shape":
        return Unknown(kind="int" if type(index) is not Thing else None)
    if owner.marks and kind_of(owner) == "array" and kind_of(index) != "str":
        order.use(m, only(owner.marks, *ORDER), "indexed", span)
    return Unknown(without(owner.marks, *ORDER), "array" if kind_of(owner) == "array" else None)


def _item(m: Machine, owner: Seq, index: Value, span: Span) -> Value:
    bounds = _bounds(index)
    is_slice = type(index) is Thing and index.name == "slice"
    is_first = type(index) is Const and index.value == 0
    in_step = any(mark.data is owner for mark in only(index.marks, "counter"))
    is_the_only_one = is_first and all(mark in m.notes.get("counted", ()) for mark in only(owner.marks, *ORDER))
    if (
        owner.marks
        and not is_the_only_one
        and kind_of(index) != "str"
        and not owner.single
        and not in_step
        and bounds not in (slice(None), slice(None, None, -1))
    ):
        order.use(m, only(owner.marks, *ORDER), "sliced" if is_slice else order.FIRST if is_first else "indexed", span)
    if is_slice:
        if owner.exact and bounds is not None:
            return m.sequence(owner.items[bounds], True, owner.marks, owner.kind)
        return m.sequence(list(owner.items), False, owner.marks, owner.kind)
    if owner.exact and type(index) is Const and type(index.value) is int:
        if -len(owner.items) <= index.value < len(owner.items):
            return owner.items[index.value]
    return with_marks(join(owner.items), without(owner.marks, *ORDER))


def _bounds(index: Value) -> slice | None:
    if type(index) is not Thing or index.name != "slice":
        return None
    bounds = [part.value for part in index.parts if type(part) is Const and type(part.value) in (int, type(None))]
    return slice(*bounds) if len(bounds) == 3 and bounds[2] != 0 else None


def store_item(m: Machine, owner: Value, index: Value, value: Value, span: Span) -> None:
    if value.marks or index.marks:
        order.stored(m, value, span)
    for target in choices(owner):
        if type(target) is Map:
            containers.put(m, target, index, value)
        elif type(target) is Seq and not m.is_frozen(target):
            if _bounds(index) == slice(None):
                target.marks = only(value.marks, *ORDER)
            position = index.value if type(index) is Const and type(index.value) is int else None
            if target.exact and position is not None and -len(target.items) <= position < len(target.items):
                target.items[position] = join((target.items[position], value)) if m.is_uncertain(target) else value
            else:
                target.items, target.exact = (
                    [*target.items, *(contents(value) if _bounds(index) else [value])][:64],
                    False,
                )
        elif type(target) is External and target.name == "os.environ":
            settings.set_environment_variable(m, index, value, span)
        elif type(target) is Instance and find_member(m, target.of, "__setitem__"):
            m.call_method(target, "__setitem__", span, index, value)
        elif isinstance(target, Instance | Thing | Module):
            if name := text_of(index):
                m.set_attribute(target, name, value, span)
            elif isinstance(target, Thing):
                target.parts.append(value)
        elif type(target) is Tensor:
            tensors.overwrite(m, target, value, span)
            target.marks = merge_marks(target.marks, only(value.marks, "caller"))
