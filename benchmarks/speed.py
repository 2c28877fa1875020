"""Times detlint beside flake8, TorchFix and ruff, and holds it to its targets. Exits 1 if one is missed.

python benchmarks/speed.py [--work FOLDER] [--repeats N] [--skip-torchfix]
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from libraries import REPOSITORY, WORK, count_lines, environment, unpacked

JOBS = "2"
SCRIPT = "import torch\n\nmodel = torch.nn.Linear(4, 2)\nprint(model(torch.rand(3, 4)))\n"


class Row(NamedTuple):
    case: str
    measured: str
    ratio: float
    of: str
    target: float | None = None


def seconds(command: list[object], folder: Path) -> float:
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, check=False)
    if done.returncode not in (0, 1) or b"Traceback" in done.stderr:
        sys.exit(f"{command[0]} failed: {done.stderr.decode()[-500:]}")
    return time.perf_counter() - start


def peak_megabytes(command: list[object], folder: Path) -> float:
    """Resident memory summed over all processes, so shared pages count more than once."""
    process = psutil.Popen(list(map(str, command)), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    peak = 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    return peak / 1e6


def generate(folder: Path, files: int, entries: int, depth: int) -> None:
    """Programs that each import one of many model files and descend one shared chain of calls."""
    for index in range(files):
        (folder / f"model_{index}.py").write_text(
            "import torch.nn.functional as F\nfrom torch import nn\n\n\n"
            f"class Net(nn.Module):\n    def __init__(self, width={index + 1}):\n        super().__init__()\n"
            "        self.conv = nn.Conv3d(3, width, 3)\n        self.pool = nn.MaxPool3d(3, 2)\n\n"
            "    def forward(self, x):\n        return F.interpolate(self.pool(self.conv(x)), 8, mode='trilinear')\n"
        )
    steps = [f"def step_{i}(x):\n    return step_{i + 1}(x + torch.rand(1))\n\n\n" for i in range(depth)]
    (folder / "chain.py").write_text("import torch\n\n\n" + "".join(steps) + f"def step_{depth}(x):\n    return x\n")
    for index in range(entries):
        (folder / f"train_{index}.py").write_text(
            f"import torch\nfrom chain import step_0\nfrom model_{index % files} import Net\n\n"
            "if __name__ == '__main__':\n    Net().cuda()(step_0(torch.ones(1))).sum().backward()\n"
        )


def measure(work: Path, repeats: int, with_torchfix: bool) -> Iterator[Row]:
    def median(run: Callable[[], float], times: int = repeats) -> float:
        return statistics.median(run() for _ in range(times))

    def in_turns(*runs: tuple[list[str | Path], Path], times: int = repeats) -> Iterator[float]:
        """Their medians. A machine that slows down affects them all."""
        turns = [[seconds(command, folder) for command, folder in runs] for _ in range(times)]
        return map(statistics.median, zip(*turns, strict=True))

    own = environment("detlint", work, str(REPOSITORY))
    # Apart from detlint, so that flake8 does not load its plugin.
    others = environment("others", work, "flake8==7.5.0", "ruff==0.17.8")
    detlint = [own / "detlint", "--jobs", JOBS]
    timm = unpacked("timm", work)

    flake8 = median(lambda: seconds([others / "flake8", "--isolated", "--jobs", JOBS, "."], timm))
    yield Row("timm, flake8", f"{flake8:.2f} s", 1, "flake8")
    ruff = median(
        lambda: seconds([others / "ruff", "check", "--isolated", "--no-cache", "--no-respect-gitignore"], timm)
    )
    yield Row("timm, ruff", f"{ruff:.2f} s", ruff / flake8, "flake8")
    if with_torchfix:
        torchfix = seconds([environment("torchfix", work, "torchfix==0.7.0") / "torchfix", "--jobs", JOBS, "."], timm)
        yield Row("timm, TorchFix (one run)", f"{torchfix:.2f} s", torchfix / flake8, "flake8")

    cold = median(lambda: seconds([*detlint, "--no-cache", "."], timm))
    yield Row("timm, no cache", f"{cold:.2f} s", cold / flake8, "flake8", 0.4)
    shutil.rmtree(timm / ".detlint_cache", ignore_errors=True)
    seconds([*detlint, "."], timm)
    warm = median(lambda: seconds([*detlint, "."], timm))
    yield Row("timm, nothing changed", f"{warm:.2f} s", warm / flake8, "flake8", 0.04)

    edited = timm / "timm" / "models" / "resnet.py"
    original = edited.read_text(encoding="utf-8")

    def after_an_edit() -> float:
        edited.write_text(f"{original}\n\ndef added():\n    return print({time.time_ns()})\n", encoding="utf-8")
        return seconds([*detlint, "."], timm)

    try:
        again = median(after_an_edit)
    finally:
        edited.write_text(original, encoding="utf-8")
    yield Row("timm, one file edited", f"{again:.2f} s", again / flake8, "flake8", 0.12)

    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "train.py").write_text(SCRIPT)
        commands = ([*detlint, "--no-cache", "train.py"], [own / "python", "-c", "import libcst"])
        small, libcst = in_turns(*((command, Path(name)) for command in commands), times=5 * repeats)
    yield Row("one small script", f"{small:.2f} s", small / libcst, "`import libcst`", 2)

    transformers = unpacked("transformers", work)
    beside, large = in_turns(*(([*detlint, "--no-cache", "."], each) for each in (timm, transformers)))
    per_line = (large / count_lines(transformers)) / (beside / count_lines(timm))
    yield Row("transformers, no cache", f"{large:.2f} s", per_line, f"timm ({beside:.2f} s), per line", 1.3)
    memory = peak_megabytes([*detlint, "--no-cache", "."], transformers)
    yield Row("transformers, all processes", f"{memory:.0f} MB", memory / 1000, "1 GB", 1)

    def generated(**size: int) -> float:
        with tempfile.TemporaryDirectory() as name:
            generate(Path(name), **size)
            return median(lambda: seconds([*detlint, "--no-cache", "."], Path(name)))

    base = {"files": 200, "entries": 20, "depth": 100}
    unit = generated(**base)
    for key, label in (("files", "files"), ("entries", "entry points"), ("depth", "call depth")):
        tenfold = generated(**{**base, key: 10 * base[key]})
        yield Row(f"ten times the {label}", f"{tenfold:.2f} s", tenfold / unit, f"the base project ({unit:.2f} s)", 12)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--work", type=Path, default=WORK, help="where wheels and environments are kept")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--skip-torchfix", action="store_true", help="it takes minutes")
    options = parser.parse_args()
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}, median of {options.repeats}\n")
    print("| Case | Measured | Ratio | To | Target |\n|---|---|---|---|---|")
    missed = False
    for row in measure(options.work.resolve(), options.repeats, not options.skip_torchfix):
        is_missed = row.target is not None and row.ratio > row.target
        missed |= is_missed
        target = "" if row.target is None else f"{row.target}{' MISSED' if is_missed else ''}"
        print(f"| {row.case} | {row.measured} | {row.ratio:.3f} | {row.of} | {target} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
