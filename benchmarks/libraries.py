"""The pinned libraries that the benchmarks read, and the environments that they run in."""

from __future__ import annotations

import subprocess
import sys
import zipfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
WORK = REPOSITORY / "build" / "benchmarks"
PINNED = {
    "timm": "1.0.32",
    "monai": "1.6.2",
    "torch-geometric": "2.8.1",
    "ultralytics": "8.4.190",
    "transformers": "5.27.1",
}


def unpacked(name: str, work: Path) -> Path:
    """The folder that holds a library's wheel, unpacked. Nothing in it is installed or run."""
    folder = work / "libraries" / f"{name}-{PINNED[name]}"
    if not folder.is_dir():
        wheels = work / "wheels" / folder.name
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([*pip, "-d", str(wheels), f"{name}=={PINNED[name]}"], check=True)
        with zipfile.ZipFile(next(wheels.glob("*.whl"))) as wheel:
            wheel.extractall(folder)
        # Makes the folder a project of its own, wherever it lies.
        (folder / "detlint.toml").touch()
    return folder


def environment(name: str, work: Path, *requirements: str) -> Path:
    """The `bin` folder of a virtual environment. A requirement that is a folder is installed afresh each time."""
    folder = work / "environments" / name
    if not folder.is_dir():
        subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
    subprocess.run([str(folder / "bin" / "pip"), "install", "-q", *requirements], check=True)
    return folder / "bin"


def count_lines(folder: Path) -> int:
    return sum(path.read_bytes().count(b"\n") for path in folder.rglob("*.py"))
