"""Macro definitions, and which of them is in force at each point of a translation unit."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from detlint.kernels import vocabulary
from detlint.kernels.lexer import tokenize

_HEAD = re.compile(r"(\w+)(?:\(([^)]*)\))?")


@dataclass(frozen=True)
class Macro:
    name: str
    # None for an object-like macro.
    parameters: tuple[str, ...] | None
    variadic: bool
    text: str

    @cached_property
    def body(self) -> tuple[str, ...]:
        return tuple(token.text for token in tokenize(self.text))

    @cached_property
    def hazard(self) -> tuple[bool, bool]:
        """Orders rival definitions, so that the one that may cause a finding is the one that is read."""
        return "atomic" in self.text.lower(), any(vocabulary.is_a("float_type", word) for word in self.body)


@lru_cache(maxsize=1 << 15)
def parse_macro(definition: str) -> Macro | None:
    """From what follows `#define`."""
    head = _HEAD.match(definition)
    if head is None:
        return None
    text = definition[head.end() :].strip()
    if head[2] is None:
        return Macro(head[1], None, False, text)
    names = [name.strip() for name in head[2].split(",") if name.strip()]
    parameters = tuple(name.removesuffix("...").strip() or "__VA_ARGS__" for name in names)
    return Macro(head[1], parameters, bool(names) and names[-1].endswith("..."), text)


class Place(NamedTuple):
    """A point in a translation unit."""

    # How many definitions came before.
    time: int
    # The enclosing branches whose condition is unknown, outermost first.
    branches: tuple[int, ...]

    def implies(self, other: Place) -> bool:
        """Whether a build that compiles this place also compiles the other."""
        return self.branches[: len(other.branches)] == other.branches


class _Change(NamedTuple):
    place: Place
    # None for `#undef`.
    macro: Macro | None
    # What to read at places that a build can reach without this change.
    worst: Macro | None


class MacroTable:
    """Keeps every change, so that code can be expanded later, and only if it turns out to matter."""

    def __init__(self) -> None:
        self.time = 0
        self._changes: dict[str, list[_Change]] = {}

    def change(self, name: str, macro: Macro | None, branches: tuple[int, ...]) -> None:
        self.time += 1
        place = Place(self.time, branches)
        changes = self._changes.setdefault(name, [])
        worst = macro
        if changes and not changes[-1].place.implies(place):
            rivals = [rival for rival in (changes[-1].worst, macro) if rival is not None]
            worst = max(rivals, key=lambda rival: rival.hazard, default=None)
        changes.append(_Change(place, macro, worst))

    def _latest(self, name: str, place: Place) -> _Change | None:
        changes = self._changes.get(name)
        if not changes:
            return None
        count = bisect_right(changes, place.time, key=lambda change: change.place.time)
        return changes[count - 1] if count else None

    def lookup(self, name: str, place: Place) -> Macro | None:
        change = self._latest(name, place)
        if change is None:
            return None
        return change.macro if place.implies(change.place) else change.worst

    def is_defined(self, name: str, place: Place) -> bool | None:
        """None if that depends on the build."""
        change = self._latest(name, place)
        if change is not None and place.implies(change.place):
            return change.macro is not None
        if name in vocabulary.toolchains()[0]:
            return True
        return False if vocabulary.is_a("foreign_macro", name) else None

    def leading_to(self, words: Iterable[str]) -> set[str]:
        """The words, and the macros that may expand to one of them."""
        users: dict[str, list[str]] = {}
        for name, changes in self._changes.items():
            for word in {word for change in changes if change.macro for word in change.macro.body}:
                users.setdefault(word, []).append(name)
        found = set(words)
        pending = list(found)
        while pending:
            for name in users.get(pending.pop(), ()):
                if name not in found:
                    found.add(name)
                    pending.append(name)
                    # Pasting can build this macro's name, so every macro that pastes may lead here too.
                    if "##" not in found:
                        found.add("##")
                        pending.append("##")
        return found
