"""Every case in `fixtures/` gets the findings that it is labelled with."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

import pytest
from cases import MARKER, Case, Mark, load_cases
from linting import lint_folder

from detlint.catalogue.rules import rules

CASES = load_cases()


def expected_codes(case: Case) -> set[str]:
    markers = [MARKER.search(line) for text in case.files.values() for line in text.split("\n")]
    return {*case.flag, *(code.strip() for marker in markers if marker for code in marker[1].split(","))}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_findings_match_the_labels(case: Case, tmp_path: Path) -> None:
    marks = case.lay_out(tmp_path)
    assert case.disagreements(marks, lint_folder(tmp_path, case.torch)) == [], case.why


def test_names_are_unique() -> None:
    assert [name for name, count in Counter(case.name for case in CASES).items() if count > 1] == []


def test_every_case_is_well_formed() -> None:
    for case in CASES:
        expected = expected_codes(case)
        assert expected or case.quiet, f"{case.name} claims nothing"
        assert {*expected, *case.quiet} - {"*"} <= set(rules()), case.name
        assert set(case.soft) <= expected, case.name
        assert (case.run is None) == (case.repeats is None), case.name
        assert not case.fixable or case.repeats is False, case.name


def test_every_hazard_has_a_case() -> None:
    hazards = {code for code in rules() if code >= "DET100"}
    assert hazards - {code for case in CASES for code in expected_codes(case)} == set()


@pytest.mark.parametrize(
    ("labels", "findings", "problems"),
    [
        ({}, [("DET301", 1, "warning")], []),
        ({}, [("DET301", 1, "note")], ["missed DET301"]),
        ({"soft": ["DET301"]}, [("DET301", 1, "note")], []),
        ({}, [("DET301", 2, "error")], ["false DET301", "missed DET301"]),
        ({}, [("DET301", 1, "warning"), ("DET101", 1, "warning")], []),
        ({"quiet": ["*"]}, [("DET301", 1, "warning"), ("DET101", 1, "warning")], ["false DET101"]),
        ({"quiet": ["*"]}, [("DET301", 1, "warning"), ("DET101", 1, "note")], []),
        ({"quiet": ["*"], "flag": ["DET101"]}, [("DET301", 1, "warning"), ("DET101", 5, "warning")], []),
        ({"flag": ["DET101"]}, [("DET301", 1, "warning")], ["missed DET101"]),
    ],
)
def test_judging(labels: dict[str, list[str]], findings: list[tuple[str, int, str]], problems: list[str]) -> None:
    report = [
        {"code": code, "path": "a.py", "line": line, "severity": severity, "message": ""}
        for code, line, severity in findings
    ]
    found = Case("case", "why", {}, **labels).disagreements({Mark("DET301", "a.py", 1)}, report)
    assert [" ".join(problem.split()[:2]) for problem in found] == problems
