"""Carries edits from text with "\\n" line ends over to text with the file's own."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import AnyStr

# Start offset, end offset, replacement.
Edit = tuple[int, int, str]


def in_order(edits: Iterable[Edit], length: int) -> list[Edit]:
    """Sorted by position. Insertions at one offset keep the order in which they were given."""
    ordered = sorted(edits, key=lambda edit: edit[:2])
    if any(not 0 <= start <= end <= length for start, end, _ in ordered):
        raise ValueError("an edit lies outside the text")
    if any(earlier[1] > later[0] for earlier, later in pairwise(ordered)):
        raise ValueError("two edits overlap")
    return ordered


def with_own_line_ends(characters: str, edits: Sequence[Edit]) -> list[Edit]:
    """The same edits on `characters`. New lines end like the line that they are put on, or else the last one."""
    line_end = re.compile(r"\r\n|\r|\n")
    doubled = [match.start() - count for count, match in enumerate(re.finditer("\r\n", characters))]
    moved = []
    for start, end, replacement in edits:
        start, end = start + bisect_left(doubled, start), end + bisect_left(doubled, end)
        following = line_end.search(characters, start)
        ending = following[0] if following else ["\n", *line_end.findall(characters)][-1]
        new = replacement.replace("\n", ending)
        # A CR that comes to stand before an LF would merge with it, and a line would be lost.
        if characters.endswith("\r", 0, start) and (new or characters[end : end + 1]).startswith("\n"):
            new = "\r" + new
        if replacement and new.endswith("\r") and characters.startswith("\n", end):
            new += "\n"
        moved.append((start, end, new))
    return moved


def splice(original: AnyStr, edits: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    pieces: list[AnyStr] = []
    position = 0
    for start, end, replacement in edits:
        pieces += [original[position:start], replacement]
        position = end
    pieces.append(original[position:])
    return original[:0].join(pieces)
