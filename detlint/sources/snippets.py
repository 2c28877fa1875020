"""Identifies a finding by its source text, in a way that survives moved lines and reformatting."""

from __future__ import annotations

import re
from itertools import islice

from detlint.catalogue.rules import rules
from detlint.findings import Finding
from detlint.sources.lexing import native_comments, python_comments
from detlint.sources.source import Source

# Formatters add and remove round brackets, commas and backslashes, and swap quotes.
_TOKEN = r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?(?!\w))|\w+|[^\s(),;\\'\"]"
_MOST_TOKENS = 48


def snippet(finding: Finding, source: Source | None) -> str:
    """The finding's code on one line, without comments. Empty for a rule that reports once per file."""
    if source is None or finding.code == "DET001" or rules()[finding.code].program_level:
        return ""
    first, last = (source.text_line(finding.cell, line) for line in (finding.line, finding.end_line))
    lines = source.lines[first - 1 : last] or [""]
    text = "\n".join([*lines[:-1], lines[-1][: finding.end_column - 1]])[finding.column - 1 :]
    comments = native_comments(text) if source.kind == "native" else python_comments(text)
    for start, end in reversed(comments):
        if start:  # Otherwise the comment is what is reported.
            text = text[:start] + " " + text[end:]
    tokens = list(islice(re.finditer(_TOKEN, text), _MOST_TOKENS + 1))
    if len(tokens) > _MOST_TOKENS:
        text = text[: tokens[-1].start()]
    return " ".join(text.split())


def canonical(code: str) -> str:
    """Equal for two snippets that differ only in format."""
    return " ".join(repr(float(token[0])) if token["number"] else token[0] for token in re.finditer(_TOKEN, code))
