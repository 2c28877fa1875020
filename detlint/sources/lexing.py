"""Tells comments from strings without parsing.

The standard tokenizer will not do: it fails on broken files and on f-strings newer than the running Python.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

Span = tuple[int, int]

_PYTHON_MARK = r"""\#[^\n]*|\\\n|\"\"\"|'''|["'()\[\]{}\n:]"""
_TEMPLATE_PREFIX = r"(?i)(?<!\w)(?:[ft]r?|r[ft])\Z"
_NATIVE_TOKEN = r"""(?sx)
    (?P<comment> //(?:\\\n|[^\n])* | /\*.*?(?:\*/|\Z) )
  | R"(?P<fence>[^\s()\\"]{0,16})\(.*?(?:\)(?P=fence)"|\Z)
  | "(?:\\.|[^"\\\n])*"?
  | '(?:\\.\w*|[^'\\\n])'
"""


def python_comments(text: str) -> list[Span]:
    return [(start, end) for start, end in _comments_and_breaks(text, 0) if text[start] == "#"]


def native_comments(text: str) -> list[Span]:
    return [token.span() for token in re.finditer(_NATIVE_TOKEN, text) if token["comment"]]


def logical_line_end(text: str, start: int) -> int:
    """The offset after the line break that ends the statement starting at `start`."""
    return next((end for at, end in _comments_and_breaks(text, start) if text[at] == "\n"), len(text))


@cache
def _string_mark(quote: str, template: bool) -> re.Pattern[str]:
    marks = [r"\\[^{]", quote]
    if len(quote) == 1:
        marks.append(r"\n")
    if template:
        marks.append(r"\{\{?")
    return re.compile("|".join(marks))


def _comments_and_breaks(text: str, position: int) -> Iterator[Span]:
    """Comments, and the line breaks outside brackets and strings."""
    code_mark = re.compile(_PYTHON_MARK)
    template_prefix = re.compile(_TEMPLATE_PREFIX)
    # What is open, innermost last: a bracket, an f-string's field or its format spec, or a string as (quote, template).
    opened: list[str | tuple[str, bool]] = []
    while True:
        inner = opened[-1] if opened else None
        if isinstance(inner, tuple):
            pattern = _string_mark(*inner)
        else:
            pattern = re.compile(r"[{}\n]") if inner == "spec" else code_mark
        match = pattern.search(text, position)
        if match is None:
            return
        mark, position = match[0], match.end()
        if isinstance(inner, tuple) or inner == "spec":
            if mark == "{":
                opened.append("field")
            elif mark[0] not in "\\{":
                opened.pop()
                if mark == "\n":  # Never closed: the line break still counts.
                    position -= 1
        elif mark[0] == "#" or (mark == "\n" and not opened):
            yield match.span()
        elif mark[0] in "\"'":
            template = template_prefix.search(text, max(match.start() - 2, 0), match.start())
            opened.append((mark, template is not None))
        elif mark in "([{":
            opened.append("bracket")
        elif mark in ")]}" and opened:
            opened.pop()
        elif mark == ":" and inner == "field":
            opened[-1] = "spec"
