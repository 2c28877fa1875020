"""The releases of other distributions that a project asks for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from detlint.sources.files import read_text_if_any
from detlint.sources.packaging_files import setup_cfg_lines, setup_py_strings, strings_in, table_at, toml_file

Requirement = tuple[str, str]

_CLAUSE = r"(?:===?|[<>]=?|[~!]=)\s*[\w.*+!]+"
_LINE = re.compile(rf"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[[^\]]*\])?[\s(]*({_CLAUSE}(?:\s*,\s*{_CLAUSE})*)?(?=$|[\s;)#@\\])")
# Conda's names for the same code.
_ALIASES = {"pytorch": "torch", "pytorch-gpu": "torch", "pytorch-cpu": "torch"}


def declared_requirements(root: Path) -> dict[str, tuple[str, str]]:
    """For each distribution, the specifier and the name of the first file that restricts its release."""
    found: dict[str, tuple[str, str]] = {}
    for origin, requirements in _declarations(root):
        for name, specifier in requirements:
            name = re.sub(r"[-_.]+", "-", name).lower()
            name = _ALIASES.get(name, name)
            if name not in found or (specifier and not found[name][0]):
                found[name] = specifier, origin
    return found


def _declarations(root: Path) -> Iterator[tuple[str, Iterable[Requirement]]]:
    """Lock files first."""
    for name in ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml"):
        yield name, _toml_lock(read_text_if_any(root / name))
    yield "Pipfile.lock", _pipfile_lock(read_text_if_any(root / "Pipfile.lock"))
    yield "requirements.txt", _requirements_file(root / "requirements.txt", set())
    yield "pyproject.toml", _pyproject(toml_file(root / "pyproject.toml"))
    yield "setup.cfg", _parsed(setup_cfg_lines(root, "options", "install_requires"))
    yield "setup.py", _parsed(setup_py_strings(root, "install_requires"))
    yield "Pipfile", _constraint_table(table_at(toml_file(root / "Pipfile"), "packages"))
    for path in sorted(root.glob("requirements?*.txt")) + sorted(root.glob("requirements/*.txt")):
        yield path.relative_to(root).as_posix(), _requirements_file(path, set())
    for name in ("environment.yml", "environment.yaml"):
        yield name, _conda_environment(read_text_if_any(root / name))


def _parsed(lines: Iterable[str]) -> Iterator[Requirement]:
    for line in lines:
        if match := _LINE.match(line):
            yield match[1], re.sub(r"\s", "", match[2] or "")


def _toml_lock(text: str) -> list[Requirement]:
    # Parsing a lock file of a megabyte as TOML would take longer than the rest of a cached run.
    pins = re.findall(r'\[\[packages?\]\]\nname = "([^"\n]+)"\nversion = "([^"\n]+)"', text)
    # A lock that forks by platform lists releases in rising order, and the newest counts.
    return [(name, f"=={version}") for name, version in reversed(pins)]


def _pipfile_lock(text: str) -> Iterable[Requirement]:
    if not text:
        return ()
    import json

    try:
        return _constraint_table(table_at(json.loads(text), "default"))
    except (ValueError, RecursionError):
        return ()


def _requirements_file(path: Path, seen: set[str]) -> Iterator[Requirement]:
    if path.name in seen:
        return
    seen.add(path.name)
    for line in read_text_if_any(path).split("\n"):
        if included := re.match(r"\s*(?:-[rc]\s*|--(?:requirement|constraint)[\s=]+)(\S+)", line):
            yield from _requirements_file(path.parent / included[1], seen)
        else:
            yield from _parsed([line])


def _pyproject(data: dict[str, Any]) -> Iterator[Requirement]:
    yield from _parsed(strings_in(table_at(data, "project").get("dependencies")))
    yield from _constraint_table(table_at(data, "tool", "poetry", "dependencies"))
    for groups in table_at(data, "project", "optional-dependencies"), table_at(data, "dependency-groups"):
        for group in groups.values():
            yield from _parsed(strings_in(group))


def _constraint_table(table: dict[str, Any]) -> Iterator[Requirement]:
    """Poetry's and Pipenv's form: a name, and a constraint or a table that holds one."""
    for name, value in table.items():
        if isinstance(value, list) and value:
            value = value[-1]
        constraint = value.get("version", "") if isinstance(value, dict) else value
        yield from _parsed([name + _from_poetry(str(constraint).split("||")[-1].strip())])


def _from_poetry(constraint: str) -> str:
    if ranged := re.fullmatch(r"([~^])\s*(\d{1,9})(?:\.(\d{1,9}))?([\w.+]*)", constraint):
        operator, major, minor, _ = ranged.groups()
        next_minor = minor is not None and (operator == "~" or major == "0")
        ceiling = f"{major}.{int(minor) + 1}" if next_minor else str(int(major) + 1)
        return f">={constraint[1:].split('+')[0].strip()},<{ceiling}"
    return "==" + constraint if constraint[:1].isdigit() else constraint.lstrip("*")


def _conda_environment(text: str) -> Iterator[Requirement]:
    dependencies = re.search(r"(?ms)^dependencies:(.*?)(?:^\w|\Z)", text)
    for item in re.findall(
        r"(?m)^[ \t]*-[ \t]+['\"]?(?:[\w/-]+::)?([^'\"\n]+)", dependencies[1] if dependencies else ""
    ):
        # To conda, `pytorch=2.1=build` is any 2.1.x.
        yield from _parsed([re.sub(r"^([\w.-]+)\s*(?:=|\s)\s*(\d+(?:\.\d+)*).*", r"\1==\2.*", item)])
