"""Reading and writing `owner.name`."""

from __future__ import annotations

from detlint.catalogue.apis import canonical
from detlint.facts.nodes import Span
from detlint.program.classes import bind, find_member, is_module_class
from detlint.program.imports import module_attribute
from detlint.program.machine import Call, Machine
from detlint.program.models import layers, libraries, options, order, settings, strings, tensors
from detlint.program.scopes import Module
from detlint.program.values import (
    FALSE,
    FROM_CALLER,
    FROM_SELF,
    UNKNOWN,
    Class,
    Const,
    Either,
    External,
    Function,
    Instance,
    Map,
    Member,
    Object,
    Option,
    Seq,
    Super,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    join,
    kind_of,
)

# The named tuple that `topk`, `sort`, `max` and `min` return.
_SORTED_PARTS = ("values", "indices")


def attribute(m: Machine, owner: Value, name: str, span: Span) -> Value:
    if type(owner) is External:
        if owner.name == "absl.flags.FLAGS":
            return options.flag(m, name)
        return External(canonical(f"{owner.name}.{name}")) if owner.name.count(".") < 12 else UNKNOWN
    if type(owner) is Instance:
        return _of_instance(m, owner, name, span)
    if type(owner) is Either:
        return join([attribute(m, choice, name, span) for choice in owner.choices if not _is_none(choice)])
    if type(owner) is Tensor:
        return tensors.attribute(owner, name)
    if type(owner) is Module:
        return owner if name == "__dict__" else module_attribute(m, owner, name) or Member(UNKNOWN, name)
    if type(owner) is Super:
        of = owner.receiver.of if type(owner.receiver) is Instance else owner.after
        member = find_member(m, of, name, after=owner.after)
        return bind(member, owner.receiver) if member else Member(owner, name)
    if type(owner) is Class:
        if name == "__name__":
            return Const(owner.name)
        member = find_member(m, owner, name)
        return bind(member, owner) if member else Member(owner, name)
    if isinstance(owner, Object):
        if name in owner.attributes:
            return _read(owner, name)
        if type(owner) is Function and name == "__name__":
            return Const(owner.code.name)
        if type(owner) is Thing and (found := _of_thing(m, owner, name)):
            return found
    elif type(owner) is Seq and name in _SORTED_PARTS and [type(item) for item in owner.items] == [Tensor, Tensor]:
        return owner.items[_SORTED_PARTS.index(name)]
    elif type(owner) is Map and name in owner.entries and not hasattr(dict, name):
        return owner.entries[name]
    elif kind_of(owner) == "path" and (found := strings.path_attribute(m, owner, name)):
        return found
    elif type(owner) is Member or _is_none(owner):
        return Member(Unknown(owner.marks), name)
    return Member(owner, name)


def _is_none(value: Value) -> bool:
    return type(value) is Const and value.value is None


def _read(owner: Object, name: str) -> Value:
    value = owner.attributes[name]
    if type(value) is Const:
        if owner.is_open:
            return Unknown(value.marks)
        if value.option is None and type(owner) is Instance and owner.is_sample:
            return Const(value.value, value.marks, Option(name, None, is_switch=False), value.is_path)
    return value


def _of_thing(m: Machine, thing: Thing, name: str) -> Value | None:
    if name == "__dict__":
        return options.as_dict(m, thing)
    if name == "module" and thing.name.startswith("torch"):
        return thing
    if name in ("weight", "bias") and thing.name.startswith("torch.nn."):
        return thing.attributes.setdefault(name, Tensor(integer=False, grad=True))
    if name == "dataset" and "dataset" in thing.arguments:
        return thing.arguments["dataset"]
    return libraries.attribute(m, thing, name)


def _of_instance(m: Machine, instance: Instance, name: str, span: Span) -> Value:
    if name in instance.attributes:
        return _read(instance, name)
    member = find_member(m, instance.of, name)
    if member is not None:
        if type(member) is Function and "property" in member.traits:
            return m.call(member, Call(span, [instance]))
        return UNKNOWN if instance.is_open and type(member) is Const else bind(member, instance)
    if name == "__class__":
        return instance.of
    if name == "__dict__":
        return options.as_dict(m, instance)
    if name == "training":
        return FALSE if instance.training is False else Unknown(kind="training")
    if initialise := m.notes.pop(("initialise", instance), None):
        initialise()
        return _of_instance(m, instance, name, span)
    if name == "module" and is_module_class(instance.of):
        return instance
    if instance.base is not None and name in instance.base.attributes:
        return instance.base.attributes[name]
    member = Member(instance, name)
    member.marks = (FROM_CALLER, FROM_SELF) if instance.is_sample else ()
    return member


def set_attribute(m: Machine, owner: Value, name: str, value: Value, span: Span) -> None:
    if value.marks:
        order.stored(m, value, span)
    for target in choices(owner):
        if type(target) is External:
            settings.store(m, canonical(f"{target.name}.{name}"), value, span)
        elif type(target) is Module:
            if not m.mode.frozen:
                target.frame.names[name] = value
        elif type(target) is Class:
            if not m.is_frozen(target):
                target.frame.names[name] = value
        elif isinstance(target, Object):
            _write(m, target, name, value)
            layers.registered(m, target, name, value, span)
        elif type(target) is Map and not m.is_frozen(target):
            target.entries[name] = value
        elif type(target) is Tensor:
            tensors.set_attribute(m, target, name, value, span)


def _write(m: Machine, target: Object, name: str, value: Value) -> None:
    known = target.attributes.get(name)
    if known is None or not (m.is_frozen(target) or m.is_uncertain(target)):
        target.attributes[name] = value
    elif not m.is_frozen(target):
        target.attributes[name] = join((known, value))
    elif type(known) is Const and known.option is None and m.mode.branch is not None:
        target.attributes[name] = Const(known.value, known.marks, m.mode.branch.option, known.is_path)
