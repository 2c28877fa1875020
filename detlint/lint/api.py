"""The functions that `detlint` exports."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from detlint.config.load import default_settings
from detlint.findings import Finding
from detlint.lint.pipeline import lint, plan_alone, run
from detlint.sources.encoding import encode_text
from detlint.sources.roots import relative_path


def lint_paths(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    exclude: Iterable[str] | None = None,
    torch_version: str | None = None,
    config: str | os.PathLike[str] | None = None,
    jobs: int = 1,
    cache: bool = True,
) -> list[Finding]:
    """The findings of `detlint PATHS`, under each project's configuration. The arguments act like the flags.

    Raises DetlintError for a missing path, a bad argument or a bad configuration.
    """
    overrides = _given(select=select, ignore=ignore, exclude=exclude, torch_version=torch_version, jobs=jobs)
    if not cache:
        overrides["no-cache"] = True
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return lint(listed, overrides, None if config is None else Path(config)).findings


def lint_string(
    source: str,
    filename: str = "main.py",
    *,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    torch_version: str | None = None,
) -> list[Finding]:
    """The findings in one file taken on its own: no other file and no configuration is read, and nothing is written.

    The suffix of `filename` says whether `source` is Python, a notebook's JSON or CUDA.
    """
    settings = default_settings(_given(select=select, ignore=ignore, torch_version=torch_version, jobs=1))
    name = relative_path(filename or "main.py", os.curdir)
    return run(plan_alone(name, encode_text(source), settings, torch_from_flag=True)).findings


def _given(**arguments: Any) -> dict[str, Any]:
    return {
        name.replace("_", "-"): list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value
        for name, value in arguments.items()
        if value is not None
    }
