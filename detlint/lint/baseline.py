"""A file of accepted findings, so that only new ones are reported."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from detlint.errors import DetlintError, SourceError
from detlint.findings import Finding
from detlint.lint.files import FileReader
from detlint.lint.job import Job
from detlint.sources.files import read_text, read_text_if_any
from detlint.sources.roots import enclosing_folders, marked_root, relative_path
from detlint.sources.snippets import canonical, snippet

VERSION = 1


@dataclass(frozen=True, order=True)
class Entry:
    """Two entries are equal if their sources differ only in format."""

    path: str
    code: str
    canonical_source: str
    source: str = field(compare=False)

    @classmethod
    def of(cls, path: str, code: str, source: str) -> Entry:
        return cls(path, code, canonical(source), source)


class Ledger:
    """One project's view of a baseline."""

    def __init__(self, job: Job, files: FileReader) -> None:
        self._job = job
        self._files = files
        self._anchor = _anchor(job.project.root)

    def entry(self, finding: Finding) -> Entry:
        path = relative_path(self._job.absolute(finding.path), self._anchor)
        return Entry.of(path, finding.code, snippet(finding, self._files.source(finding.path)))

    def split(self, findings: Iterable[Finding], accepted: Counter[Entry]) -> tuple[list[Finding], list[Entry]]:
        """The findings that are new, and the entries whose finding is gone."""
        left, new = accepted.copy(), []
        for finding in findings:
            entry = self.entry(finding)
            if left[entry] > 0:
                left[entry] -= 1
            else:
                new.append(finding)
        return new, [entry for entry in sorted(left.elements()) if self.was_looked_for(entry)]

    def was_looked_for(self, entry: Entry) -> bool:
        """A run on other files, or for other rules, says nothing about an entry."""
        job = self._job
        absolute = Path(os.path.normpath(self._anchor / entry.path)).as_posix()
        deleted = absolute.startswith(job.folders) and not os.path.lexists(absolute)
        checked = relative_path(absolute, job.project.root) in job.targets
        return deleted or (checked and job.settings.reports(entry.code, absolute))


def read_baseline(file: Path) -> Counter[Entry]:
    name = relative_path(file, os.curdir)
    try:
        data = json.loads(read_text(file))
    except SourceError as error:
        raise DetlintError(f"{name}: cannot read the baseline: {error.cause}") from error
    except (ValueError, RecursionError) as error:
        raise DetlintError(f"{name}: the baseline is not valid JSON: {error}") from error
    match data:
        case {"version": int(version)} if version != VERSION:
            raise DetlintError(f"{name}: the baseline has format {version}, and this detlint reads format {VERSION}")
        case {"version": int(), "accepted": list(rows)}:
            return Counter(_entry(row, number, name) for number, row in enumerate(rows, 1))
    raise DetlintError(f"{name}: not a detlint baseline; make one with --write-baseline")


def baseline_text(file: Path, found: Sequence[tuple[Ledger, Sequence[Finding]]]) -> tuple[str, int]:
    """The new contents of `file`, and its number of entries. It keeps those that this run did not look for."""
    entries: Counter[Entry] = Counter()
    for ledger, findings in found:
        entries |= Counter(map(ledger.entry, findings))
    if read_text_if_any(file).strip():
        try:
            earlier = read_baseline(file).elements()
        except DetlintError as error:
            raise DetlintError(f"{error} (to replace the file, delete it first)") from error
        entries |= Counter(entry for entry in earlier if not any(ledger.was_looked_for(entry) for ledger, _ in found))
    # One finding to a line, sorted and without line numbers: a diff shows just what was accepted or mended.
    rows = [json.dumps({"path": e.path, "code": e.code, "source": e.source}) for e in sorted(entries.elements())]
    body = ",".join(f"\n    {row}" for row in rows)
    return f'{{\n  "version": {VERSION},\n  "accepted": [{body}\n  ]\n}}\n', len(rows)


def _entry(row: Any, number: int, name: str) -> Entry:
    match row:
        case {"path": str(path), "code": str(code), "source": str(source)} if path and "\0" not in path:
            return Entry.of(path, code, source)
    raise DetlintError(f'{name}: entry {number} of the baseline needs a "path", a "code" and a "source", as strings')


def _anchor(root: Path) -> Path:
    """The folder that paths are relative to. It depends neither on where the checkout is nor on PATHS."""
    if marked_root(root) is None and root.is_relative_to(Path.cwd()):
        return Path.cwd()
    return enclosing_folders(root)[-1]
