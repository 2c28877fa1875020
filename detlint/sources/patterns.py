"""Path patterns in the syntax of `.gitignore`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache

_NOT_LITERAL = re.compile(r"\[.*\]|\\.|[*?/\[\s]")


class Patterns:
    """Compiles a pattern only once a path holds its longest literal part: most of a stock `.gitignore` never is."""

    def __init__(self, lines: Iterable[str]) -> None:
        kept = [line for line in lines if line.strip() and not line.startswith("#")]
        self._last_first = [(max(_NOT_LITERAL.split(line.lstrip("!")), key=len), line) for line in reversed(kept)]

    def verdict(self, path: str) -> bool | None:
        """True if matched, False if taken back by a `!` pattern, None if not mentioned. A folder's path ends in `/`."""
        for literal, line in self._last_first:
            if literal in path and _names(line, path):
                return not line.startswith("!")
        return None

    def covers(self, path: str) -> bool:
        """Whether `path`, or a folder above it, is matched."""
        if not self._last_first:
            return False
        folders = (path[: slash.end()] for slash in re.finditer("/", path))
        return any(self.verdict(candidate) for candidate in (*folders, path))


def _names(line: str, path: str) -> bool:
    """Whether the pattern names `path` itself, and not merely a folder above it."""
    pattern = line.removeprefix("!")
    if pattern.rstrip().endswith("/"):
        if not path.endswith("/"):
            return False
        pattern = pattern.rstrip().removesuffix("/")
    path = path.removesuffix("/")
    if "/" not in pattern:
        path = path.rpartition("/")[2]
    elif "**" not in pattern and path.count("/") != pattern.lstrip("/").count("/"):
        return False
    regex = _compiled(pattern)
    return regex is not None and regex.search(path) is not None


@cache
def _compiled(pattern: str) -> re.Pattern[str] | None:
    import warnings

    from pathspec import GitIgnoreSpec

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # `re` warns about sets such as `[[:alpha:]]`.
            compiled = GitIgnoreSpec.from_lines([pattern]).patterns
    except (ValueError, re.error):
        return None  # Git, too, lets a malformed pattern match nothing.
    regex: re.Pattern[str] | None = getattr(compiled[0], "regex", None) if compiled else None
    return regex
