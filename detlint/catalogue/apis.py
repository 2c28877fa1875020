"""What a resolved name of another library means: its row in randomness.toml or libraries.toml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from detlint.catalogue.files import table


class Api(NamedTuple):
    role: str
    parameters: tuple[str, ...]
    row: dict[str, Any]


def expand(pattern: str) -> Iterator[str]:
    head, brace, rest = pattern.partition("{")
    if not brace:
        yield pattern
        return
    choices, _, tail = rest.partition("}")
    for choice in choices.split(","):
        yield from expand(head + choice + tail)


@cache
def rows() -> list[tuple[str, Api]]:
    found = []
    for row in (*table("randomness")["api"], *table("libraries")["api"]):
        api = Api(row["role"], tuple(row.get("parameters", ())), row)
        found += [(name, api) for pattern in row["calls"] for name in expand(pattern)]
    return found


@cache
def _index() -> tuple[dict[str, Api], list[tuple[str, str, Api]]]:
    exact = {name: api for name, api in reversed(rows()) if "*" not in name}
    return exact, [(name.partition("*")[0], name, api) for name, api in rows() if "*" in name]


@cache
def api_of(name: str) -> Api | None:
    exact, patterns = _index()
    if name in exact:
        return exact[name]
    for prefix, pattern, api in patterns:
        if name.startswith(prefix) and re.fullmatch(re.escape(pattern).replace(r"\*", r"\w*"), name):
            return api
    return None


@cache
def _aliases() -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(pattern), name) for pattern, name in table("libraries")["aliases"].items()]


@cache
def canonical(name: str) -> str:
    for pattern, replacement in _aliases():
        name = pattern.sub(replacement, name)
    return name


@cache
def name_pattern(key: str) -> re.Pattern[str]:
    return re.compile(table("libraries")["names"][key])
