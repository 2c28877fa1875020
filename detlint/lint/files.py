"""A project's files, as the steps after the analysis need them."""

from __future__ import annotations

from detlint.errors import SourceError
from detlint.sources.project import Project
from detlint.sources.source import Source


class FileReader:
    """Decodes each file once. The analysis has already reported those that cannot be read."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._sources: dict[str, Source | None] = {}

    def source(self, path: str) -> Source | None:
        if path not in self._sources:
            try:
                self._sources[path] = self._project.read(path)
            except SourceError:
                self._sources[path] = None
        return self._sources[path]

    def mentions(self, path: str, *words: bytes) -> bool:
        """A cheap test that spares most files the decoding."""
        try:
            data = self._project.read_bytes(path)
        except SourceError:
            return False
        return any(word in data for word in words)
