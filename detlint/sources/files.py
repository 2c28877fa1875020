"""Reads a file without blocking on a pipe or filling the memory."""

from __future__ import annotations

import os
import stat

from detlint.errors import SourceError
from detlint.sources.encoding import decode_text, plain_text
from detlint.sources.kinds import MIB

_TEXT_LIMIT = 64 * MIB


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise SourceError(f"it is larger than the limit of {limit // MIB} MiB")


def read_file(path: str | os.PathLike[str], limit: int) -> bytes:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise SourceError("it is a folder" if stat.S_ISDIR(status.st_mode) else "it is not a regular file")
        check_size(status.st_size, limit)
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise SourceError((error.strerror or "it cannot be opened").lower()) from error
    except ValueError as error:
        raise SourceError("its name is not a valid path") from error


def read_text(path: str | os.PathLike[str]) -> str:
    """Configuration and the like, however an editor saved it."""
    return plain_text(decode_text(read_file(path, _TEXT_LIMIT)).characters)


def read_text_if_any(path: str | os.PathLike[str]) -> str:
    """For files that only add information, so that a missing or broken one does not stop the run."""
    try:
        return read_text(path)
    except SourceError:
        return ""
