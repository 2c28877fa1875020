"""Determinism switches, gradient modes and environment variables."""

from __future__ import annotations

from detlint.catalogue.apis import Api, api_of
from detlint.catalogue.files import table
from detlint.facts.nodes import Span
from detlint.program.arithmetic import derived
from detlint.program.machine import Call, Machine
from detlint.program.models.registry import role
from detlint.program.values import FALSE, NONE, TRUE, UNKNOWN, Const, External, Thing, Value, contents, text_of, truth

_WATCHED = ("CUBLAS_WORKSPACE_CONFIG", "PYTHONHASHSEED")


def store(m: Machine, name: str, value: Value, span: Span) -> None:
    """An assignment to an attribute of another library."""
    if setting := table("libraries")["settings"].get(name):
        m.emit("setting", setting, span, value, api=name)
    elif name.startswith(("torch.", "numpy.random.", "random.")):
        m.emit("store", name, span, value)


def environment_variable(m: Machine, name: Value) -> Value:
    return m.environment.get(text_of(name) or "", UNKNOWN)


def set_environment_variable(m: Machine, name: Value, value: Value, span: Span) -> None:
    if (text := text_of(name)) in _WATCHED and text is not None:
        m.emit("setting", text, span, value, api="os.environ")


@role("strict")
def _strict(m: Machine, name: str, api: Api, call: Call) -> Value:
    m.emit("setting", "strict", call.span, call.first, api=name, warn_only=call.keywords.get("warn_only", FALSE))
    return NONE


@role("debug-mode")
def _debug_mode(m: Machine, name: str, api: Api, call: Call) -> Value:
    mode = call.first
    state = derived(mode.value not in (0, "default"), (mode,)) if type(mode) is Const else mode
    m.emit("setting", "strict", call.span, state, api=name, warn_only=Const(getattr(mode, "value", 0) in (1, "warn")))
    return NONE


@role("removed")
def _removed(m: Machine, name: str, api: Api, call: Call) -> Value:
    m.emit("removed", name, call.span)
    return NONE


@role("cudnn-flags")
def _cudnn_flags(m: Machine, name: str, api: Api, call: Call) -> Value:
    given = call.named(api.parameters)
    if name.endswith(".flags"):
        given.setdefault("enabled", FALSE)
    for setting in ("enabled", "benchmark", "deterministic"):
        if setting in given and (setting != "benchmark" or truth(given.get("enabled", TRUE)) is not False):
            m.emit("setting", setting, call.span, given[setting], api=name, is_scoped=name.endswith(".flags"))
    return UNKNOWN


@role("attention-backend")
def _attention_backend(m: Machine, name: str, api: Api, call: Call) -> Value:
    manager = m.thing(name, call)
    if name.endswith("_sdp"):
        m.emit("setting", name.rpartition(".")[2], call.span, call.first, api=name)
    elif name.endswith("sdpa_kernel"):
        backends = contents(call.first) or [call.first]
        manager.state["math"] = all(type(each) is External and each.name.endswith(".MATH") for each in backends)
    else:
        fused = (call.get(0, "enable_flash"), call.get(2, "enable_mem_efficient"))
        manager.state["math"] = all(truth(switch or TRUE) is False for switch in fused)
    return manager


@role("grad-mode")
def _grad_mode(m: Machine, name: str, api: Api, call: Call) -> Value:
    manager = m.thing(name, call)
    manager.state["no_grad"] = turns_gradients_off(manager)
    if name.endswith("set_grad_enabled") and m.dropped is call.node:
        m.mode = m.mode._replace(no_grad=manager.state["no_grad"])
    return manager


def turns_gradients_off(manager: External | Thing) -> bool:
    switch = truth(manager.parts[0]) if type(manager) is Thing and manager.parts else True
    if manager.name.endswith("set_grad_enabled"):
        return switch is False
    return not manager.name.endswith("enable_grad") and switch is not False


def enter(m: Machine, manager: Value) -> None:
    if type(manager) is Thing and api_of(manager.name):
        if "no_grad" in manager.state:
            m.mode = m.mode._replace(no_grad=manager.state["no_grad"])
        if "math" in manager.state:
            m.mode = m.mode._replace(math_attention=manager.state["math"])


@role("restart")
def _restart(m: Machine, name: str, api: Api, call: Call) -> Value:
    m.emit("restart", name, call.span)
    return NONE
