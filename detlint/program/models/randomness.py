"""Seeds, draws, private generators and sources that no seed reaches."""

from __future__ import annotations

from detlint.catalogue.apis import Api, api_of
from detlint.facts.nodes import Span
from detlint.program.events import Event
from detlint.program.machine import Call, Machine
from detlint.program.models import order, tensors
from detlint.program.models.registry import function, methods, role
from detlint.program.values import (
    NONE,
    ORDER,
    UNKNOWN,
    Const,
    External,
    Mark,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    deep_marks,
    is_none,
    join,
    kind_of,
    only,
    truth,
    with_marks,
    without,
)

GLOBAL_GENERATORS = ("torch", "numpy", "random")
_PICKING = ("shuffle", "sample", "choice", "choices", "permutation", "permuted")
_RESEEDING = ("seed", "setstate", "set_state", "manual_seed")


def seed(m: Machine, generators: list[str] | tuple[str, ...], api: str, value: Value, span: Span) -> None:
    value = with_marks(Unknown(), deep_marks([value], 1)) if type(value) is Seq else value
    for generator in generators:
        m.emit("seed", generator, span, value, api=api)


def seed_everything(m: Machine, name: str, call: Call) -> Value:
    seed(m, GLOBAL_GENERATORS, name, UNKNOWN if is_none(call.first) else call.first, call.span)
    return UNKNOWN


def is_configured(m: Machine, name: str) -> bool:
    return any(name == known or name.endswith("." + known) for known in m.codebase.seed_functions)


def draw(m: Machine, generator: str, api: str, span: Span, purpose: str = "sample", subject: Value = UNKNOWN) -> Event:
    if m.mode.order and purpose != "dropout":
        order.use(m, m.mode.order, "matched with random draws", span)
    generator = "numba" if m.mode.compiled else generator
    return m.emit("draw", generator, span, subject, api=api, purpose=purpose)


def draws_globally(api: Api, arguments: dict[str, Value], is_open: bool) -> bool:
    if is_open and "unless" in api.row:
        return bool(api.row["generator"] == "torch")
    if any(not is_none(arguments.get(name)) for name in api.row.get("unless", ())):
        return False
    return all(truth(arguments[name]) if name in arguments else on for name, on in api.row.get("needs", {}).items())


@role("seed")
def _seed(m: Machine, name: str, api: Api, call: Call) -> Value:
    value = call.get(0, api.parameters[0] if api.parameters else "seed") or (call.first if call.values else NONE)
    if is_none(value) and not api.row.get("none_is_entropy"):
        value = UNKNOWN
    seed(m, api.row["generators"], name, value, call.span)
    for setting, state in api.row.get("sets", {}).items():
        m.emit("setting", setting, call.span, Const(state), api=name)
    for keyword, setting in api.row.get("switches", {}).items():
        if keyword in call.keywords and truth(call.keywords[keyword]) is not False:
            m.emit("setting", setting, call.span, call.keywords[keyword], api=name)
    if name == "torch.manual_seed":
        return m.thing("torch.Generator", call)
    return Unknown((Mark("entropy", m.emit("entropy", name, call.span)),), "int") if name == "torch.seed" else UNKNOWN


@function("torch.initial_seed")
def _initial_seed(m: Machine, call: Call) -> Value:
    if m.mode.in_worker:
        return Unknown((Mark("worker"),), "int")
    return Unknown(
        (Mark("drawn", m.emit("initial-seed", "torch", call.span, api="initial_seed", purpose="sample")),), "int"
    )


@role("draw")
def _draw(m: Machine, name: str, api: Api, call: Call) -> Value:
    if api.row.get("uses_order"):
        _pick_from(m, call)
    gives = api.row.get("gives")
    marks: tuple[Mark, ...] = ()
    has_no_choice = (
        name.endswith(".choice") and type(call.first) is Seq and call.first.exact and len(call.first.items) == 1
    )
    is_dropped = api.row.get("only_if_used") and call.node is m.dropped
    if draws_globally(api, call.named(api.parameters), call.is_open) and not has_no_choice and not is_dropped:
        purpose = "weights" if gives == "filled" and _is_weight(m, name, call.first) else "sample"
        event = draw(m, api.row["generator"], name, call.span, purpose, call.first if gives == "filled" else UNKNOWN)
        marks = (Mark("drawn", event),)
    if gives == "filled":
        for value in call.values:
            tensors.fill(m, value, call.span)
        return call.first
    if gives == "subsets":
        return m.sequence([call.first])
    if gives:
        is_index = gives == "indices"
        tensor = tensors.created(m, name.rpartition(".")[2], call, is_index, marks if is_index else ())
        for mark in marks:
            if mark.event is not None:
                mark.event.details["device"] = tensor.device or getattr(call.first, "device", None)
        return tensor
    return _drawn_value(m, name, call, marks)


def _is_weight(m: Machine, name: str, target: Value) -> bool:
    is_parameter = type(target) is Tensor and (target.grad is True or "parameter" in target.traits)
    return not name.startswith("torch.Tensor.") or is_parameter or _in_constructor(m)


def _in_constructor(m: Machine) -> bool:
    function = m.frame.function
    return function is not None and ("init" in function.code.name or "reset_param" in function.code.name)


def _pick_from(m: Machine, call: Call) -> None:
    for value in call.positional[:2]:
        for choice in choices(value):
            is_set = type(choice) is Seq and choice.kind == "set"
            unordered = m.elements(choice, call.span).order if is_set else only(choice.marks, *ORDER)
            order.use(m, unordered, "shuffled or sampled", call.span)


def _drawn_value(m: Machine, name: str, call: Call, marks: tuple[Mark, ...]) -> Value:
    last = name.rpartition(".")[2]
    if last in _PICKING and type(call.first) is Seq and call.first.items:
        call.first.exact &= last != "shuffle"
        picked = join(call.first.items)
        picked = Unknown(marks, kind_of(picked)) if type(picked) is Const else picked
        return picked if last == "choice" and len(call.values) == 1 else m.sequence([picked], marks=marks)
    is_integer = last in ("randint", "randrange", "integers", "getrandbits") and "size" not in call.keywords
    return Unknown(marks, "int" if is_integer else "array" if name.startswith("numpy") else None)


@role("sampler")
def _sampler(m: Machine, name: str, api: Api, call: Call) -> Value:
    return m.thing(name, call, api.parameters)


@methods("sampler")
def _sampler_method(m: Machine, sampler: Thing, name: str, call: Call) -> Value | None:
    api = api_of(sampler.name)
    if api is None or name not in api.row["methods"]:
        return None
    if draws_globally(api, sampler.arguments, sampler.is_open):
        draw(m, api.row["generator"], sampler.name, call.span)
    return None if name == "__call__" else Tensor() if api.row["generator"] == "torch" else UNKNOWN


def method_of_unknown(m: Machine, owner: Value, name: str, call: Call) -> Value | None:
    """Methods that draw, known by their receiver or by their arguments."""
    if name == "generate" and truth(call.keywords.get("do_sample", NONE)):
        draw(m, "torch", name, call.span)
        return Tensor(integer=True, grad=False)
    is_frame = name == "sample" and (kind_of(owner) == "frame" or "frac" in call.keywords)
    api = api_of("pandas.DataFrame.sample")
    if api is None or not (is_frame or name == "rvs"):
        return None
    order.use(m, only(owner.marks, *ORDER), "shuffled or sampled", call.span)
    if draws_globally(api, call.keywords, call.is_open):
        draw(m, "numpy", name, call.span)
    return Unknown(kind="frame" if is_frame else "array")


@role("generator")
def _generator(m: Machine, name: str, api: Api, call: Call) -> Value:
    generator = m.thing(name, call, api.parameters)
    value = call.get(0, api.parameters[0]) or NONE
    generator.events.append(m.emit("generator", name, call.span, value, generator=generator))
    if not is_none(value):
        seed(m, ["private"], name, value, call.span)
    return generator


@function("torch.Generator")
def _torch_generator(m: Machine, call: Call) -> Value:
    generator = m.thing("torch.Generator", call)
    generator.state["role"] = "generator"
    return generator


@methods("generator")
def _generator_method(m: Machine, generator: Thing, name: str, call: Call) -> Value | None:
    if name in _RESEEDING:
        value = call.first if call.values else NONE
        seed(m, ["private"], f"{generator.name}.{name}", value, call.span)
        generator.state["reseeded in worker" if m.mode.in_worker else "reseeded"] = True
        return generator
    if name in ("spawn", "generate_state"):
        return m.sequence([Unknown()])
    if name.startswith(("get", "initial", "__")) and name != "getrandbits":
        return UNKNOWN
    if name in _PICKING:
        _pick_from(m, call)
    order.use(m, m.order_around(generator), "matched with random draws", call.span)
    if m.mode.in_worker and not generator.state.get("reseeded in worker"):
        m.emit("worker-draw", name, call.span, generator)
    generator.state["drawn"] = True
    return _drawn_value(m, f"{generator.name}.{name}", call, ())


@role("unseedable")
def _unseedable(m: Machine, name: str, api: Api, call: Call) -> Value:
    m.emit("unseedable", name, call.span)
    return m.thing(name, call)


@role("entropy")
def _entropy(m: Machine, name: str, api: Api, call: Call) -> Value:
    return Unknown((Mark("entropy", m.emit("entropy", name, call.span)),))


@role("secret")
def _secret(m: Machine, name: str, api: Api, call: Call) -> Value:
    event = m.emit("secret", name, call.span)
    mark = event.details["mark"] = Mark("secret", event)
    if name == "secrets.choice" and not _is_alphabet(call.first):
        mark.used = m.emit("handled", "chooses data", call.span)
    return Unknown((mark, *without(call.marks, *ORDER)), "str" if name.endswith(("_hex", "_urlsafe")) else None)


def _is_alphabet(value: Value) -> bool:
    """Characters or words for a name, rather than data."""
    if type(value) is Seq:
        return value.exact and all(kind_of(item) == "str" for item in value.items)
    return kind_of(value) == "str" or type(value) is External
