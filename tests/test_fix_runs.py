"""Fixed programs repeat: each is run in separate processes, and their output is compared."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from cases import Case, load_cases
from workspace import Workspace

pytest.importorskip("torch")

FIXABLE = [case for case in load_cases() if case.fixable]
# Starting torch takes seconds, so of the programs that need it one of each kind is run.
WITH_TORCH = {
    "three-line-unseeded-script",
    "late-seed-draw-at-import-of-another-module",
    "seed-function-imported-but-never-called",
    "spawn-seeded-in-the-parent-only",
    "random-is-numpys-in-the-entry-point",
}
RUN = [case for case in FIXABLE if case.name in WITH_TORCH or not any("torch" in t for t in case.files.values())]


def outputs(root: Path, command: str) -> list[bytes]:
    """Of two runs with different hash seeds."""
    runs = [
        subprocess.Popen(
            [sys.executable, *shlex.split(command)],
            cwd=root,
            env={**os.environ, "PYTHONHASHSEED": hash_seed},
            stdout=subprocess.PIPE,
        )
        for hash_seed in ("1", "2")
    ]
    printed = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0] and all(printed)
    return printed


@pytest.mark.parametrize("case", FIXABLE, ids=lambda case: case.name)
def test_fixing_leaves_no_warning_and_settles(case: Case, tmp_path: Path) -> None:
    case.lay_out(tmp_path)
    workspace = Workspace(tmp_path)
    assert any(finding["fixable"] for finding in workspace.findings())
    assert workspace.run("--fix").status == 0
    assert workspace.run("--diff")[:2] == (0, "")


@pytest.mark.parametrize("case", RUN, ids=lambda case: case.name)
def test_the_fixed_program_repeats(case: Case, tmp_path: Path) -> None:
    case.lay_out(tmp_path)
    Workspace(tmp_path).run("--fix")
    first, second = outputs(tmp_path, case.run or "")
    assert first == second


def test_unsafe_fixes_make_other_sources_repeat(tmp_path: Path) -> None:
    program = """\
import random
import numpy as np

def noise():
    return np.random.default_rng().random()

if __name__ == "__main__":
    words = list(set("the quick brown fox jumps over a lazy dog".split()))
    print(words[:5], random.SystemRandom().random(), random.Random().random())
    print(noise() == noise(), noise())
"""
    workspace = Workspace(tmp_path, {"main.py": program})
    assert len(set(outputs(tmp_path, "main.py"))) == 2
    assert workspace.run("--fix", "--unsafe-fixes").status == 0
    first, second = outputs(tmp_path, "main.py")
    assert first == second and b"False" in first


def test_processes_repeat_without_sharing_a_stream(tmp_path: Path) -> None:
    program = """\
import multiprocessing
import random

def actor(worker_id):
    print(random.random())

if __name__ == "__main__":
    for number in range(2):
        process = multiprocessing.Process(target=actor, args=(number,))
        process.start()
        process.join()
"""
    Workspace(tmp_path, {"main.py": program}).run("--fix")
    first, second = outputs(tmp_path, "main.py")
    assert first == second and len(set(first.split())) == 2
