"""Looking things up in classes and functions."""

from __future__ import annotations

from detlint.facts.nodes import Node
from detlint.program.imports import force
from detlint.program.machine import Machine
from detlint.program.values import Class, Function, Instance, Partial, Value

_MODULE_BASES = ("LightningModule", "PreTrainedModel", "MessagePassing", "ScriptModule", "BaseModule", "ModelMixin")


def find_member(m: Machine, start: Class, name: str, after: Class | None = None) -> Value | None:
    order = start.order
    if after is not None:
        order = order[order.index(after) + 1 :] if after in order else after.order[1:]
    for owner in order:
        value = owner.frame.names.get(name)
        if value is not None:
            return force(m, value)
    return None


def bind(member: Value, receiver: Value) -> Value:
    """What a class member is when read from an instance or from the class."""
    if type(member) is not Function or "staticmethod" in member.traits:
        return member
    if "classmethod" in member.traits:
        return Partial(member, [receiver.of if type(receiver) is Instance else receiver])
    return Partial(member, [receiver]) if type(receiver) is Instance else member


def is_module_class(of: Class) -> bool:
    if any(name.startswith("torch.nn.") or name.endswith(_MODULE_BASES) for name in of.externals):
        return True
    is_foreign = any(not name.startswith(("torch.", "builtins.", "abc.", "typing.")) for name in of.externals)
    return is_foreign and any("forward" in owner.frame.names for owner in of.order)


def defaults_of(m: Machine, function: Function) -> dict[str, Value]:
    if function.defaults is None:
        outer, m.frame = m.frame, function.frame
        function.defaults = evaluate_defaults(m, function.code.node)
        m.frame = outer
    return function.defaults


def evaluate_defaults(m: Machine, node: Node) -> dict[str, Value]:
    return {name: m.evaluate(default) for name, _, default, *_ in node[3] if default is not None}
