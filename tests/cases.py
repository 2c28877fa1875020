"""Loads the cases in `fixtures/`, whose README gives the format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import tomli

FIXTURES = Path(__file__).resolve().parent.parent / "fixtures"
MARKER = re.compile(r"\s*(?:#|//) <- (DET\d{3}(?:, *DET\d{3})*)\s*$")


class Mark(NamedTuple):
    code: str
    path: str
    line: int


@dataclass(frozen=True)
class Case:
    name: str
    why: str
    files: Mapping[str, str]
    flag: Sequence[str] = ()
    soft: Sequence[str] = ()
    quiet: Sequence[str] = ()
    torch: str | None = None
    run: str | None = None
    repeats: bool | None = None
    fixable: bool = False

    def lay_out(self, root: Path) -> set[Mark]:
        """Write the files without their markers, and return the markers."""
        marks: set[Mark] = set()
        for name, text in self.files.items():
            lines = []
            for number, line in enumerate(text.split("\n"), 1):
                marker = MARKER.search(line)
                lines.append(line[: marker.start()] if marker else line)
                if marker:
                    marks.update(Mark(code, name, number) for code in re.findall(r"DET\d+", marker[1]))
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes("\n".join(lines).encode())
        return marks

    def disagreements(self, marks: set[Mark], findings: Iterable[Mapping[str, Any]]) -> list[str]:
        """How the findings of a JSON report differ from the labels."""
        enough: set[Mark] = set()
        problems = []
        marked = {mark.code for mark in marks}
        for finding in findings:
            place = Mark(finding["code"], finding["path"], finding["line"])
            is_loud = finding["severity"] != "note"
            if is_loud or place.code in self.soft:
                enough.add(place)
            judged = place.code in {*marked, *self.quiet} or ("*" in self.quiet and place.code not in self.flag)
            if is_loud and judged and place not in marks:
                problems.append(f"false {place.code} at {place.path}:{place.line}: {finding['message']}")
        problems += [f"missed {mark.code} at {mark.path}:{mark.line}" for mark in marks - enough]
        problems += [f"missed {code}" for code in set(self.flag) - {place.code for place in enough}]
        return sorted(problems)


def load_cases() -> list[Case]:
    tables = [tomli.loads(path.read_text(encoding="utf-8")) for path in sorted(FIXTURES.glob("*.toml"))]
    return [Case(**row) for table in tables for row in table["case"]]
