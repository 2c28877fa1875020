"""A folder of files, and the command run in it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from click.testing import CliRunner

from detlint.cli import main

# Small sources with one finding each, on the last line.
BENCHMARK = "import torch\ntorch.backends.cudnn.benchmark = True\n"
POOL = "from torch import nn\npool = nn.MaxPool3d(3, stride=2)\n"
UNSEEDED = "import torch\nif __name__ == '__main__':\n    print(torch.rand(3))\n"
KERNEL = "__global__ void add(float* out, const float* in) {\n  atomicAdd(out, in[threadIdx.x]);\n}\n"
# Declares `kernel.cu`, on line 3.
SETUP = (
    "from setuptools import setup\nfrom torch.utils.cpp_extension import CUDAExtension\n"
    "setup(name='ops', ext_modules=[CUDAExtension('ops', ['kernel.cu'])])\n"
)
# A program whose seed is set in another file.
SEEDED_ELSEWHERE = {
    "utils.py": "import torch\n\ndef prepare():\n    torch.manual_seed(0)\n",
    "train.py": "import torch\nimport utils\n\nif __name__ == '__main__':\n    utils.prepare()\n    torch.rand(3)\n",
}
UTILS_WITHOUT_SEED = "def prepare():\n    pass\n"


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Workspace:
    def __init__(self, root: Path, files: Mapping[str, str | bytes] | None = None) -> None:
        self.root = root
        self.write(files or {})

    def write(self, files: Mapping[str, str | bytes]) -> None:
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)

    @contextmanager
    def entered(self, folder: str = ".") -> Iterator[None]:
        before = os.getcwd()
        os.chdir(self.root / folder)
        try:
            yield
        finally:
            os.chdir(before)

    def run(self, *args: str, stdin: str | bytes | None = None, folder: str = ".", **env: str) -> Result:
        """In this process."""
        with self.entered(folder):
            result = CliRunner().invoke(main, args, input=stdin, env={"NO_COLOR": None, "FORCE_COLOR": None, **env})
        assert "internal error" not in result.stderr, result.stderr
        return Result(result.exit_code, result.stdout, result.stderr)

    def findings(self, *args: str, **options: Any) -> list[dict[str, Any]]:
        result = self.run("--format", "json", *args, **options)
        assert result.status in (0, 1), result.err
        return list(json.loads(result.out)["findings"])

    def places(self, *args: str, **options: Any) -> list[str]:
        """Each finding as `path:line CODE`."""
        return [f"{found['path']}:{found['line']} {found['code']}" for found in self.findings(*args, **options)]

    def paths(self, *args: str, **options: Any) -> list[str]:
        return [found["path"] for found in self.findings(*args, **options)]

    def spawn(self, *command: str, **options: Any) -> Result:
        """Another program, with this environment's commands first on the path."""
        path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
        # Run from a git hook, the tests must not act on the outer repository.
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        env = {**inherited, "PATH": path, **options.pop("env", {})}
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True, timeout=900, **options)
        return Result(done.returncode, done.stdout, done.stderr)

    def commit(self) -> None:
        identity = "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
        for command in ("init", "-q"), ("add", "."), (*identity, "commit", "-q", "--no-verify", "-m", "Add files"):
            result = self.spawn("git", *command)
            assert result.status == 0, result.err


def notebook(*cells: str | None, **layout: Any) -> str:
    """None stands for a markdown cell."""
    entries = [
        {"cell_type": "markdown", "metadata": {}, "source": ["# Title"]}
        if cell is None
        else {"cell_type": "code", "metadata": {}, "outputs": [], "source": cell.splitlines(keepends=True)}
        for cell in cells
    ]
    return json.dumps({"cells": entries, "metadata": {}, "nbformat": 4, "nbformat_minor": 5}, **{"indent": 1, **layout})
