"""Carries edits from a notebook's joined code over to its JSON, touching only the sources that change."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from detlint.errors import SourceError
from detlint.sources.edits import Edit, splice, with_own_line_ends
from detlint.sources.encoding import plain_text
from detlint.sources.notebook import Cell

_FILLER = re.compile(r"[\s,:]*")


def json_edits(characters: str, cells: Sequence[Cell], edits: Sequence[Edit]) -> list[Edit]:
    if edits and not cells:
        raise SourceError("the notebook has no code cell to edit")
    starts = [0, *accumulate(len(cell.masked.text) for cell in cells)]
    by_cell: dict[int, list[Edit]] = {}
    for start, end, replacement in edits:
        index = min(bisect_right(starts, start), len(cells)) - 1
        # Between two cells, code that continues a block, or would displace a cell magic, joins the earlier one.
        continues = replacement.lstrip("\n").startswith((" ", "\t")) or cells[index].masked.header_lines
        if index and start == end == starts[index] and continues:
            index -= 1
        if end > starts[index + 1]:
            raise SourceError(f"an edit would reach past the end of cell {cells[index].number}")
        by_cell.setdefault(index, []).append((start - starts[index], end - starts[index], replacement))
    result = []
    for index, cell_edits in sorted(by_cell.items()):
        start, end = _span(characters, cells[index].address)
        source = _edited_source(cells[index], cell_edits)
        result.append((start, end, _as_json(source, characters[start:end])))
    return result


def json_line(characters: str, cell: Cell, line: int) -> int:
    """The line of the notebook's file that holds a line of a cell."""
    start = _span(characters, cell.address)[0]
    if characters[start] == "[":
        items = [item for _, item, _ in _members(characters, start)]
        start = items[min(line, len(items)) - 1]
    return characters.count("\n", 0, start) + 1


def _edited_source(cell: Cell, edits: Sequence[Edit]) -> str:
    # Masking ends every cell with a line break, which most cells lack.
    closed = cell.source if cell.source.endswith(("\n", "\r")) else cell.source + "\n"
    written, masked = plain_text(closed), cell.masked
    header_end = sum(len(line) + 1 for line in masked.text.split("\n")[: masked.header_lines])
    moved = [
        (
            _written_offset(cell, written, max(start, header_end), "\n" in replacement),
            _written_offset(cell, written, max(end, header_end), False),
            _indented(replacement, masked.indent, start == len(masked.text)),
        )
        for start, end, replacement in edits
    ]
    edited = splice(closed, with_own_line_ends(closed, moved))
    return edited if closed == cell.source else edited.removesuffix("\n")


def _indented(replacement: str, indent: str, at_end: bool) -> str:
    if at_end:
        return "".join(indent + line for line in _lines(replacement))
    return replacement.replace("\n", "\n" + indent)


def _written_offset(cell: Cell, written: str, offset: int, breaks_line: bool) -> int:
    text = cell.masked.text
    if offset == len(text):
        return len(written)
    row, column = text.count("\n", 0, offset), offset - text.rfind("\n", 0, offset) - 1
    lines = written.split("\n")
    seen, real = text.split("\n")[row], lines[row].removeprefix(cell.masked.indent)
    line_end = sum(len(line) + 1 for line in lines[: row + 1]) - 1
    # A line that holds a magic can be changed within its Python, but not split.
    whole = seen == real or not breaks_line or not seen[:column].strip() or column == len(seen)
    if whole and real.startswith(seen[:column]):
        return line_end - len(real) + column
    if whole and real.endswith(seen[column:]):
        return line_end - len(seen) + column
    raise SourceError(f"an edit would change the magic on line {row + 1} of cell {cell.number}")


def _members(characters: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    """The key or index, and the span, of each value in the object or array at `start`."""
    decoder = json.JSONDecoder()
    position, index = _skip(characters, start + 1), 0
    while characters[position] not in "]}":
        key: str | int = index
        if characters[start] == "{":
            key, position = decoder.raw_decode(characters, position)
            position = _skip(characters, position)
        end = decoder.raw_decode(characters, position)[1]
        yield key, position, end
        position, index = _skip(characters, end), index + 1


def _skip(characters: str, position: int) -> int:
    filler = _FILLER.match(characters, position)
    return filler.end() if filler else position


def _span(characters: str, address: Sequence[str | int]) -> tuple[int, int]:
    span = _skip(characters, 0), len(characters)
    for step in address:
        span = {key: (start, end) for key, start, end in _members(characters, span[0])}[step]
    return span


def _as_json(source: str, before: str) -> str:
    """`source` in the form and layout of the value that it replaces."""
    escape = before.isascii() and "\\u" in before
    if before.startswith('"'):
        return json.dumps(source, ensure_ascii=escape)
    spans = [(start, end) for _, start, end in _members(before, 0)]
    spelling = {json.loads(before[start:end]): before[start:end] for start, end in spans}
    opening, closing = before[: spans[0][0]], before[spans[-1][1] :]
    separator = before[spans[0][1] : spans[1][0]] if len(spans) > 1 else "," + (opening[1:] or " ")
    items = [spelling.get(line) or json.dumps(line, ensure_ascii=escape) for line in _lines(source)]
    return opening + separator.join(items) + closing


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
