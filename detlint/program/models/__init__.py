"""What calls outside the project do. A catalogue row names a role, and a function here plays it."""

from __future__ import annotations

from detlint.catalogue.apis import api_of
from detlint.program.machine import Call, Machine
from detlint.program.models import (
    containers,
    iterables,
    kernels,
    layers,
    libraries,
    loaders,
    options,
    order,
    positional,
    processes,
    python,
    randomness,
    reflection,
    settings,
    strings,
    tensor_calls,
    trainers,
)
from detlint.program.models.registry import FUNCTIONS, METHODS, ROLES
from detlint.program.models.unknown import opaque
from detlint.program.values import (
    UNKNOWN,
    Class,
    Const,
    Function,
    Instance,
    Map,
    Seq,
    Super,
    Tensor,
    Thing,
    Value,
    kind_of,
)

# Imported for the roles and functions that they register.
_REGISTERING = (iterables, reflection, kernels, libraries, loaders, positional, python, settings, trainers)


def call_external(m: Machine, name: str, call: Call) -> Value:
    if m.codebase.seed_functions and randomness.is_configured(m, name):
        return randomness.seed_everything(m, name, call)
    if function := FUNCTIONS.get(name):
        return function(m, call)
    if api := api_of(name):
        return ROLES[api.role](m, name, api, call)
    if name.startswith("torch.nn.") and name.endswith(".__init__") and type(call.first) is Instance:
        return layers.initialise_base(m, call.first, call.with_arguments(call.positional[1:]))
    if layers.is_layer_name(name):
        return layers.build(m, name, call)
    return tensor_calls.call_function(m, name, call) or opaque(m, name, call, UNKNOWN)


def call_method(m: Machine, owner: Value, name: str, call: Call) -> Value:
    if type(owner) is Seq:
        return containers.sequence_method(m, owner, name, call)
    if type(owner) is Map:
        return containers.map_method(m, owner, name, call)
    if type(owner) is Super:
        if type(owner.receiver) is not Instance:
            return opaque(m, name, call, UNKNOWN)
        if name == "__init__":
            return layers.initialise_base(m, owner.receiver, call)
        owner = owner.receiver
    if type(owner) is Class and name in ("from_pretrained", "load_from_checkpoint") and not m.is_library:
        return layers.pretrained_instance(m, owner, name, call)
    if type(owner) is Function and "command" in owner.traits:
        return options.group_method(m, owner, name, call) or UNKNOWN
    if isinstance(owner, Instance | Thing):
        thing = owner.base if isinstance(owner, Instance) else owner
        api = api_of(thing.name) if thing else None
        method = METHODS.get(thing.state.get("role") or (api.role if api else "")) if thing else None
        if isinstance(owner, Instance) and name == "start" and api and api.role == "process":
            return processes.start(m, owner, call)
        result = method(m, thing, name, call) if method and thing else None
        result = result or layers.method(m, owner, name, call)
        if result is not None:
            return result
    elif kind_of(owner) in ("str", "path") or (type(owner) is Const and owner.value is not None):
        return strings.method(m, owner, name, call)
    if type(owner) is not Tensor and (result := _of_any_object(m, owner, name, call)):
        return result
    return tensor_calls.call_method(m, owner, name, call) or opaque(m, name, call, owner)


def _of_any_object(m: Machine, owner: Value, name: str, call: Call) -> Value | None:
    """Methods whose name and arguments say enough."""
    libraries.note_seeding(m, name, call)
    return (
        order.method(m, owner, name, call)
        or randomness.method_of_unknown(m, owner, name, call)
        or layers.method_of_unknown(m, owner, name, call)
        or strings.method_of_unknown(m, owner, name, call)
    )
