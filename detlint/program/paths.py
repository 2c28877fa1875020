"""Paths as the analysed program computes them, under a made-up root so that results are the same anywhere."""

from __future__ import annotations

import posixpath
import re

ROOT = "/<parent>/<project>"


def absolute(path: str) -> str:
    return posixpath.join(ROOT, path)


def candidates(path: str, folder: str) -> list[str]:
    """What a path may mean in the project: relative to the file that names it, or to the root."""
    bases = (absolute(folder), ROOT)
    full = dict.fromkeys(posixpath.normpath(posixpath.join(base, path.replace("\\", "/"))) for base in bases)
    return [each[len(ROOT) + 1 :] for each in full if (each + "/").startswith(ROOT + "/")]


def glob_pattern(pattern: str) -> re.Pattern[str]:
    escaped = re.sub(r"(?:\\\*){3,}", r"\\*", re.escape(pattern))
    pieces = escaped.replace(r"\*\*/", "(?:.+/)?").replace(r"\*\*", ".*").replace(r"\*", "[^/]*").replace(r"\?", "[^/]")
    return re.compile(pieces)
