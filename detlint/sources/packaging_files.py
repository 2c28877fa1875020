"""Lenient readers for packaging files: what is broken there is another tool's to report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import tomli

from detlint.sources.files import read_text_if_any


def toml_file(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(read_text_if_any(path))
    except (ValueError, RecursionError):
        return {}


def table_at(data: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def strings_in(value: Any) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def setup_cfg_lines(root: Path, section: str, option: str) -> list[str]:
    text = read_text_if_any(root / "setup.cfg")
    if option not in text:
        return []
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except (configparser.Error, AttributeError):  # The second: a continued line after an option without a name.
        return []
    return parser.get(section, option, fallback="").split("\n")


def setup_py_strings(root: Path, keyword: str) -> list[str]:
    """The string literals in a keyword argument of `setup.py`, or in the variable that is passed for it."""
    text = read_text_if_any(root / "setup.py")
    if keyword not in text:
        return []
    import ast
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            nodes = list(ast.walk(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    values = [node.value for node in nodes if isinstance(node, ast.keyword) and node.arg == keyword]
    names = {value.id for value in values if isinstance(value, ast.Name)}
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name in names:
                values.append(value)
    literals = (
        node for value in values if isinstance(value, ast.List | ast.Tuple | ast.Dict) for node in ast.walk(value)
    )
    return [node.value for node in literals if isinstance(node, ast.Constant) and isinstance(node.value, str)]
