"""The commands that a project installs."""

from __future__ import annotations

import re
from pathlib import Path

from detlint.sources.packaging_files import setup_cfg_lines, setup_py_strings, table_at, toml_file

_TARGET = re.compile(r"(?:^|=)\s*([\w.]+)\s*:\s*([\w.]+)")


def declared_scripts(root: Path) -> tuple[str, ...]:
    pyproject = toml_file(root / "pyproject.toml")
    tables = ("project", "scripts"), ("project", "gui-scripts"), ("tool", "poetry", "scripts")
    values = [value for keys in tables for value in table_at(pyproject, *keys).values()]
    lines = [
        str(value.get("reference", value.get("callable")) if isinstance(value, dict) else value) for value in values
    ]
    lines += setup_cfg_lines(root, "options.entry_points", "console_scripts")
    lines += setup_py_strings(root, "entry_points")
    return tuple(sorted({f"{target[1]}:{target[2]}" for line in lines if (target := _TARGET.search(line))}))
