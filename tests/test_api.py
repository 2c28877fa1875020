"""What `import detlint` offers."""

from __future__ import annotations

import sys
from pathlib import Path

import pytest
from workspace import BENCHMARK, KERNEL, POOL, Workspace, notebook

import detlint


def test_importing_loads_next_to_nothing(tmp_path: Path) -> None:
    script = (
        "import sys, detlint.flake8_plugin; print(*sorted(m for m in sys.modules if 'detlint' in m or m == 'click'))"
    )
    assert (
        Workspace(tmp_path).spawn(sys.executable, "-c", script).out == "detlint detlint.flake8_plugin detlint.version\n"
    )


def test_every_exported_name_exists() -> None:
    assert all(getattr(detlint, name) for name in detlint.__all__)
    assert not hasattr(detlint, "lint_everything")


def test_lint_paths(tmp_path: Path) -> None:
    files = {"a.py": POOL, "b.py": BENCHMARK, "c.py": POOL, "detlint.toml": "exclude = ['c.py']"}
    with Workspace(tmp_path, files).entered():
        assert [(f.path, f.line, f.code) for f in detlint.lint_paths(".")] == [
            ("a.py", 2, "DET301"),
            ("b.py", 2, "DET201"),
        ]
        assert [f.path for f in detlint.lint_paths([tmp_path], select={"DET2"}, cache=False)] == ["b.py"]
        assert detlint.lint_paths([]) == []
        with pytest.raises(detlint.DetlintError, match=r"gone\.py"):
            detlint.lint_paths(["gone.py"])


def test_lint_string_reads_and_writes_no_file(tmp_path: Path) -> None:
    with Workspace(tmp_path, {"detlint.toml": "ignore = ['ALL']", "torch.py": ""}).entered():
        (finding,) = detlint.lint_string(POOL, "models/net.py")
    assert isinstance(finding, detlint.Finding) and (finding.path, finding.code) == ("models/net.py", "DET301")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["detlint.toml", "torch.py"]


def test_lint_string_takes_notebooks_and_cuda() -> None:
    assert [(f.cell, f.code) for f in detlint.lint_string(notebook(None, BENCHMARK), "a.ipynb")] == [(2, "DET201")]
    assert [f.code for f in detlint.lint_string(KERNEL, "k.cu")] == ["DET401"]


def test_a_bad_argument_is_a_detlint_error() -> None:
    with pytest.raises(detlint.DetlintError, match="DET999"):
        detlint.lint_string("", select=["DET999"])
