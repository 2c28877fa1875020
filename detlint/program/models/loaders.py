"""DataLoader: what iterating one draws, and what runs in its workers."""

from __future__ import annotations

from detlint.catalogue.apis import Api, api_of
from detlint.facts.nodes import Span
from detlint.program.classes import find_member
from detlint.program.events import MAYBE
from detlint.program.machine import Call, Machine
from detlint.program.models import order, randomness
from detlint.program.models.registry import function, role
from detlint.program.values import (
    FALSE,
    INTEGER,
    NONE,
    ORDER,
    TRUE,
    UNKNOWN,
    Const,
    Instance,
    Map,
    Mark,
    Option,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    contents,
    is_none,
    only,
    truth,
)

_WORKER = Unknown((Mark("worker"),), "int")
# An option, so that the code for workers is still followed as another choice.
_NO_WORKER = Const(None, _WORKER.marks, Option("num_workers", None, is_switch=False))


@role("loader")
def _loader(m: Machine, name: str, api: Api, call: Call) -> Value:
    loader = m.thing(name, call, api.parameters)
    loader.state["created"] = m.emit("loader", name, call.span, loader)
    loader.state["frame"] = m.frame
    order.use(m, only(call.first.marks, *ORDER), "used as a dataset", call.span)
    if truth(loader.arguments.get("in_order", TRUE)) is False and _has_workers(loader):
        m.emit("out-of-order", name, call.span, loader)
    if m.is_library:
        _start_worker(m, loader, call.span)
    return loader


def is_loader(thing: Thing) -> bool:
    api = api_of(thing.name)
    return api is not None and api.role == "loader"


def _has_workers(loader: Thing) -> bool:
    return truth(loader.arguments.get("num_workers", UNKNOWN if loader.is_open else FALSE)) is not False


def _start_worker(m: Machine, loader: Thing, span: Span) -> None:
    initialise = loader.arguments.get("worker_init_fn", NONE)
    if _has_workers(loader) and not is_none(initialise):
        follows, m.follows_everything = m.follows_everything, True
        with m.under(loader=loader, in_worker=True, region=0):
            m.call(initialise, Call(span, [_WORKER]))
        m.follows_everything = follows


def iterate(m: Machine, loader: Thing, span: Span) -> Value:
    arguments = loader.arguments
    loader.state["iterated"] = True
    if truth(arguments.get("shuffle", FALSE)) and is_none(arguments.get("generator")):
        randomness.draw(m, "torch", "DataLoader(shuffle=True)", span)
    for name in ("sampler", "batch_sampler"):
        if not is_none(arguments.get(name)):
            m.elements(arguments[name], span)
    _start_worker(m, loader, span)
    with m.under(loader=loader, in_worker=_has_workers(loader), no_grad=True):
        read_dataset(m, arguments.get("dataset", UNKNOWN), span)
        if not is_none(arguments.get("collate_fn")):
            m.call(arguments["collate_fn"], Call(span, [m.sequence([UNKNOWN])]))
    return Tensor(grad=False)


def read_dataset(m: Machine, dataset: Value, span: Span, depth: int = 0) -> None:
    for choice in choices(dataset):
        if type(choice) is Instance:
            if find_member(m, choice.of, "__getitem__"):
                m.call_method(choice, "__getitem__", span, INTEGER)
            elif find_member(m, choice.of, "__iter__"):
                m.elements(choice, span)
            elif choice.base is not None:
                read_dataset(m, choice.base, span, depth + 1)
        elif type(choice) is Thing and depth < 6 and not is_loader(choice):
            _read_library_dataset(m, choice, span, depth)


def _read_library_dataset(m: Machine, dataset: Thing, span: Span, depth: int) -> None:
    """It reads the datasets that it wraps, and applies its transforms."""
    for name, value in {**dataset.arguments, **dataset.attributes}.items():
        if "transform" in name and not is_none(value):
            m.call(value, Call(span, [UNKNOWN]))
    for part in dataset.parts:
        for inner in contents(part) if isinstance(part, Seq | Map) else [part]:
            if type(inner) is Thing and inner.name.endswith(".Compose") and inner not in dataset.arguments.values():
                m.call(inner, Call(span, [UNKNOWN]))
            elif type(inner) is Instance or (type(inner) is Thing and not inner.name.endswith(".Compose")):
                read_dataset(m, inner, span, depth + 1)


@function("torch.utils.data.get_worker_info")
def _worker_info(m: Machine, call: Call) -> Value:
    loader = m.mode.loader
    if type(loader) is not Thing or not m.mode.in_worker:
        return _NO_WORKER if _is_read_without_workers(m) else Unknown(_WORKER.marks)
    info = Thing("worker_info", {}, [], m.clock)
    info.marks = _WORKER.marks
    info.attributes = {"id": _WORKER, "seed": _WORKER, "dataset": loader.arguments.get("dataset", UNKNOWN)}
    return info


def _is_read_without_workers(m: Machine) -> bool:
    """A program reads a dataset itself. A callback or an unknown loader may still be in a worker."""
    if m.is_library or m.mode.in_unknown_iterable:
        return False
    return any(code.name in ("__getitem__", "__iter__") for code, depth in m.active.items() if depth)


def iterate_forgotten(m: Machine) -> None:
    """A program that trains reads its loaders, even where the analysis lost sight of them."""
    trained = next((event for event in m.run.of("train") if event.by_default), None)
    for event in list(m.run.of("loader")) if trained else ():
        loader = event.value
        if type(loader) is Thing and not loader.state.get("iterated") and event.by_default:
            m.frame, m.stack, m.mode = loader.state["frame"], event.stack, event.mode._replace(level=MAYBE, branch=None)
            m.frame.statement = event.statement
            iterate(m, loader, list(event.site[1:]))
