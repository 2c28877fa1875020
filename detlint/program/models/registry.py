"""Where the models register."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from detlint.catalogue.apis import Api
from detlint.program.machine import Call, Machine
from detlint.program.values import Thing, Value

Role = Callable[[Machine, str, Api, Call], Value]
Function = Callable[[Machine, Call], Value]
# None leaves the call to the general handling.
Method = Callable[[Machine, Thing, str, Call], Value | None]
Model = TypeVar("Model")

ROLES: dict[str, Role] = {}
FUNCTIONS: dict[str, Function] = {}
METHODS: dict[str, Method] = {}


def _registering(table: dict[str, Model], keys: tuple[str, ...]) -> Callable[[Model], Model]:
    def register(model: Model) -> Model:
        table.update(dict.fromkeys(keys, model))
        return model

    return register


def role(*names: str) -> Callable[[Role], Role]:
    return _registering(ROLES, names)


def function(*names: str) -> Callable[[Function], Function]:
    """For the language's own functions. A name without a dot is a builtin."""
    return _registering(FUNCTIONS, tuple(name if "." in name else "builtins." + name for name in names))


def methods(*roles: str) -> Callable[[Method], Method]:
    """For the methods of what a call with that role returned."""
    return _registering(METHODS, roles)
