"""Comments that silence findings, and DET002."""

from __future__ import annotations

from pathlib import Path

import pytest
from workspace import KERNEL, SETUP, Workspace, notebook

from detlint import lint_string

CALL = "pool = nn.MaxPool3d(3, stride=2)"


def codes(body: str) -> list[str]:
    return [finding.code for finding in lint_string(f"from torch import nn\n{body}\n")]


@pytest.mark.parametrize(
    "body",
    [
        f"{CALL}  # noqa",
        f"{CALL}  # noqa: E501,DET301 we accept it",
        f"{CALL}  # type: ignore  # NOQA:DET3",
        f"{CALL}  # detlint: ignore",
        f"{CALL}  # detlint: ignore[DET301] accepted",
        f"# detlint: ignore[DET301]\n# The reason.\n{CALL}",
        f"{CALL}\n# detlint: ignore-file[DET301]",
        f"# detlint: ignore-file\n{CALL}",
        "pool = nn.MaxPool3d(\n    3, stride=2\n)  # detlint: ignore[DET301]",
        f"{CALL}, \\\n    1  # noqa: DET301",
        f'{CALL}, f"{{a["#"]}}"  # noqa: DET301',
    ],
)
def test_silenced(body: str) -> None:
    assert codes(body) == []


@pytest.mark.parametrize(
    "body",
    [
        f"{CALL}  # noqa: E501",
        f"{CALL}  # noqa: D301",
        f"{CALL}; text = '# noqa: DET301'",
        f'"""\n# detlint: ignore-file\n"""\n{CALL}',
        f"{CALL}  # detlint: ignored",
        f"# noqa\n{CALL}",
    ],
)
def test_not_a_suppression(body: str) -> None:
    assert codes(body) == ["DET301"]


def test_unused_codes_are_reported_one_by_one() -> None:
    (finding,) = lint_string(f"from torch import nn\n{CALL}  # detlint: ignore[DET301, DET201]\n")
    assert (finding.code, finding.severity, finding.line, finding.column) == ("DET002", "note", 2, len(CALL) + 3)
    assert "DET201" in finding.message


def test_which_comments_count_as_unused() -> None:
    assert codes("a = 1  # noqa: DET301\nb = 1  # detlint: ignore\n# detlint: ignore-file[DET1]") == ["DET002"] * 3
    assert codes("a = 1  # noqa\nb = 1  # noqa: E501\nc = 1  # noqa: DET301, DET002") == []
    assert lint_string("a = 1  # noqa: DET301\n", ignore=["DET301"]) == []
    assert codes("a = (  # noqa: DET301") == ["DET001"]


def test_a_misspelt_code_gets_a_suggestion() -> None:
    _, unknown = lint_string(f"from torch import nn\n{CALL}  # detlint: ignore[DET3001]\n")
    assert "did you mean 'DET301'?" in unknown.message


def test_an_atomic_is_silenced_at_its_line_or_its_declaration(tmp_path: Path) -> None:
    space = Workspace(tmp_path, {"setup.py": SETUP, "kernel.cu": KERNEL})
    assert space.places() == ["kernel.cu:2 DET401"]
    space.write({"kernel.cu": KERNEL.replace(";", "; // detlint: ignore[DET401]")})
    assert space.places() == []
    space.write({"kernel.cu": KERNEL, "setup.py": SETUP.rstrip() + "  # noqa: DET401\n"})
    assert space.places() == []
    assert "Hidden: 1 suppressed" in space.run().err


def test_in_a_notebook(tmp_path: Path) -> None:
    cells = "import torch\ntorch.backends.cudnn.benchmark = True  # noqa: DET201", None, "a = 1\nb = 2  # noqa: DET201"
    (finding,) = Workspace(tmp_path, {"a.ipynb": notebook(*cells)}).findings()
    assert (finding["code"], finding["cell"], finding["line"]) == ("DET002", 3, 2)
