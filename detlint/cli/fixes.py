"""Hands over what `--fix` and `--diff` have made."""

from __future__ import annotations

import sys

from detlint.cli.streams import warn, write
from detlint.fixes.patch import patch
from detlint.fixes.writing import write_all
from detlint.lint.fixing import Fixed


def deliver(fixed: Fixed, as_patch: bool) -> None:
    if as_patch:
        write(b"".join(patch(*rewrite) for rewrite in fixed.rewrites), sys.stdout)
    else:
        write_all(fixed.rewrites)
    for notice in fixed.notices:
        warn(notice)
