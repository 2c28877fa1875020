"""Draws a seeded random sample of findings, to be read in context.

python benchmarks/sample.py --seed N [FOLDER]...     the pinned libraries, and any other projects
"""

from __future__ import annotations

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path

from libraries import PINNED, WORK, unpacked

SIZES = {"warnings and errors": 100, "notes": 50}


def findings(folder: Path) -> list[tuple[str, str]]:
    command = [sys.executable, "-m", "detlint", "--no-cache", "--format", "json", "."]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"detlint failed on {folder}: {done.stderr[-500:]}")
    return [
        (
            "notes" if row["severity"] == "note" else "warnings and errors",
            f"{folder / row['path']}:{row['line']}: {row['code']} {row['message']}"
            + "".join(f"\n      via {step['path']}:{step['line']}: {step['label']}" for step in row["trace"]),
        )
        for row in json.loads(done.stdout)["findings"]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--work", type=Path, default=WORK, help="where the wheels are kept")
    options = parser.parse_args()
    folders = [*(unpacked(name, options.work.resolve()) for name in PINNED), *options.folders]
    rows = [row for folder in folders for row in findings(folder)]
    generator = random.Random(options.seed)
    for kind, size in SIZES.items():
        population = [text for own, text in rows if own == kind]
        sample = generator.sample(population, min(size, len(population)))
        print(f"# {len(sample)} of {len(population)} {kind}")
        for number, text in enumerate(sorted(sample), 1):
            print(f"{number:3}. {text}")


if __name__ == "__main__":
    main()
