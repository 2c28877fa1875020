"""Reads the code cells of a Jupyter notebook."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from detlint.errors import SourceError
from detlint.sources.encoding import plain_text
from detlint.sources.magics import Masked, mask


class Cell(NamedTuple):
    # From 1, counting markdown cells too.
    number: int
    # The line of the joined text on which the cell starts.
    first_line: int
    # As the notebook holds it.
    source: str
    masked: Masked
    # The keys and indices that lead to the source in the notebook's JSON.
    address: tuple[str | int, ...]


def code_cells(characters: str) -> tuple[Cell, ...]:
    """Empty for a notebook in another language."""
    try:
        notebook = json.loads(characters)
    except json.JSONDecodeError as error:
        raise SourceError(f"the notebook is not valid JSON: {error.msg}", error.lineno, error.colno) from error
    except (RecursionError, ValueError) as error:
        raise SourceError("the notebook's JSON is nested too deeply or holds an overlong number") from error
    entries = _entries(notebook)
    if not _is_python(notebook.get("metadata")):
        return ()
    cells, line = [], 1
    for number, (address, entry) in enumerate(entries, 1):
        if not isinstance(entry, dict):
            raise SourceError(f"cell {number} of the notebook is not a JSON object")
        if entry.get("cell_type") != "code" or not _is_python(entry.get("metadata")):
            continue
        key = "input" if "input" in entry else "source"
        source = _joined(entry.get(key, ""), number)
        if masked := mask(plain_text(source)):
            cells.append(Cell(number, line, source, masked, (*address, key)))
            line += masked.text.count("\n")
    return tuple(cells)


def _entries(notebook: Any) -> list[tuple[tuple[str | int, ...], Any]]:
    match notebook:
        case {"cells": list(cells)}:
            return [(("cells", index), cell) for index, cell in enumerate(cells)]
        case {"worksheets": [{"cells": list(cells)}, *_]}:  # Format 3.
            return [(("worksheets", 0, "cells", index), cell) for index, cell in enumerate(cells)]
    raise SourceError('the notebook has no list of "cells"')


def _is_python(metadata: Any) -> bool:
    match metadata:
        case (
            {"language_info": {"name": str(name)}}
            | {"kernelspec": {"language": str(name)}}
            | {"vscode": {"languageId": str(name)}}
        ):
            return not name or "py" in name.lower()
    return True


def _joined(source: Any, number: int) -> str:
    if isinstance(source, str):
        return source
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        return "".join(source)
    raise SourceError(f"the source of cell {number} is neither a string nor a list of strings")
