"""Addresses for code hosts, which count paths from the top of the repository and know nothing of cells."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from detlint.findings import Finding, Step
from detlint.report.model import Report
from detlint.sources.roots import relative_path, repository_of


class Place(NamedTuple):
    path: str
    line: int
    end_line: int
    # From and one past the end. None where only the line is known.
    columns: tuple[int, int] | None


class Host:
    def __init__(self, report: Report) -> None:
        self._report = report
        self._top = repository_of(Path.cwd()) or Path.cwd()

    def place(self, item: Finding | Step) -> Place:
        path = relative_path(os.path.realpath(item.path), self._top)
        if item.cell is not None:
            source = self._report.source(item.path)
            line = source.file_line(item.cell, item.line) if source else 1
            return Place(path, line, line, None)
        if isinstance(item, Step):
            return Place(path, item.line, item.line, None)
        return Place(path, item.line, item.end_line, (item.column, item.end_column))


def with_cell(text: str, item: Finding | Step) -> str:
    return text if item.cell is None else f"cell {item.cell}, line {item.line}: {text}"
