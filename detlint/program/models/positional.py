"""Calls that turn the order of their argument into positions in data."""

from __future__ import annotations

from detlint.catalogue.apis import Api
from detlint.program.machine import Call, Machine
from detlint.program.models import layers, order, tensors
from detlint.program.models.registry import role
from detlint.program.models.unknown import opaque
from detlint.program.values import ORDER, UNKNOWN, Marks, Seq, Tensor, Value, choices, deep_marks, only


@role("positional")
def _positional(m: Machine, name: str, api: Api, call: Call) -> Value:
    for value in call.values[:2]:
        for choice in choices(value):
            if type(choice) is Seq and choice.kind == "set" and not name.endswith((".dump", ".save")):
                order.use(m, m.elements(choice, call.span).order, f"passed to `{name}`", call.span)
    marks = deep_marks(call.values[:2], 3)
    if name.endswith((".dump", ".save")):
        # A dict that is written out is read back by key.
        marks = tuple(mark for mark in marks if mark.kind == "listing" or mark in _in_lists(call.first))
    order.use(m, only(marks, *ORDER), f"passed to `{name}`", call.span)
    order.use(m, tuple(mark.data for mark in only(marks, "position")), "numbered", call.span)
    if layers.is_layer_name(name):
        return layers.build(m, name, call)
    result = tensors.call_function(m, name, call) or opaque(m, name, call, UNKNOWN)
    if type(result) is Tensor:
        for mark in only(marks, "secret"):
            mark.used = mark.used or m.emit("handled", "becomes data", call.span)
    return result


def _in_lists(value: Value) -> Marks:
    inner = getattr(value, "entries", {}).values()
    return deep_marks([each for each in (value, *inner) if type(each) is Seq], 2)
