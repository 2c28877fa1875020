"""Splits a source file into directives and stretches of code, and those into tokens."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

_STRING = r'"(?:\\.|[^"\\\n])*"?'
_CHARACTER = r"'(?:\\.|[^'\\\n]){1,10}'"
_RAW_STRING = r'(?:u8|[uUL])?R"(?P<fence>[^\s()\\]{0,16})\(.*?(?:\)(?P=fence)"|\Z)'
_NUMBER = r"\.?\d(?:[eEpP][+-]|[\w.]|'(?=\w))*"
# Literals are matched only so that a comment opener or a quote inside them is passed over.
_NOISE = re.compile(
    rf"(?P<blank>//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|\\[ \t]*\n|\ufeff)|\b(?P<raw>{_RAW_STRING})"
    rf"|{_STRING}|(?<!\w){_NUMBER}|{_CHARACTER}",
    re.DOTALL,
)
_TOKEN = re.compile(
    rf"{_RAW_STRING}|{_STRING}|{_NUMBER}|\w+|{_CHARACTER}"
    r"|<<<|>>>|<<=|>>=|\.\.\.|->|::|##|\+\+|--|<<|>>|&&|\|\||\[\[|[-+*/%&|^<>=!]=|\S",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[^\S\n]*#[^\S\n]*(\w*)(.*)", re.MULTILINE)
_WORD = re.compile(r"[^\W\d]\w*")
_PLACEHOLDER = re.compile(r"\{\{ *\w+ *\}\}|@\w+@|\$\{\w+\}|\$\w+|%\(\w+\)[sd]|%[sd]\b|(?<![^\W_])\{[\w.]*\w\}")


class Token(NamedTuple):
    text: str
    # Offsets in the file. A token that a macro produced has those of the macro's use.
    start: int
    end: int
    # The outermost macro that produced the token.
    macro: str | None = None
    # Macros that must not expand here, because the token came out of them.
    hidden: frozenset[str] = frozenset()


def tokenize(text: str, start: int = 0, end: int | None = None) -> list[Token]:
    matches = _TOKEN.finditer(text, start, len(text) if end is None else end)
    return [Token(match[0], match.start(), match.end()) for match in matches]


def is_word(text: str) -> bool:
    return _WORD.fullmatch(text) is not None


def is_string(text: str) -> bool:
    return '"' in text and not text.startswith("'")


def fill_placeholders(text: str) -> str:
    """Turn a template's holes (`${Dtype}`, `%s`) into identifiers of the same length, which nothing declares."""
    return _PLACEHOLDER.sub(lambda hole: re.sub(r"\W", "_", hole[0]), text)


@dataclass(frozen=True)
class Directive:
    name: str
    rest: str


@dataclass(eq=False)
class Code:
    """The text between two directives."""

    text: str
    start: int
    end: int

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(_WORD.findall(self.text, self.start, self.end))

    def tokens(self) -> list[Token]:
        return tokenize(self.text, self.start, self.end)


class SourceFile:
    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self._text = text
        self.parts = _split(_NOISE.sub(_blank, text))

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self._text))]

    def position(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1


def _blank(match: re.Match[str]) -> str:
    """Keep every offset, and leave only the line ends that can end a directive."""
    if match["blank"]:
        return " " * len(match[0])
    return match[0].replace("\\\n", "  ").replace("\n", " ")


def _split(text: str) -> list[Directive | Code]:
    parts: list[Directive | Code] = []
    start = 0
    for match in _DIRECTIVE.finditer(text):
        if text[start : match.start()].strip():
            parts.append(Code(text, start, match.start()))
        parts.append(Directive(match[1], match[2].strip()))
        start = match.end()
    if text[start:].strip():
        parts.append(Code(text, start, len(text)))
    return parts
