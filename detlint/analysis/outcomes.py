"""The outcomes of earlier runs, each kept for as long as the files that it consulted are unchanged."""

from __future__ import annotations

from typing import Any

from detlint.analysis.cache import Cache, digest
from detlint.checks.extensions import Declaration
from detlint.checks.merge import Outcome
from detlint.checks.observation import Observation
from detlint.program.codebase import Codebase, Consulted
from detlint.program.values import Site


class Outcomes:
    def __init__(self, cache: Cache, codebase: Codebase, keys: dict[str, str], setting: str) -> None:
        self._cache, self._codebase, self._keys = cache, codebase, keys
        # Every run depends on which files there are and how they import each other.
        links = [
            (path, [(each.level, each.module, each.name, each.deferred) for each in facts.outline.imports])
            for path, facts in codebase.facts.items()
            if keys
        ]
        self.key = digest(setting, repr(links), repr(sorted(codebase.aliases)))
        self._stored: dict[str, list[Any]] = cache.read(self.key) or {}
        self._has_changed = False

    def get(self, task: object) -> Outcome | None:
        if repr(task) not in self._stored:
            return None
        files, names, state, outcome = self._stored[repr(task)]
        return _decoded(outcome) if state == self._state(files, names) else None

    def put(self, task: object, outcome: Outcome, consulted: Consulted) -> None:
        if self._keys:
            files, names = sorted(consulted.files), sorted(consulted.names)
            plain = [*outcome[:4], sorted(outcome.reached), sorted(outcome.files), *outcome[6:]]
            self._stored[repr(task)] = [files, names, self._state(files, names), plain]
            self._has_changed = True

    def save(self) -> None:
        if self._has_changed:
            self._cache.write(self.key, self._stored)

    def _state(self, files: list[str], names: list[str]) -> str:
        callers = [self._codebase.calling_files.get(name) for name in names]
        return digest("".join(self._keys.get(path, "") for path in files), repr(callers))


def _decoded(row: list[Any]) -> Outcome:
    for fields in row[2]:
        fields[1], fields[5] = Site(*fields[1]), tuple(map(tuple, fields[5]))
    for fields in row[3]:
        fields[1], fields[8] = Site(*fields[1]), [(Site(*site), text) for site, text in fields[8]]
    observations, declarations = list(map(Observation._make, row[2])), list(map(Declaration._make, row[3]))
    return Outcome(row[0], row[1], observations, declarations, set(map(tuple, row[4])), set(row[5]), *row[6:])
