"""What the test of an `if` says of a parameter, in the arm that the parameter's default does not take."""

from __future__ import annotations

from detlint.facts.nodes import Node
from detlint.program.branching import Arm
from detlint.program.machine import Machine
from detlint.program.values import Const, Unknown, Value, join


def narrowed(m: Machine, test: Node, then: Arm) -> Arm:
    """In `if mode == "bilinear":`, `mode` is "bilinear", whatever its default."""
    if test[0] != "cmp" or test[1][0] != "name" or len(test[2]) != 1:
        return then
    name, (operator, operand) = test[1][1], test[2][0]
    default = m.frame.names.get(name)
    value = _implied(default, operator, operand) if type(default) is Const and default.option else None
    if value is None or default is None:
        return then

    def arm() -> int:
        m.frame.names[name] = value
        ending = then()
        if m.frame.names.get(name) is value:
            m.frame.names[name] = default
        return ending

    return arm


def _implied(default: Const, operator: str, operand: Node) -> Value | None:
    if operator == "IsNot" and operand == ["const", None]:
        return Unknown(default.marks) if default.value is None and default.marks else None
    items = [operand] if operator == "Equal" else operand[1] if operand[0] in ("tuple", "list", "set") else []
    texts = [item[1] for item in items if item[0] == "const" and type(item[1]) is str]
    if operator not in ("Equal", "In") or not texts or len(texts) < len(items) or default.value in texts:
        return None
    return join(Const(text, default.marks, default.option) for text in texts)
