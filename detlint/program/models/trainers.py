"""The trainers of Lightning and transformers, which set switches and call the user's hooks."""

from __future__ import annotations

from detlint.catalogue.apis import Api
from detlint.catalogue.files import table
from detlint.facts.nodes import Span
from detlint.program.arithmetic import derived
from detlint.program.classes import find_member
from detlint.program.machine import Call, Machine
from detlint.program.models import layers, loaders, randomness
from detlint.program.models.registry import methods, role
from detlint.program.values import (
    FALSE,
    NONE,
    TRUE,
    UNKNOWN,
    Const,
    Instance,
    Tensor,
    Thing,
    Value,
    choices,
    contents,
    is_none,
    text_of,
    truth,
)


def _go_strict(m: Machine, name: str, span: Span, state: Value, warn_only: bool = False) -> None:
    m.emit("setting", "strict", span, state, api=name, warn_only=Const(warn_only))
    if truth(state) is not False:
        m.emit("setting", "CUBLAS_WORKSPACE_CONFIG", span, Const(":4096:8"), api=name)


@role("lightning-trainer")
def _lightning(m: Machine, name: str, api: Api, call: Call) -> Value:
    deterministic, benchmark = call.keywords.get("deterministic"), call.keywords.get("benchmark")
    if call.is_open and deterministic is None:
        deterministic = UNKNOWN
    if deterministic is not None and not is_none(deterministic):
        _go_strict(m, name, call.span, deterministic, text_of(deterministic) == "warn")
        if truth(deterministic) and is_none(benchmark):
            benchmark = derived(False, (deterministic,))
    if benchmark is not None and not is_none(benchmark):
        m.emit("setting", "benchmark", call.span, benchmark, api=name)
    if text_of(call.keywords.get("accelerator")) not in ("cpu", "tpu", "mps"):
        m.emit("gpu", name, call.span)
    return m.thing(name, call)


@methods("lightning-trainer")
def _lightning_method(m: Machine, trainer: Thing, name: str, call: Call) -> Value | None:
    hooks = table("libraries")["hooks"]
    if name not in ("fit", "validate", "test", "predict"):
        return None
    model = call.get(0, "model") or trainer.state.get("model", UNKNOWN)
    trainer.state["model"] = model
    for holder in (*call.values[1:], model):
        for source in (holder, *_call_hooks(m, holder, [*hooks["data"], f"{name}_dataloader"], call.span)):
            for loader in contents(source) or [source]:
                if type(loader) is Thing and loaders.is_loader(loader):
                    loaders.iterate(m, loader, call.span)
    if not is_none(call.keywords.get("ckpt_path")) and name != "fit":
        m.emit("load", "ckpt_path", call.span, model)
    if name == "fit":
        _call_hooks(m, model, hooks["fit"], call.span)
        m.emit("train", name, call.span)
    layers.set_training(m, model, False, call.span)
    with m.under(no_grad=True):
        _call_hooks(m, model, hooks["validate" if name == "fit" else name], call.span)
    return UNKNOWN


def _call_hooks(m: Machine, holder: Value, names: list[str], span: Span) -> list[Value]:
    return [
        m.call(
            m.attribute(choice, name, span), Call(span, [Tensor(grad=False)] if "step" in name else [], is_open=True)
        )
        for choice in choices(holder)
        for name in names
        if type(choice) is Instance and find_member(m, choice.of, name)
    ]


@role("transformers-trainer")
def _transformers(m: Machine, name: str, api: Api, call: Call) -> Value:
    trainer = m.thing(name, call, api.parameters)
    given = trainer.arguments.get("args", NONE)
    settings = given.arguments if type(given) is Thing else {}
    randomness.seed(m, randomness.GLOBAL_GENERATORS, name, settings.get("seed", UNKNOWN), call.span)
    if type(given) is Thing and truth(settings.get("full_determinism", FALSE)):
        _go_strict(m, name, call.span, TRUE)
    if not truth(settings.get("use_cpu", FALSE)):
        m.emit("gpu", name, call.span)
    if "model_init" in call.keywords:
        trainer.arguments["model"] = m.call(call.keywords["model_init"], Call(call.span, []))
    return trainer


@methods("transformers-trainer")
def _transformers_method(m: Machine, trainer: Thing, name: str, call: Call) -> Value | None:
    if name not in ("train", "evaluate", "predict"):
        return None
    model = trainer.arguments.get("model", UNKNOWN)
    layers.set_training(m, model, name == "train", call.span)
    batch = Call(call.span, [], is_open=True)
    batch.from_batch = True
    with m.under(no_grad=name != "train"):
        m.call(model, batch)
    if name == "train":
        m.emit("train", name, call.span)
    return UNKNOWN
