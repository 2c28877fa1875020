"""`nn.Module` and torch's layers: building them, calling them, their mode and their weights."""

from __future__ import annotations

from detlint.catalogue.apis import Api
from detlint.catalogue.signatures import signatures_of, spellings
from detlint.facts.nodes import Span
from detlint.program.classes import is_module_class
from detlint.program.machine import Call, Machine
from detlint.program.models import devices, operators, randomness, tensor_calls, tensors
from detlint.program.models.registry import role
from detlint.program.values import (
    NONE,
    TRUE,
    UNKNOWN,
    Class,
    Const,
    External,
    Function,
    Instance,
    Map,
    Mark,
    Partial,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    contents,
    deep_marks,
    is_none,
    join,
    kind_of,
    only,
    reachable,
    text_of,
    truth,
)

_RETURNING_SELF = {"to", "cuda", "cpu", "float", "half", "double", "bfloat16", "requires_grad_", "type", "share_memory"}
_ADDING = {"append", "extend", "insert", "add_module", "register_module", "update"}
_CONTAINERS = ("torch.nn.Sequential", "torch.nn.ModuleList", "torch.nn.ModuleDict")
_MESSAGE_PASSING = "torch_geometric.nn.MessagePassing"
_WEIGHTLESS = ("Pool", "Pad", "Upsampl", "Flatten", "Identity", "ReLU", "Dropout", "Tanh", "Sigmoid", "GELU", "Loss")


def is_layer_name(name: str) -> bool:
    if name in spellings():
        return signatures_of(name)[0].is_layer
    return name.startswith("torch.nn.") and name[9:10].isupper() and "." not in name[9:]


def is_module(value: Value) -> bool:
    if type(value) is Thing:
        return value.name.startswith("torch.nn.") or "module" in value.state
    return type(value) is Instance and is_module_class(value.of)


def build(m: Machine, name: str, call: Call, parameters: tuple[str, ...] = ()) -> Thing:
    layer = m.thing(name, call, parameters)
    layer.state["module"] = True
    for mark in only(deep_marks(call.values, 1), "checkpoint"):
        mark.used = mark.used or m.emit("handled", "layer", call.span)
    if name in spellings() and not name.endswith("MessagePassing") and (event := operators.apply(m, name, call, layer)):
        layer.events.append(event)
    if "device" in call.keywords:
        devices.device_of(m, call.keywords["device"], call.span)
    return layer


@role("layer")
def _layer(m: Machine, name: str, api: Api, call: Call) -> Value:
    layer = build(m, name, call)
    layer.state["weights"] = randomness.draw(m, "torch", name, call.span, "weights", layer)
    layer.state["dropout"] = call.keywords.get("dropout", Const(api.row.get("dropout", 0)))
    return layer


@role("dropout")
def _dropout(m: Machine, name: str, api: Api, call: Call) -> Value:
    layer = build(m, name, call)
    layer.state["dropout"] = call.get(0, "p") or TRUE
    return layer


@role("dropout-function")
def _dropout_function(m: Machine, name: str, api: Api, call: Call) -> Value:
    rate, training = call.get(1, "p") or TRUE, call.get(2, "training")
    if training is None:
        m.emit("dropout-function", name, call.span, rate, receiver=m.frame.receiver)
    if truth(rate) is not False and truth(training or TRUE) is not False:
        purpose = "dropout" if training is None or kind_of(training) == "training" else "sample"
        if truth(training or TRUE) or purpose == "dropout":
            event = randomness.draw(m, "torch", name, call.span, purpose, m.frame.receiver or UNKNOWN)
            event.details.update(
                rate=rate, ignores_eval=training is None, training=getattr(event.value, "training", None)
            )
    return call.first if type(call.first) is Tensor else Tensor()


@role("network")
def _network(m: Machine, name: str, api: Api, call: Call) -> Value:
    network = build(m, name, call, api.parameters)
    given = [network.arguments[key] for key in api.row.get("pretrained", ()) if key in network.arguments]
    given += call.positional[:1] if name.startswith("torchvision.") and "get_model" not in name else []
    is_loaded = any(truth(value) is not False for value in given) or call.is_open
    has_new_head = any(truth(call.keywords.get(key, NONE)) is not False for key in api.row.get("new_head", ()))
    if not is_loaded or has_new_head:
        network.state["weights"] = randomness.draw(m, "torch", name, call.span, "weights", network)
    if is_loaded:
        m.emit("load", "pretrained", call.span, NONE if has_new_head else network)
    network.state["dropout"] = Const(api.row.get("dropout", 0))
    if api.row.get("convolutions"):
        network.events.append(m.emit("convolutions", name, call.span, network, uses=[]))
    return network


@role("pretrained")
def _pretrained(m: Machine, name: str, api: Api, call: Call) -> Value:
    network = build(m, name, call)
    network.training = False
    if any(key in call.keywords for key in api.row["new_head"]):
        network.state["weights"] = randomness.draw(m, "torch", name, call.span, "weights", network)
    return network


def pretrained_instance(m: Machine, of: Class, name: str, call: Call) -> Value:
    instance = m.call(of, Call(call.span, [], is_open=True))
    _load(m, instance, call)
    if name == "from_pretrained":
        set_training(m, instance, False, call.span)
    return instance


@role("wrapper")
def _wrapper(m: Machine, name: str, api: Api, call: Call) -> Value:
    if api.row.get("gpu"):
        m.emit("gpu", name, call.span)
    value = call.first
    if name.startswith("copy.") and type(value) is Seq:
        return m.sequence(list(value.items), value.exact, value.marks, value.kind)
    if name.startswith("copy.") and type(value) is Map:
        return m.call_method(value, "copy", call.span)
    if type(value) is Tensor and truth(call.keywords.get("requires_grad", NONE)) is not False:
        return Tensor(value.marks, value.integer, True, value.rank, value.device)
    return value if call.positional or "tqdm" not in name else call.keywords.get("iterable", UNKNOWN)


@role("checkpoint")
def _checkpoint(m: Machine, name: str, api: Api, call: Call) -> Value:
    event = m.emit("checkpoint", name, call.span)
    event.details["mark"] = Mark("checkpoint", event)
    return Unknown((event.details["mark"],))


@role("load-weights")
def _load_weights(m: Machine, name: str, api: Api, call: Call) -> Value:
    return _load(m, call.first, call)


def _load(m: Machine, model: Value, call: Call) -> Value:
    m.emit("load", "load_state_dict", call.span, model, is_partial=truth(call.keywords.get("strict", TRUE)) is False)
    for part in reachable(model):
        tensors.fill(m, part, call.span)
    return UNKNOWN


def set_training(m: Machine, model: Value, training: bool, span: Span) -> None:
    m.emit("train-mode", "train" if training else "eval", span, model)
    for part in reachable(model):
        if isinstance(part, Instance | Thing):
            part.training = training


def initialise_base(m: Machine, instance: Instance, call: Call) -> Value:
    """`super().__init__(...)` into a class outside the project."""
    bases = [name for name in instance.of.externals if name not in ("?", "torch.nn.Module") and "." in name]
    bases = [name for name in bases if not name.startswith(("builtins.", "abc.", "typing."))]
    if bases and type(base := m.call(External(bases[0]), call)) is Thing:
        instance.base = base
    return NONE


def children(container: Thing) -> list[Value]:
    parts = [*container.parts, *container.attributes.values()]
    flat = [item for part in parts for item in contents(part) or [part]]
    return [
        item
        for item in flat
        if isinstance(item, Instance | Thing | Function | Partial | Unknown | Tensor) or contents(item)
    ]


def child(m: Machine, container: Thing, index: Value) -> Value:
    for part in container.parts:
        if type(part) is Map and type(index) is Const and index.value in part.entries:
            return part.entries[index.value]
    return container if type(index) is Thing else join(children(container))


def mark_used(m: Machine, call: Call) -> None:
    for mark in only(deep_marks(call.values, 1), "checkpoint"):
        mark.used = mark.used or m.emit("handled", "input", call.span)


def registered(m: Machine, owner: Value, name: str, value: Value, span: Span) -> None:
    if isinstance(value, Seq | Map) and type(owner) is Instance and is_module_class(owner.of):
        function = m.frame.function
        if function is not None and function.code.name == "__init__":
            m.emit("plain-container", name, span, value, owner=owner)


def method(m: Machine, owner: Instance | Thing, name: str, call: Call) -> Value | None:
    if type(owner) is Thing and name in ("__call__", "forward"):
        return _run(m, owner, call)
    if type(owner) is Instance and name in ("__call__", "forward", "_conv_forward") and owner.base is not None:
        return m.call(owner.base, call)
    if name in ("eval", "train") and (is_module(owner) or not call.values):
        mode = truth(call.first) if call.values else True
        set_training(m, owner, name == "train" and mode is not False, call.span)
        return owner
    if name == "load_state_dict":
        return _load(m, owner, call) if is_module(owner) else UNKNOWN
    if not is_module(owner):
        return None
    if name in _RETURNING_SELF:
        if name in ("to", "cuda"):
            tensor_calls.call_method(m, Tensor(), name, call)
        return owner
    if name in ("register_buffer", "register_parameter") or (name in _ADDING and type(owner) is Instance):
        key = text_of(call.first) or f"<{len(owner.attributes)}>"
        if not m.is_frozen(owner) and call.values:
            owner.attributes[key] = call.values[1 if name.startswith("register") and len(call.values) > 1 else -1]
            if type(owner) is Instance and owner.base is not None and name in _ADDING:
                owner.base.parts.append(owner.attributes[key])
        return NONE
    if name in _ADDING and type(owner) is Thing:
        if not m.is_frozen(owner):
            owner.parts += call.positional[-1:]
        return owner
    return _traversal(m, owner, name, call)


def _traversal(m: Machine, owner: Instance | Thing, name: str, call: Call) -> Value | None:
    kind = name.removeprefix("named_")
    if kind not in ("apply", "parameters", "modules", "children", "state_dict", "reset_parameters", "values", "items"):
        return Tensor() if name == "propagate" and _propagate(m, owner, call) else None
    if kind in ("values", "items", "children"):
        found = children(owner) if isinstance(owner, Thing) else [v for v in owner.attributes.values() if is_module(v)]
        item = join(found)
    else:
        blank = only(deep_marks(reachable(owner), 0), "blank") if m.run.of("blank-parameter") else ()
        # Which of the parts a loop or a callback picks is not followed, so any of them may be filled through it.
        item = Tensor(blank, grad=True, traits=("parameter",)) if kind == "parameters" else Unknown(blank)
    if kind == "apply":
        m.call(call.first, Call(call.span, [item]))
        return owner
    if kind in ("state_dict", "reset_parameters"):
        return item
    pair = m.sequence([Unknown(kind="str"), item], True, kind="tuple")
    return m.sequence([pair if name.startswith("named_") or kind == "items" else item])


def _propagate(m: Machine, owner: Instance | Thing, call: Call) -> bool:
    if type(owner) is Instance and _MESSAGE_PASSING in owner.of.externals:
        chosen = (
            owner.attributes.get("aggr"),
            owner.base and (owner.base.arguments.get("aggr") or next(iter(owner.base.parts), None)),
        )
        aggregation = call.first if kind_of(call.first) == "str" else next(filter(None, chosen), Const("sum"))
        operators.apply(m, _MESSAGE_PASSING, Call(call.span, [aggregation]))
        for hook in ("message", "update"):
            if any(hook in each.frame.names for each in owner.of.order):
                m.call(m.attribute(owner, hook, call.span), Call(call.span, [], is_open=True))
    return True


def _run(m: Machine, thing: Thing, call: Call) -> Value:
    """Calls a layer, a container of layers, or a pipeline of transforms."""
    if thing.state.get("running") or thing.name.endswith("functools.wraps"):
        return call.first
    mark_used(m, call)
    value = call.first
    for event in thing.events:
        if event.details.get("uses") is not None and len(event.details["uses"]) < 32:
            event.details["uses"].append(m.emit("layer-use", thing.name, call.span, value, call=call))
    if thing.name + ".forward" in spellings():
        operators.apply(m, thing.name + ".forward", call.with_arguments([thing, *call.positional]))
    if "module" in thing.state:
        m.emit("forward", thing.name, call.span, thing)
    rate = thing.state.get("dropout")
    if rate is not None and truth(rate) is not False and thing.training is not False:
        event = randomness.draw(m, "torch", thing.name, call.span, "dropout", thing)
        event.details.update(rate=rate, training=thing.training)
    thing.state["running"] = True
    steps = [step for step in children(thing) if any(_is_callable(choice) for choice in choices(step))]
    for step in steps:
        value = m.call(step, Call(call.span, [value]))
    thing.state["running"] = False
    if not is_module(thing):
        return value if steps and type(value) is Tensor else UNKNOWN
    source = value if type(value) is Tensor else Tensor()
    if thing.name in _CONTAINERS and len(steps) == len(children(thing)):
        return source
    is_weightless = any(word in thing.name for word in _WEIGHTLESS)
    keeps_rank = any(word in thing.name for word in ("ReLU", "Linear", "Dropout", "Norm"))
    rank = source.rank if keeps_rank else {"1d": 3, "2d": 4, "3d": 5}.get(thing.name[-2:])
    grad = False if m.mode.no_grad or (is_weightless and len(call.values) < 2 and source.grad is False) else None
    return Tensor(integer=False, grad=grad, rank=rank)


def _is_callable(value: Value) -> bool:
    if type(value) is Instance:
        return any("forward" in of.frame.names or "__call__" in of.frame.names for of in value.of.order) or bool(
            value.base
        )
    return isinstance(value, Function | Partial) or (
        type(value) is Thing and value.name not in ("slice", "torch.device")
    )


def method_of_unknown(m: Machine, owner: Value, name: str, call: Call) -> Value | None:
    if name == "load_state_dict":
        receiver = str(call.node[1][1]).lower() if call.node and call.node[1][0] == "attr" else ""
        return UNKNOWN if any(word in receiver for word in ("optim", "sched", "scaler")) else _load(m, owner, call)
    if name == "parameters" and not call.values:
        return m.sequence([Tensor(grad=True, traits=("parameter",))])
    if name == "eval" and not call.values:
        m.emit("train-mode", "eval", call.span, UNKNOWN)
        return owner
    if name in ("backward", "manual_backward"):
        m.emit("train", name, call.span)
        return NONE
    if name == "synchronize":
        m.notes["synchronised"] = m.emit("synchronise", name, call.span).index
        return NONE
    if name == "prepare" and call.positional and (type(owner) is not Thing or "Accelerator" in owner.name):
        return (
            call.first
            if len(call.positional) == 1
            else m.sequence(list(call.positional), not call.is_open, kind="tuple")
        )
    if name in ("to", "cuda") and not is_none(owner):
        moved = tensor_calls.call_method(m, Tensor(owner.marks), name, call)
        is_copy = type(moved) is Tensor and (moved.integer or only(moved.marks, "early"))
        return (
            moved
            if is_copy or "non_blocking" in call.keywords
            else owner
            if isinstance(owner, Thing | Instance)
            else Unknown(owner.marks)
        )
    return None
