"""A baseline hides what it records, and nothing else."""

from __future__ import annotations

import shutil
from pathlib import Path

import pytest
from workspace import BENCHMARK, POOL, UNSEEDED, Workspace

WITH = "--baseline", "base.json"


def recorded(root: Path, files: dict[str, str]) -> Workspace:
    space = Workspace(root, {"pyproject.toml": "", **files})
    assert space.run("--write-baseline", "base.json").status == 0
    return space


def test_the_file_has_a_version_and_one_sorted_line_for_each_finding(tmp_path: Path) -> None:
    recorded(tmp_path, {"src/b.py": POOL, "a.py": UNSEEDED})
    assert (tmp_path / "base.json").read_text().splitlines() == [
        "{",
        '  "version": 1,',
        '  "accepted": [',
        '    {"path": "a.py", "code": "DET101", "source": ""},',
        '    {"path": "src/b.py", "code": "DET301", "source": "nn.MaxPool3d(3, stride=2)"}',
        "  ]",
        "}",
    ]


def test_it_survives_moved_lines_and_reformatting(tmp_path: Path) -> None:
    space = recorded(tmp_path, {"a.py": POOL, "b.py": UNSEEDED})
    space.write({"a.py": "from torch import nn\r\n\r\npool = nn.MaxPool3d(\r\n\t3,  # wide\r\n\tstride = 2,\r\n)\r\n"})
    space.write({"b.py": "\n\n" + UNSEEDED.replace("3", "4")})
    status, out, err = space.run(*WITH)
    assert (status, out) == (0, "")
    assert "2 in the baseline" in err and "gone" not in err


def test_new_and_repeated_findings_are_reported(tmp_path: Path) -> None:
    space = recorded(tmp_path, {"a.py": POOL})
    space.write({"a.py": POOL.replace("(3", "(5") + POOL + POOL, "b.py": POOL})
    assert space.places(*WITH) == ["a.py:2 DET301", "a.py:6 DET301", "b.py:2 DET301"]


def test_entries_that_are_gone_are_named_if_they_were_looked_for(tmp_path: Path) -> None:
    space = recorded(tmp_path, {"a.py": POOL, "b.py": BENCHMARK, "c.py": ""})
    space.write({"a.py": ""})
    (tmp_path / "b.py").unlink()
    status, _, err = space.run(*WITH)
    assert status == 0 and "gone: a.py: DET301" in err and "gone: b.py: DET201" in err
    assert "gone" not in space.run(*WITH, "c.py").err + space.run(*WITH, "a.py", "--select", "DET1").err
    space.run("--write-baseline", "base.json")
    assert "DET" not in (tmp_path / "base.json").read_text()


def test_writing_for_some_files_keeps_the_entries_of_the_others(tmp_path: Path) -> None:
    space = recorded(tmp_path, {"a.py": POOL, "b.py": POOL})
    space.write({"a.py": BENCHMARK})
    space.run("--write-baseline", "base.json", "a.py")
    assert space.places(*WITH) == []
    assert (tmp_path / "base.json").read_text().count("DET") == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_holds_in_another_checkout_on_windows_and_from_a_subfolder(encoding: str, tmp_path: Path) -> None:
    recorded(tmp_path / "one", {"src/a.py": POOL, "detlint.toml": "baseline = 'base.json'"})
    space = Workspace(shutil.move(tmp_path / "one", tmp_path / "two"))
    space.write({"base.json": (space.root / "base.json").read_text().replace("\n", "\r\n").encode(encoding)})
    assert space.places(folder="src") == space.places("src/a.py") == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        ("<<<<<<<", "not valid JSON"),
        ('{"version": 2}', "format 2"),
        ('{"version": 1, "findings": []}', "not a detlint baseline"),
        ('{"version": 1, "accepted": [{"path": 1}]}', "entry 1"),
    ],
)
def test_a_bad_baseline_is_an_error(content: str | None, cause: str, tmp_path: Path) -> None:
    space = Workspace(tmp_path, {"a.py": POOL, **({"base.json": content} if content else {})})
    status, _, err = space.run(*WITH)
    assert status == 2 and "base.json: " in err and cause in err


@pytest.mark.parametrize("name", ["a.py", "notes.txt"])
def test_another_file_is_never_overwritten(name: str, tmp_path: Path) -> None:
    assert Workspace(tmp_path, {name: POOL}).run("--write-baseline", name).status == 2
    assert (tmp_path / name).read_text() == POOL
