"""Path patterns in the syntax of `.gitignore`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache

_NOT_LITERAL = re.compile(r"\[.*\]|\\.|[*?/\[\s]")
_BEYOND_FNMATCH = re.compile(r"\*\*|\\|\[\^|\[\[|\[[^\]]*$")


class Patterns:
    """Tries a pattern only on paths that hold its longest literal part, so most of a stock `.gitignore` is free."""

    def __init__(self, lines: Iterable[str]) -> None:
        kept = [line for line in lines if line.strip() and not line.startswith("#")]
        self._last_first = [(max(_NOT_LITERAL.split(line.lstrip("!")), key=len), line) for line in reversed(kept)]

    def verdict(self, path: str) -> bool | None:
        """True if matched, False if taken back by a `!` pattern, None if not mentioned. Folders end in `/`."""
        for literal, line in self._last_first:
            if literal in path and _names(line.removeprefix("!"), path):
                return not line.startswith("!")
        return None

    def covers(self, path: str, past: int = 0) -> bool:
        """Whether `path`, or a folder above it, is matched. Its first `past` characters are a folder to let through."""
        if not self._last_first:
            return False
        folders = (path[: slash.end()] for slash in re.finditer("/", path))
        return any(self.verdict(candidate) for candidate in (*folders, path) if len(candidate) > past)


def _names(pattern: str, path: str) -> bool:
    """Whether the pattern names `path` itself, and not merely a folder above it."""
    if not pattern.endswith("\\ "):
        pattern = pattern.rstrip(" ")
    if pattern.endswith("/") and not path.endswith("/"):
        return False
    pattern, path = pattern.removesuffix("/"), path.removesuffix("/")
    if "/" not in pattern:
        path = path.rpartition("/")[2]
    parts, globs = path.split("/"), pattern.removeprefix("/").split("/")
    if "**" not in globs and len(parts) != len(globs):
        return False
    # Importing pathspec takes longer than walking a few hundred files, so plain globs do without it.
    if not _BEYOND_FNMATCH.search(pattern):
        return all(map(fnmatchcase, parts, globs))
    regex = _compiled(pattern)
    if regex is None or not regex.search(path):
        return False
    # pathspec also matches everything below a matched folder.
    return len(globs) == 1 or globs[-1] == "**" or _names(globs[-1], path)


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
