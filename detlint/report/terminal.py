"""Text for people: addresses, colour, and the user's own text made harmless."""

from __future__ import annotations

import re

import click

from detlint.findings import Finding, Severity, Step

SEVERITY_COLOURS: dict[Severity, str] = {"error": "red", "warning": "yellow", "note": "cyan"}

# Control characters, other line ends, marks that reorder text, and bytes of a file name that are not UTF-8.
_UNSAFE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def visible(text: str) -> str:
    """On one line, with nothing that a terminal would act on."""
    return text if text.isprintable() else re.sub(_UNSAFE, lambda unsafe: ascii(unsafe[0])[1:-1], text)


def address(place: Finding | Step) -> str:
    cell = "" if place.cell is None else f":cell {place.cell}"
    column = f":{place.column}" if isinstance(place, Finding) else ""
    return f"{visible(place.path)}{cell}:{place.line}{column}"


def paint(text: str, colour: bool, hue: str | None = None) -> str:
    return click.style(text, fg=hue, bold=True) if colour else text


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
