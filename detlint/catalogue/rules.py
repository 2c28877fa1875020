"""The list of rules, and their pages."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

from detlint.catalogue.files import FOLDER, table
from detlint.findings import Severity


@dataclass(frozen=True)
class Rule:
    code: str
    name: str
    severity: Severity
    summary: str
    # Reported once per entry point, in the entry script.
    program_level: bool = False
    # Dropped by `device = "cpu"`.
    cuda_only: bool = False

    def page(self) -> str:
        return (FOLDER / f"{self.code}.md").read_text(encoding="utf-8")


@cache
def rules() -> dict[str, Rule]:
    return {code: Rule(code, **row) for code, row in table("rules").items()}
