"""A unified diff that `git apply` and `patch -p1` take."""

from __future__ import annotations

import difflib
import os
import re

_NEEDS_QUOTING = re.compile(rb'["\\\x00-\x1f\x7f]')


def patch(path: str, before: bytes, after: bytes) -> bytes:
    """As bytes, because the lines must match the file's whatever its encoding and line ends are."""
    old, new = (_name(side + os.fsencode(path)) for side in (b"a/", b"b/"))
    lines = difflib.diff_bytes(difflib.unified_diff, _lines(before), _lines(after), old, new)
    return b"".join(line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines)


def _lines(data: bytes) -> list[bytes]:
    """As git counts them: a lone CR ends no line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _name(name: bytes) -> bytes:
    if _NEEDS_QUOTING.search(name):
        return b'"' + _NEEDS_QUOTING.sub(lambda match: b"\\%03o" % match[0][0], name) + b'"'
    return name + b"\t" if b" " in name else name
