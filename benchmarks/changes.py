"""Shows which findings appear and vanish on the pinned libraries between two revisions of detlint.

python benchmarks/changes.py OLD [NEW] [--library NAME]...     NEW defaults to the working tree
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from libraries import PINNED, REPOSITORY, WORK, unpacked

Place = tuple[str, int, int, str, str]


def export(revision: str | None, folder: Path) -> Path:
    if revision is None:
        return REPOSITORY
    archive = subprocess.run(["git", "archive", revision], cwd=REPOSITORY, capture_output=True, check=False)
    if archive.returncode:
        sys.exit(f"no revision {revision!r}: {archive.stderr.decode().strip()}")
    folder.mkdir()
    subprocess.run(["tar", "x", "-C", str(folder)], input=archive.stdout, check=True)
    return folder


def findings(checkout: Path, library: Path) -> dict[Place, str]:
    """A change of severity shows as one finding gone and one new; a change of wording does not show."""
    command = [sys.executable, "-m", "detlint", "--no-cache", "--format", "json", "."]
    environment = {**os.environ, "PYTHONPATH": str(checkout)}
    done = subprocess.run(command, cwd=library, env=environment, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"detlint failed on {library.name}: {done.stderr[-500:]}")
    rows = json.loads(done.stdout)["findings"]
    return {(row["path"], row["line"], row["column"], row["code"], row["severity"]): row["message"] for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--library", action="append", choices=PINNED, help="default: all")
    parser.add_argument("--work", type=Path, default=WORK, help="where the wheels are kept")
    options = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as name:
        checkouts = export(options.old, Path(name, "old")), export(options.new, Path(name, "new"))
        for library in options.library or PINNED:
            old, new = (findings(checkout, unpacked(library, options.work.resolve())) for checkout in checkouts)
            for place in sorted(old.keys() ^ new.keys()):
                path, line, column, code, severity = place
                sign = "+" if place in new else "-"
                counts[code, sign] += 1
                print(f"{sign} {path}:{line}:{column}: {code} {severity}: {new.get(place) or old[place]}")
    for code in sorted({code for code, _ in counts}):
        print(f"{code}: {counts[code, '+']} appear, {counts[code, '-']} vanish")
    if not counts:
        print("No finding appears or vanishes.")


if __name__ == "__main__":
    main()
