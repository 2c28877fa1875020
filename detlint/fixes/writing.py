"""Replaces files so that a failure leaves each of them whole, and if possible all of them as they were."""

from __future__ import annotations

import contextlib
import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from detlint.errors import DetlintError


class Rewrite(NamedTuple):
    # The file itself, not a link to it, relative to the working folder.
    path: str
    before: bytes
    after: bytes


def write_all(rewrites: Sequence[Rewrite]) -> None:
    """A fix may span files, so none is replaced until all are ready. Raises DetlintError."""
    staged: list[str] = []
    done = 0
    try:
        for rewrite in rewrites:
            with _reporting(rewrite, done):
                _stage(rewrite, staged)
        for rewrite in rewrites:
            with _reporting(rewrite, done), open(rewrite.path, "rb") as file:
                if file.read() != rewrite.before:
                    raise OSError(0, "it changed while detlint was running")
        for rewrite, temporary in zip(rewrites, staged, strict=True):
            with _reporting(rewrite, done):
                os.replace(temporary, rewrite.path)
            done += 1
    finally:
        for temporary in staged[done:]:
            with contextlib.suppress(OSError):
                os.unlink(temporary)


@contextlib.contextmanager
def _reporting(rewrite: Rewrite, done: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        state = "the files before it were fixed" if done else "no file was changed"
        raise DetlintError(f"{rewrite.path}: cannot fix: {(error.strerror or 'failed').lower()}; {state}") from error


def _stage(rewrite: Rewrite, staged: list[str]) -> None:
    status = os.stat(rewrite.path)
    # Replacing needs only a writable folder, and the superuser may write anything: neither is the user's wish.
    if not status.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH) or not os.access(rewrite.path, os.W_OK):
        raise OSError(0, "the file is read-only")
    handle, temporary = tempfile.mkstemp(prefix=".detlint-", suffix=".tmp", dir=os.path.dirname(rewrite.path) or ".")
    staged.append(temporary)
    with os.fdopen(handle, "wb") as file:
        file.write(rewrite.after)
        file.flush()
        os.fsync(file.fileno())
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(temporary, status.st_uid, status.st_gid)
    os.chmod(temporary, stat.S_IMODE(status.st_mode))
