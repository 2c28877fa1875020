"""Standard input, output and error, and the files that stand in for them."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TextIO

from detlint.errors import DetlintError
from detlint.report.terminal import visible
from detlint.sources.kinds import NATIVE_SUFFIXES, NOTEBOOK_LIMIT, PYTHON_SUFFIXES


def write(text: str | bytes, stream: TextIO | None) -> None:
    """A reader that has gone away, as `head` does, is no error."""
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        if isinstance(text, bytes):
            stream.buffer.write(text)
        else:
            stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Python flushes once more on exit, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and stream is not sys.stderr:
            raise DetlintError(f"cannot write to standard output: {error.strerror}") from error


def warn(message: str) -> None:
    write(f"detlint: {visible(message)}\n", sys.stderr)


def refuse_source_file(file: Path | None, flag: str) -> None:
    """`detlint --output a.py b.py` is a forgotten argument, not a wish to lose `a.py`."""
    if file is not None and file.name.endswith(PYTHON_SUFFIXES + NATIVE_SUFFIXES):
        raise DetlintError(f"{flag}: {file} is the name of a source file, which would be overwritten")


def write_file(text: str, file: Path) -> None:
    try:
        if not file.parent.exists():
            file.parent.mkdir(parents=True)
        file.write_bytes(text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise DetlintError(f"{file}: cannot write: {(error.strerror or 'failed').lower()}") from error


def read_standard_input() -> bytes:
    if sys.stdin is None:
        raise DetlintError("standard input is closed")
    return sys.stdin.buffer.read(NOTEBOOK_LIMIT + 1)


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour(choice: str, stream: TextIO | None) -> bool:
    """`choice` is the value of `--color`; `stream` is None for a file."""
    if choice != "auto":
        return choice == "always"
    if os.environ.get("NO_COLOR") or stream is None:
        return False
    return bool(os.environ.get("FORCE_COLOR")) or is_terminal(stream)
