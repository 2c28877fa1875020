"""Turns a notebook cell into plain Python, line for line."""

from __future__ import annotations

import re
from typing import NamedTuple

from detlint.sources.lexing import logical_line_end

_PYTHON_CELL_MAGICS = frozenset({"time", "timeit", "capture", "prun", "debug", "memit", "px", "wandb"})
_TARGETS = r"(?P<targets>[\w.,()\[\]'\" *]+=[ \t]*)"
_ESCAPE = re.compile(rf"{_TARGETS}(?:!|%\w)|[!%?,;/]|[\w.*%\[\]]+\?\??\s*$")
_TIMED = re.compile(
    rf"{_TARGETS}?(?P<magic>%(?:time|timeit|prun|memit)(?:[ \t]+-[nrpls][ \t]*\w+|[ \t]+-[oqtc]\b)*[ \t]+)(?=[^\s#!%])"
)
_COMPOUND = re.compile(r"(?:for|while|with|if|async|def|class)\b")
_ENVIRONMENT = re.compile(r"%(?:set_)?env[ \t]+(\w+)(?:[ \t]*=[ \t]*|[ \t]+)(\S.*?)\s*$")
# IPython takes these for magics even without the percent sign, unless the line reads as Python.
_AUTOMAGIC = re.compile(
    r"(?:pip3?|conda|mamba|uv|cd|ls|ll|cat|cp|mv|rm|mkdir|rmdir|run|env|load_ext|autoreload|matplotlib)"
    r"[ \t]+(?:\.\.|\.?[/~$]|-+\w|\.\s*$|(?!(?:if|in|is|or|and|not)\b)[\w'\"])"
)


class Masked(NamedTuple):
    # Ends with a line break.
    text: str
    # The indentation that was taken off the whole cell, as IPython does.
    indent: str
    # The number of lines up to and including a cell magic such as `%%time`.
    header_lines: int


def mask(cell: str) -> Masked | None:
    """None for a cell that holds no Python, such as `%%bash`."""
    if not cell.strip():
        return None
    lines = cell.removesuffix("\n").split("\n")
    first = next(line for line in lines if line.strip())
    indent = "" if first.lstrip().startswith("#") else first[: len(first) - len(first.lstrip(" \t"))]
    lines = [line.removeprefix(indent) for line in lines]
    header_lines = 0
    for number, line in enumerate(lines):
        if magic := re.match(r"%%(\w*)", line):
            if magic[1] not in _PYTHON_CELL_MAGICS:
                return None
            lines[number], header_lines = "", number + 1
        elif line.strip() and not line.startswith("#"):
            break
    return Masked(_mask_lines("\n".join(lines) + "\n"), indent, header_lines)


def _mask_lines(text: str) -> str:
    pieces, start = [], 0
    while start < len(text):
        end = text.index("\n", start) + 1
        line = text[start:end]
        code = line.lstrip(" \t\f")
        margin = line[: len(line) - len(code)]
        if timed := _TIMED.match(code):
            end = logical_line_end(text, start)
            pieces.append(margin + _untimed(timed, text[start + len(margin) + timed.end() : end]))
        elif (escape := _ESCAPE.match(code)) or _AUTOMAGIC.match(code):
            while text.endswith("\\\n", start, end) and end < len(text):
                end = text.index("\n", end) + 1
            pieces.append(margin + _stand_in(code, escape) + "\n" * text.count("\n", start, end))
        else:
            end = logical_line_end(text, start)
            pieces.append(text[start:end])
        start = end
    return "".join(pieces)


def _untimed(timed: re.Match[str], statement: str) -> str:
    """The statement of `%time statement`, at its own column wherever Python's grammar allows that."""
    width = len(timed["magic"])
    if timed["targets"]:
        return timed["targets"] + " " * width + statement
    return statement if _COMPOUND.match(statement) else "pass;".ljust(width) + statement


def _stand_in(code: str, escape: re.Match[str] | None) -> str:
    if escape and escape["targets"]:
        return escape["targets"] + "get_ipython()"
    if variable := _ENVIRONMENT.match(code):
        return f"import os as _ipython_os; _ipython_os.environ[{variable[1]!r}] = {variable[2]!r}"
    return "pass"
