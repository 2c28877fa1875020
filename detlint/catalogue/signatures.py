"""The operator table by the names that Python code calls."""

from __future__ import annotations

import ast
from functools import cache
from typing import Any, NamedTuple

from detlint.catalogue.operators import Operator, operators


class Signature(NamedTuple):
    operator: Operator
    is_layer: bool
    positional: tuple[str, ...]
    defaults: dict[str, Any]


@cache
def spellings() -> dict[str, list[tuple[Operator, bool, str]]]:
    index: dict[str, list[tuple[Operator, bool, str]]] = {}
    for operator in operators():
        if operator.code is None:
            continue
        for is_layer, texts in ((False, operator.functions), (True, operator.layers)):
            for text in texts:
                names, _, parameters = text.partition("(")
                for name in names.split("|"):
                    index.setdefault(name.strip(), []).append((operator, is_layer, parameters))
    return index


@cache
def signatures_of(name: str) -> tuple[Signature, ...]:
    return tuple(Signature(row, is_layer, *_parse(text)) for row, is_layer, text in spellings().get(name, ()))


@cache
def _parse(parameters: str) -> tuple[tuple[str, ...], dict[str, Any]]:
    definition = ast.parse(f"def _({parameters}: pass").body[0]
    assert isinstance(definition, ast.FunctionDef)
    arguments = definition.args
    positional = tuple(argument.arg for argument in (*arguments.posonlyargs, *arguments.args))
    defaults = [
        *zip(reversed(positional), reversed(arguments.defaults), strict=False),
        *zip((argument.arg for argument in arguments.kwonlyargs), arguments.kw_defaults, strict=True),
    ]
    return positional, {name: ast.literal_eval(node) for name, node in defaults if node is not None}
