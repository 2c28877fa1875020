"""`rules/atomics.toml`, in the shape that the scanner uses."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

from detlint.catalogue.files import table

ASSEMBLY_KEYWORDS = frozenset({"asm", "__asm", "__asm__"})


@dataclass(frozen=True)
class AtomicFunction:
    operation: str
    amount: int


@cache
def functions() -> dict[str, AtomicFunction]:
    return {
        name + suffix: AtomicFunction(row["operation"], row.get("amount", 1))
        for name, row in table("atomics")["functions"].items()
        for suffix in (("", "_block", "_system") if row.get("scoped") else ("",))
    }


@cache
def classes() -> frozenset[str]:
    return frozenset(table("atomics")["objects"]["classes"])


@cache
def methods() -> frozenset[str]:
    return frozenset(table("atomics")["objects"]["methods"])


@cache
def triggers() -> frozenset[str]:
    """Code with none of these words holds no atomic. Among them are the halves that `##` can paste into one."""
    halves = (half for name in functions() for cut in range(len(name)) for half in (name[:cut], name[cut:]))
    return frozenset(half for half in halves if "atomic" in half.lower()) | classes() | methods() | ASSEMBLY_KEYWORDS


@cache
def pattern(name: str) -> re.Pattern[str]:
    return re.compile(table("atomics")["patterns"][name])


def is_a(pattern_name: str, word: str) -> bool:
    return pattern(pattern_name).fullmatch(word) is not None


@cache
def toolchains() -> list[dict[str, int]]:
    columns = table("atomics")["toolchains"]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def prelude() -> str:
    return str(table("atomics")["prelude"])
