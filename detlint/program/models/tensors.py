"""Tensors: their type, gradient and device as far as the code shows, and the operators applied to them."""

from __future__ import annotations

from functools import cache

from detlint.catalogue.apis import Api, api_of
from detlint.catalogue.files import table
from detlint.catalogue.signatures import spellings
from detlint.facts.nodes import Span
from detlint.program.machine import Call, Machine
from detlint.program.models import operators
from detlint.program.models.registry import ROLES, function, role
from detlint.program.values import (
    FALSE,
    INTEGER,
    NONE,
    TRUE,
    UNKNOWN,
    Const,
    External,
    Mark,
    Marks,
    Member,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    contents,
    deep_marks,
    kind_of,
    marks_of,
    merge_marks,
    only,
    pattern_of,
    truth,
)

_CARRIED = ("caller", "drawn", "entropy", "secret", "checkpoint", "worker")


@cache
def _names(group: str) -> frozenset[str]:
    return frozenset(table("libraries")["tensors"][group])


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


@role("backward")
def _backward(m: Machine, name: str, api: Api, call: Call) -> Value:
    m.emit("train", name, call.span)
    return Tensor()


@role("synchronise")
def _synchronise(m: Machine, name: str, api: object, call: Call) -> Value:
    m.notes["synchronised"] = m.emit("synchronise", name, call.span).index
    return NONE


@role("parameter")
def _parameter(m: Machine, name: str, api: Api, call: Call) -> Value:
    data = call.first
    source = data if type(data) is Tensor else Tensor()
    trains = truth(call.get(1, "requires_grad") or TRUE) is not False
    # A library's frozen parameter is a place for weights that its caller loads.
    for mark in only(data.marks, "blank") if trains or not m.is_library else ():
        m.emit("blank-parameter", name, call.span, mark=mark)
    return Tensor(only(data.marks, "blank"), source.integer, trains, source.rank, traits=("parameter",))


def created(m: Machine, name: str, call: Call, integer: bool | None, marks: Marks = ()) -> Tensor:
    """A new tensor, which has no gradient unless it asks for one."""
    keywords = call.keywords
    if "dtype" in keywords:
        integer = _is_integer_type(keywords["dtype"])
    device = device_of(m, keywords["device"], call.span) if "device" in keywords else None
    device = "cpu" if truth(keywords.get("pin_memory", FALSE)) else device
    grad = truth(keywords.get("requires_grad", FALSE))
    shape = call.positional[1:] if name.startswith("new_") else call.positional
    shape = shape[-1:] if name == "randint" else shape[:1] if name.endswith("full") else shape
    rank = None
    if name in ("arange", "randperm", "linspace"):
        rank = 1
    elif name.endswith("_like"):
        rank = call.first.rank if type(call.first) is Tensor else None
    elif (
        name.removeprefix("new_") in ("zeros", "ones", "full", "empty", "rand", "randn", "randint") and not call.is_open
    ):
        if len(shape) == 1 and type(shape[0]) is Seq:
            rank = len(shape[0].items) if shape[0].exact else None
        elif len(shape) > 1 or (shape and kind_of(shape[0]) == "int"):
            rank = len(shape)
    traits = _traits_of(name, "constant", "distinct")
    if name == "randint" and shape and type(shape[0]) is Seq and any(_is_one(size) for size in shape[0].items):
        traits += ("single",)
    elif name in ("randint", "multinomial"):
        traits += ("repeats",)
    return Tensor(marks, integer, grad, rank, device, traits)


def _traits_of(name: str, *groups: str) -> tuple[str, ...]:
    return tuple(group for group in groups if name in _names(group))


def _whole(source: Tensor) -> tuple[str, ...]:
    return ("whole",) if source.integer else ()


def _is_one(value: Value) -> bool:
    return type(value) is Const and value.value == 1


def _is_integer_type(value: Value) -> bool | None:
    name = value.name.rpartition(".")[2] if type(value) is External else None
    if type(value) is Member and type(value.owner) is Tensor:
        return value.owner.integer
    return True if name in _names("integer") else False if name in _names("floating") else None


def _factory(m: Machine, name: str, call: Call) -> Tensor:
    source = call.first
    integer: bool | None = name in _names("integer")
    if name.endswith("_like") or name.startswith("new"):
        integer = source.integer if type(source) is Tensor else None
    elif name in ("tensor", "as_tensor", "from_numpy", "arange", "full"):
        values = call.positional[-1:] if name == "full" else call.positional
        kinds = {kind_of(item) for value in values for item in contents(value) or [value]}
        integer = True if kinds <= {"int", "bool"} else False if "float" in kinds else None
        integer = True if name == "arange" and integer is None else integer
    marks = only(deep_marks(call.values, 1), *_CARRIED)
    if name in _names("blank") and _is_shape(name, call):
        marks += (Mark("blank", m.emit("blank", name, call.span)),)
    tensor = created(m, name, call, integer, marks)
    if name in ("tensor", "as_tensor") and type(source) is Seq and source.items:
        tensor.rank = 1 if all(kind_of(item) in ("int", "float") for item in source.items) else None
    return tensor


def _is_shape(name: str, call: Call) -> bool:
    """Whether the arguments are the sizes of a tensor that has elements."""
    sizes = call.positional[1:] if name.startswith("new_") else call.positional
    if any(type(size) is Const and size.value == 0 for value in sizes for size in contents(value) or [value]):
        return False
    if "empty" in name:
        return pattern_of(call.keywords.get("device", UNKNOWN)) != "meta"
    return len(sizes) > 1 or (len(sizes) == 1 and kind_of(sizes[0]) == "int")


def _may_have_gradient(value: Value, depth: int = 0) -> bool:
    if type(value) is Tensor:
        return value.grad is not False
    if contents(value):
        return depth > 2 or any(_may_have_gradient(part, depth + 1) for part in contents(value)[:16])
    return type(value) not in (Const, External) and kind_of(value) is None and type(value) is not Thing


def combine(operator: str, left: Value, right: Value) -> Tensor:
    sides = (left, right)
    tensors = [side for side in sides if type(side) is Tensor]
    types = [
        side.integer if type(side) is Tensor else {"int": True, "bool": True, "float": False}.get(kind_of(side) or "")
        for side in sides
    ]
    integer = False if operator == "Divide" or False in types else True if all(types) else None
    if operator in ("FloorDivide", "Modulo") or operator.startswith("Bit"):
        integer = integer if False in types else True
    ranks = [tensor.rank for tensor in tensors]
    is_scalar = len(tensors) == 1 and any(kind_of(side) in ("int", "float") for side in sides)
    rank = ranks[0] if is_scalar or (len(ranks) == 2 and ranks[0] == ranks[1]) else None
    traits = (
        tuple(t for t in tensors[0].traits if t not in ("parameter", "whole"))
        if is_scalar and operator in ("Add", "Subtract", "Multiply")
        else ()
    )
    grad = None if any(map(_may_have_gradient, sides)) and not integer else False
    device = next((tensor.device for tensor in tensors if tensor.device), None)
    return Tensor(only(marks_of(sides), *_CARRIED), integer, grad, rank, device, traits)


def index(tensor: Tensor, key: Value) -> Tensor:
    parts = key.items if type(key) is Seq else [key]
    adds_axis = any(type(part) is Const and part.value is None for part in parts)
    traits = (*(t for t in tensor.traits if t != "parameter"), *(("single",) if adds_axis else ()))
    return Tensor(tensor.marks, tensor.integer, tensor.grad, None, tensor.device, tuple(dict.fromkeys(traits)))


def fill(m: Machine, target: Value, span: Span) -> None:
    for mark in only(target.marks, "blank"):
        mark.used = mark.used or m.emit("handled", "filled", span)


def overwrite(m: Machine, target: Tensor, value: Value, span: Span) -> None:
    fill(m, target, span)
    target.traits = tuple(trait for trait in target.traits if trait == "parameter")
    if target.grad is False and _may_have_gradient(value) and not m.mode.no_grad:
        target.grad = None


def attribute(tensor: Tensor, name: str) -> Value:
    if name == "data":
        return Tensor(tensor.marks, tensor.integer, False, tensor.rank, tensor.device, tensor.traits)
    if name in ("T", "mT", "real"):
        return tensor
    if name == "indices":
        return Tensor(integer=True, grad=False, traits=("distinct",))
    return INTEGER if name == "ndim" else Member(tensor, name)


def set_attribute(m: Machine, tensor: Tensor, name: str, value: Value, span: Span) -> None:
    if name == "data":
        fill(m, tensor, span)
    elif name == "requires_grad" and truth(value) is not False:
        tensor.grad = True


def call_function(m: Machine, name: str, call: Call) -> Value | None:
    """A function of torch's, or an operator of another library."""
    if name in spellings():
        operators.apply(m, name, call)
    elif not name.startswith("torch."):
        return None
    module, _, last = name.rpartition(".")
    if (
        module not in ("torch", "torch.nn.functional", "torch.nn.init", "torch.cuda", "torch.linalg")
        and name not in spellings()
    ):
        return None
    if last in _names("factories"):
        if module == "torch.cuda":
            m.emit("gpu", name, call.span)
        return _factory(m, last, call)
    if (
        module == "torch.cuda"
        or last[:1].isupper()
        or last.startswith(("is_", "get_", "set_", "are_", "finfo", "iinfo"))
    ):
        return None
    return _result(m, last, call)


def call_method(m: Machine, owner: Value, name: str, call: Call) -> Value | None:
    """A tensor's method, if the receiver is a tensor or only a tensor has such a method."""
    full = "torch.Tensor." + name
    api = api_of(full)
    if type(owner) is not Tensor:
        if kind_of(owner) in ("array", "frame") or type(owner) not in (Unknown, Member):
            return None
        if name in _names("ambiguous"):
            if "dim" not in call.keywords and not _takes_index_tensor(name, call):
                return None
        elif not (
            api or full in spellings() or name in _names("telling") or name in _names("factories") or name.endswith("_")
        ):
            return _untyped(owner, name, call)
    call = call.with_arguments([owner, *call.positional])
    if api:
        return ROLES[api.role](m, full, api, call)
    if full in spellings():
        operators.apply(m, full, call)
    if name == "backward":
        m.emit("train", name, call.span)
    if name in _names("factories"):
        return _factory(m, name, call)
    return _result(m, name, call)


def _takes_index_tensor(name: str, call: Call) -> bool:
    return (
        name in ("gather", "scatter")
        and len(call.values) >= 2
        and type(call.first) is Const
        and type(call.first.value) is int
    )


def _untyped(owner: Value, name: str, call: Call) -> Value | None:
    if name in _names("integer_results") and (name != "size" or call.values):
        return INTEGER
    if name == "numpy":
        return Unknown(owner.marks, "array")
    return None


def _as_tensor(value: Value) -> Tensor:
    return Tensor(value.marks, True if kind_of(value) == "bool" else None, None if _may_have_gradient(value) else False)


def _result(m: Machine, name: str, call: Call) -> Value:
    given = call.first
    source = given if type(given) is Tensor else _as_tensor(given)
    if name not in _names("same_rank") and name not in _names("integer_results"):
        _read(m, call)
    if name in _names("integer_results"):
        return INTEGER if name != "size" or len(call.values) > 1 else UNKNOWN
    if name in _names("reads"):
        marks = only(source.marks, *_CARRIED)
        number = Unknown(
            marks, {True: "int", False: "float", None: "float" if name != "item" else None}[source.integer]
        )
        return number if name == "item" else m.sequence([number]) if name == "tolist" else Unknown(marks, "array")
    if (name.endswith("_") and name != "requires_grad_") or "out" in call.keywords:
        target = call.keywords.get("out", given)
        if type(target) is Tensor:
            overwrite(m, target, m.sequence(call.values[1:] or [NONE]), call.span)
        if name == "copy_" and type(target) is Tensor and target.device == "cpu" and len(call.positional) > 1:
            if getattr(call.positional[1], "device", None) != "cpu":
                _copy_early(m, target, call)
        return target if type(target) is Tensor else source
    if name in ("to", "cuda", "cpu", "type", "type_as", "detach", "requires_grad_"):
        return _moved(m, name, source, call)
    marks = only(call.marks, *_CARRIED)
    is_rearranged = name in _names("rearranging") or name in _names("same_rank")
    inputs = call.values[:1] if is_rearranged or name in _names("floating") else call.values
    grad = None if any(map(_may_have_gradient, inputs)) and not m.mode.no_grad else False
    if name in ("topk", "sort") or (
        name in ("max", "min")
        and ("dim" in call.keywords or kind_of(call.positional[-1] if call.positional else NONE) == "int")
    ):
        indices = Tensor(integer=True, grad=False, traits=("distinct" if name in ("topk", "sort") else "single",))
        return m.sequence([Tensor(marks, source.integer, grad, device=source.device), indices], True, kind="tuple")
    if name in _names("integer"):
        traits = source.traits if name in ("long", "int") else _traits_of(name, "distinct", "single")
        return Tensor(marks, True, False, source.rank if name in ("long", "int") else None, source.device, traits)
    if "dtype" in call.keywords or name in _names("floating"):
        integer = _is_integer_type(call.keywords["dtype"]) if "dtype" in call.keywords else False
        is_cast = name in ("float", "double", "half", "bfloat16")
        rank = source.rank if is_cast or name.endswith(("softmax", "sigmoid")) else None
        traits = (*source.traits, *_whole(source)) if is_cast else ()
        return Tensor(marks, integer, False if integer else grad, rank, source.device, traits)
    if is_rearranged:
        return _rearranged(name, source, grad, call)
    parts = [part for value in call.positional for part in contents(value) or [value] if type(part) is not Const]
    if name == "where":
        parts = parts[1:]
        if len(call.values) == 1:
            return Tensor(marks, True, False, traits=("distinct",))
    integer = True if parts and all(type(part) is Tensor and part.integer for part in parts) else None
    return Tensor(
        marks,
        True if name == "bincount" and len(call.positional) < 2 and "weights" not in call.keywords else integer,
        grad,
        device=source.device,
    )


def _rearranged(name: str, source: Tensor, grad: bool | None, call: Call) -> Tensor:
    sizes = [size for value in call.positional[1:] for size in contents(value) or [value]]
    rank = source.rank if name in _names("same_rank") else None
    traits = [trait for trait in source.traits if trait != "parameter"]
    if name in ("view", "reshape") and not call.is_open and (len(sizes) > 1 or all(type(s) is Const for s in sizes)):
        rank = len(sizes)
    if name in ("flatten", "ravel") and len(call.values) == 1:
        rank = 1
    if name == "unsqueeze" or (name in ("view", "reshape") and any(map(_is_one, sizes))):
        traits.append("single")
    if name in ("expand", "expand_as", "repeat", "tile", "repeat_interleave"):
        traits = [trait for trait in traits if trait != "single"] + ["spread"]
    if rank == 1 and source.rank != 1:
        # Indices that differ within each row may repeat across rows.
        traits = [trait for trait in traits if trait in ("constant", "whole", "repeats")]
    if name in ("sum", "cumsum", "gather", "pad"):
        traits = []
    marks = source.marks if name in _names("same_rank") else only(source.marks, *_CARRIED, "blank")
    return Tensor(marks, source.integer, grad, rank, source.device, tuple(dict.fromkeys(traits)))


def _moved(m: Machine, name: str, source: Tensor, call: Call) -> Tensor:
    result = Tensor(source.marks, source.integer, source.grad, source.rank, source.device, source.traits)
    if name == "detach":
        result.grad = False
    elif name == "requires_grad_":
        result.grad = source.grad = truth(call.get(1, "requires_grad") or TRUE)
    elif name in ("cuda", "cpu"):
        result.device = name
        if name == "cuda":
            m.emit("gpu", name, call.span)
    elif name == "type_as":
        other = call.get(1, "other")
        result.integer = other.integer if type(other) is Tensor else None
    else:
        for keyword, value in [*((None, value) for value in call.positional[1:]), *call.keywords.items()]:
            is_type = keyword == "dtype" or type(value) is External or (type(value) is Member and value.name == "dtype")
            if is_type:
                result.integer, result.traits = _is_integer_type(value), (*source.traits, *_whole(source))
            elif keyword in (None, "device") and type(getattr(value, "value", None)) is not bool:
                result.device = device_of(m, value, call.span)
        if result.device == "cpu" != source.device:
            _copy_early(m, result, call)
    return result


def _copy_early(m: Machine, copy: Tensor, call: Call) -> None:
    if truth(call.keywords.get("non_blocking", FALSE)):
        event = m.emit("early-copy", "copy", call.span)
        event.details["mark"] = Mark("early", event)
        copy.marks = merge_marks(copy.marks, (event.details["mark"],))


def _read(m: Machine, call: Call) -> None:
    for mark in only(deep_marks(call.positional, 1), "early", "checkpoint"):
        is_pending = mark.event is not None and m.notes.get("synchronised", 0) < mark.event.index
        if mark.kind == "checkpoint" or is_pending:
            mark.used = mark.used or m.emit("handled", "read", call.span)
