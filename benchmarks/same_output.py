"""Checks on the pinned libraries that shortcuts, cache, job count and hash seed leave the output as it is.

python benchmarks/same_output.py [--library NAME]...     exits 1 on a difference
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from libraries import PINNED, WORK, unpacked

# For each library, a file that many others import.
SHARED = {
    "timm": "timm/layers/helpers.py",
    "monai": "monai/utils/misc.py",
    "torch-geometric": "torch_geometric/utils/_scatter.py",
    "ultralytics": "ultralytics/utils/ops.py",
    "transformers": "transformers/pytorch_utils.py",
}


def output(folder: Path, *flags: str, **variables: str) -> bytes:
    command = [sys.executable, "-m", "detlint", "--format", "json", *flags, "."]
    done = subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True, check=False)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"detlint failed: {done.stderr.decode()[-500:]}")
    return done.stdout


def comparisons(folder: Path, shared: Path) -> dict[str, bool]:
    cold = output(folder, "--jobs", "2", PYTHONHASHSEED="1")
    plain = output(folder, "--jobs", "1", "--no-cache", DETLINT_NO_SHORTCUTS="1", PYTHONHASHSEED="2")
    results = {"no shortcuts, one job": plain == cold, "warm": output(folder) == cold}
    text = shared.read_text(encoding="utf-8")
    shared.write_text(text.replace("\ndef ", "\n\ndef ") + "\nimport random\nrng = random.Random()\n", encoding="utf-8")
    results["edited"] = output(folder) == output(folder, "--no-cache") != cold
    shared.unlink()
    results["deleted"] = output(folder) == output(folder, "--no-cache")
    # With a new last line, so that the answer is not simply the first one, from the cache.
    shared.write_text(text + "\n", encoding="utf-8")
    results["added"] = output(folder) == cold
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--library", action="append", choices=PINNED, help="default: all")
    parser.add_argument("--work", type=Path, default=WORK, help="where the wheels are kept")
    options = parser.parse_args()
    differs = False
    for library in options.library or PINNED:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name, "project")
            shutil.copytree(unpacked(library, options.work.resolve()), folder, ignore=shutil.ignore_patterns(".*"))
            results = comparisons(folder, folder / SHARED[library])
        print(library, *(f"{case}: {'same' if same else 'DIFFERENT'};" for case, same in results.items()), flush=True)
        differs |= not all(results.values())
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
