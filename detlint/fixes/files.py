"""The files of one project, parsed when a fix asks for them."""

from __future__ import annotations

from functools import cached_property

from detlint.errors import SourceError
from detlint.fixes.document import Document
from detlint.fixes.names import Names
from detlint.program.layout import Layout
from detlint.sources.project import Project


class Files:
    def __init__(self, project: Project, editable: frozenset[str], seed: int) -> None:
        self.project = project
        self.editable = editable
        # For programs that have no seed of their own.
        self.seed = seed
        self._parsed: dict[tuple[str, bytes], Names] = {}

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.project.python_files, self.project.root.name)

    def names(self, path: str) -> Names:
        """Raises SourceError, with the path in its cause."""
        try:
            key = path, self.project.read_bytes(path)
            if key not in self._parsed:
                self._parsed[key] = Names(Document(self.project.read(path)))
        except SourceError as error:
            raise SourceError(f"{path}: {error.cause}") from error
        return self._parsed[key]

    def document(self, path: str) -> Document:
        return self.names(path).document

    def module(self, importer: str, name: str) -> str | None:
        """The project's file that a dotted name means in another; leading dots make it relative."""
        places = self.layout.chain(importer, len(name) - len(name.lstrip(".")), name.lstrip("."))
        return places[-1] if places and places[-1].endswith(".py") else None

    def mentioning(self, path: str | None, word: bytes) -> Names | None:
        """For files that only add information: None unless it holds the word, in any case, and can be parsed."""
        try:
            return self.names(path) if path and word in self.project.read_bytes(path).lower() else None
        except SourceError:
            return None
