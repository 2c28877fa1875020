"""Devices, and the signs that a program uses a GPU."""

from __future__ import annotations

from detlint.catalogue.apis import Api
from detlint.facts.nodes import Node, Span, dotted, walk
from detlint.program.machine import Call, Machine
from detlint.program.models.registry import function, role
from detlint.program.values import (
    FALSE,
    INTEGER,
    NONE,
    TRUE,
    Const,
    Member,
    Thing,
    Unknown,
    Value,
    choices,
    kind_of,
    pattern_of,
    truth,
)


def is_gpu_name(value: Value) -> bool:
    if type(value) is Thing:
        return value.state.get("device") == "cuda"
    return any(kind_of(choice) == "str" and pattern_of(choice).startswith("cuda") for choice in choices(value))


def device_of(m: Machine, value: Value, span: Span) -> str | None:
    """The device that an argument names. Naming a GPU is recorded."""
    if is_gpu_name(value) or any(map(is_gpu_name, choices(value))) or kind_of(value) == "int":
        m.emit("gpu", "cuda", span)
        return "cuda"
    is_cpu = value.state.get("device") == "cpu" if type(value) is Thing else pattern_of(value) == "cpu"
    if type(value) in (Unknown, Member):
        m.emit("device", "unknown", span)
    return "cpu" if is_cpu and not (type(value) is Const and value.option) else None


@function("torch.device")
def _device(m: Machine, call: Call) -> Value:
    device = m.thing("torch.device", call)
    device.state["device"] = device_of(m, call.first, call.span)
    return device


@function("torch.cuda.is_available", "torch.backends.cudnn.is_available")
def _has_gpu(m: Machine, call: Call) -> Value:
    m.emit("device", "asked", call.span)
    return FALSE if m.codebase.cpu_only else TRUE


@function("torch.set_default_device", "torch.set_default_tensor_type")
def _default_device(m: Machine, call: Call) -> Value:
    if "cuda" in pattern_of(call.first) + getattr(call.first, "name", ""):
        m.emit("gpu", "cuda", call.span)
    return NONE


@role("gpu")
def _gpu(m: Machine, name: str, api: Api, call: Call) -> Value:
    if not truth(call.keywords.get("cpu", FALSE)) and truth(call.keywords.get("enabled", TRUE)) is not False:
        m.emit("gpu", name, call.span)
    return m.thing(name, call) if name.rpartition(".")[2][0].isupper() else INTEGER


def truth_on_cuda(test: Node) -> bool | None:
    """What a test such as `x.is_cuda` or `device.type == "cpu"` gives on the device that operators are judged for."""
    if test[0] == "attr":
        return True if test[2] == "is_cuda" else None
    if test[0] != "cmp" or not (dotted(test[1]) or "").endswith("device.type"):
        return None
    operator, operand = test[2][0]
    kinds = [node[1] for node in walk(operand) if node[0] == "const"]
    return ("cuda" in kinds) != operator.startswith("Not") if kinds else None
