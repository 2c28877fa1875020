"""Helpers for the tests of `confirm`."""

from __future__ import annotations

import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from detlint.runtime.confirm.job import NAMED_FLAGS, Flags, Input, ModelJob, Target
from detlint.runtime.confirm.results import Judgement, ModelReport

PRELUDE = "import torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
# A model from one expression over a trained tensor `x`.
APPLY = """
class Apply(nn.Module):
    def __init__(self, shape, function):
        super().__init__()
        self.x = nn.Parameter(torch.randn(shape))
        self.function = function

    def forward(self, scale):
        return self.function(self.x * scale)
"""


def write_model(folder: Path, source: str, name: str = "model.py") -> Path:
    file = folder / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(PRELUDE + textwrap.dedent(source), encoding="utf-8")
    return file


def line_of(file: Path, text: str) -> int:
    (number,) = [number for number, line in enumerate(file.read_text().splitlines(), 1) if text in line]
    return number


def confirm_here(
    file: Path, expression: str, *inputs: str, device: str = "none", flags: str | Flags = "default", repeats: int = 3
) -> ModelReport:
    """Does the child's work in this process, which saves importing torch for each case.

    The device "none" is `auto` on a machine without a GPU, whatever this machine has.
    """
    import torch

    from detlint.runtime.confirm.child.model import confirm_model

    chosen = NAMED_FLAGS[flags] if isinstance(flags, str) else flags
    job = ModelJob(
        Target(file, expression),
        tuple(map(Input.parse, inputs)),
        file.parent,
        device.replace("none", "auto"),
        chosen,
        repeats,
    )
    has_gpu = device == "cuda" and torch.cuda.is_available()
    # A thread's stack is free of pytest's frames, as the child's is.
    with (
        patch.object(sys, "path", sys.path[:]),
        patch.object(sys, "argv", sys.argv[:]),
        patch.object(torch.cuda, "is_available", lambda: has_gpu),
        ThreadPoolExecutor(1) as thread,
    ):
        try:
            return thread.submit(confirm_model, job).result()
        finally:
            sys.modules.pop(file.stem, None)


def confirm_expression(folder: Path, shape: tuple[int, ...], expression: str, **options: object) -> ModelReport:
    return confirm_here(write_model(folder, APPLY), f"Apply({shape}, lambda x: {expression})", "1", **options)


def only(report: ModelReport, name: str) -> Judgement:
    """By row, or by the name of a black box."""
    (judgement,) = [each for each in report.judgements if (each.row or each.op) == name]
    return judgement


def detlint(folder: Path, *arguments: str, gpu: bool = False, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "OMP_NUM_THREADS": "2", **({} if gpu else {"CUDA_VISIBLE_DEVICES": ""}), **variables}
    command = [sys.executable, "-m", "detlint", *arguments]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert "Traceback" not in result.stderr
    return result
