"""The project's own seeding function, where a file can call it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from detlint.catalogue.apis import api_of
from detlint.fixes.document import dotted, parameters
from detlint.fixes.files import Files
from detlint.fixes.names import Names
from detlint.fixes.places import Place
from detlint.fixes.seed_values import seed_argument

_NAME = re.compile(r"(?i)(?!.*worker).*(?:seed|determinis|reproduc).*")


class SeedFunction(NamedTuple):
    # How the place spells it.
    name: str
    place: Place
    generators: frozenset[str]
    takes_seed: bool
    # The seed that it uses when it is given none.
    default: str | None
    # The import that has to name it, if none does yet.
    missing_from: cst.ImportFrom | None = None


def seed_functions(files: Files, place: Place) -> Iterator[SeedFunction]:
    """Those of the file itself, and of the modules that it has imported by then."""
    names, document = place.names, place.document
    for function in _defined(names, place):
        if later := place.knowing([function.name]):
            yield function._replace(place=later)
    for statement in document.every(cst.ImportFrom):
        if document.parent(document.parent(statement)) is not document.module:
            continue
        if document.end(statement) > document.start(place.latest.statement):
            continue
        module = "." * len(statement.relative) + dotted(statement.module)
        for function in _defined(files.mentioning(files.module(document.path, module), b"seed"), place):
            function = function._replace(place=place.below(statement))
            if isinstance(statement.names, cst.ImportStar):
                if not names.is_bound(function.name) and not function.name.startswith("_"):
                    yield function
            elif alias := next((each for each in statement.names if each.evaluated_name == function.name), None):
                yield function._replace(name=alias.evaluated_alias or function.name)
            elif not names.is_bound(function.name) and not names.uses(function.name):
                yield function._replace(missing_from=statement)
    for name in names.visible(place.scope):
        if (target := names.imported(name, place.scope)) and (later := place.knowing([name])):
            for function in _defined(files.mentioning(files.module(document.path, target), b"seed"), later):
                yield function._replace(name=f"{name}.{function.name}")


def seeded_by(names: Names, call: cst.Call) -> list[str]:
    api = api_of(names.resolve(call.func))
    return list(api.row["generators"]) if api and api.role == "seed" else []


def _defined(names: Names | None, place: Place) -> Iterator[SeedFunction]:
    if names is None:
        return
    document = names.document
    for function in document.module.body:
        if not isinstance(function, cst.FunctionDef) or not _NAME.fullmatch(function.name.value):
            continue
        own = parameters(function)
        first = own[0] if own and "seed" in own[0].name.value.lower() else None
        first = first or (own[0] if len(own) == 1 and len(own[0].name.value) == 1 else None)
        is_simple = not function.decorators and not function.asynchronous and not function.params.kwonly_params
        if not is_simple or function is place.scope or any(each.default is None for each in own if each is not first):
            continue
        calls = [call for call in document.every(cst.Call, function) if seeded_by(names, call)]
        if not calls or not all(seed_argument(document, call) for call in calls):
            continue
        generators = frozenset(name for call in calls for name in seeded_by(names, call))
        default = document.code(first.default) if first and first.default else None
        default = None if default is None or re.fullmatch(r"None|-\d+", default) else default
        yield SeedFunction(function.name.value, place, generators, first is not None, default)
