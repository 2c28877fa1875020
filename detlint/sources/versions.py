"""Which releases a specifier such as `>=2.1,<2.5` admits."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

_NUMBER = r"\d{1,9}(?:\.\d{1,9})*"


def newest_admitted(specifier: str, candidates: Iterable[tuple[int, int]]) -> tuple[int, int] | None:
    """The newest (major, minor) of which some patch release satisfies `specifier`."""
    named = [_numbers(version) for version in re.findall(_NUMBER, specifier)]
    patches = {0, 999, *(version[2] + step for version in named if len(version) > 2 for step in (0, 1))}
    for major, minor in sorted(candidates, reverse=True):
        if any(_admits(specifier, (major, minor, patch)) for patch in patches):
            return major, minor
    return None


@cache
def admits_at_least(specifier: str, version: str) -> bool:
    """Whether `specifier` admits `version` or anything newer. An empty or malformed one admits everything."""
    floor = _numbers(version)
    # The admitted set changes only at the versions that are named, so trying those and their successors is enough.
    named = [floor, *(_numbers(text) for text in re.findall(_NUMBER, specifier))]
    trials = [trial for numbers in named for trial in (numbers, (*numbers, 1))] + [(10**9,)]
    return any(trial >= floor and _admits(specifier, trial) for trial in trials)


def _numbers(version: str) -> tuple[int, ...]:
    numbers = tuple(int(part) for part in version.split("."))
    return numbers + (0,) * (3 - len(numbers))


def _admits(specifier: str, version: tuple[int, ...]) -> bool:
    # Importing `packaging` costs as much as linting a small script, and the two commonest forms do not need it.
    # Builds such as `+cu121` and `.dev20240101` count as their release.
    specifier = re.sub(r"(?<=\d)(?:\+[\w.]+|\.?(?:dev|post|rc|a|b)\d+)+", "", specifier)
    if not specifier:
        return True
    if simple := re.fullmatch(rf"(==|>=)({_NUMBER})", specifier):
        return version == _numbers(simple[2]) if simple[1] == "==" else version >= _numbers(simple[2])
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    try:
        return SpecifierSet(specifier).contains(".".join(map(str, version)))
    except (InvalidSpecifier, ValueError):
        return True
