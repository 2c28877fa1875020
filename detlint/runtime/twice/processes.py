"""Starts the command, and ends everything that it started."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from detlint.errors import DetlintError

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_OBEY_SIGTERM = 2.0
_SECONDS_TO_DIE = 10.0
_INTERRUPTS = {signal.SIGINT, signal.SIGTERM} | ({signal.SIGHUP} if os.name == "posix" else set())


@contextlib.contextmanager
def launched(command: Sequence[str], environment: Mapping[str, str], output: Path) -> Iterator[subprocess.Popen[bytes]]:
    others = _descendants(frozenset())
    with _adopting_orphans(), output.open("wb") as file:
        try:
            process = subprocess.Popen(
                command, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        except OSError as error:
            raise DetlintError(f"cannot run {command[0]!r}: {error.strerror}") from None
        try:
            yield process
        finally:
            with uninterrupted():
                _end_all(process, others)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds back a second Ctrl-C until the cleaning up is done."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def living_descendants() -> frozenset[int]:
    return _descendants(frozenset(), zombies=False)


def _end_all(process: subprocess.Popen[bytes], others: frozenset[int]) -> None:
    # torchrun gives each rank a session of its own, so the process group is not enough. SIGTERM comes first so that
    # multiprocessing's resource tracker can remove its semaphores.
    started = time.monotonic()
    signalled: set[int] = set()
    while time.monotonic() - started < _SECONDS_TO_DIE:
        process.poll()
        left = _descendants(others)
        if not left:
            break
        late = time.monotonic() - started > _SECONDS_TO_OBEY_SIGTERM
        for pid in left:
            with contextlib.suppress(OSError):
                if late or pid not in signalled:
                    os.kill(pid, signal.SIGKILL if late else signal.SIGTERM)
                    signalled.add(pid)
                if pid != process.pid:
                    os.waitpid(pid, os.WNOHANG)
        time.sleep(0.02)
    if sys.platform != "linux":
        # Orphans are not ours there, but most are still in the group.
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


@contextlib.contextmanager
def _adopting_orphans() -> Iterator[None]:
    """On Linux, a process whose parent has died becomes our child rather than init's, so it can still be found."""
    prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else lambda *_: 0
    prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _descendants(excluded: frozenset[int], zombies: bool = True) -> frozenset[int]:
    children: dict[int, list[int]] = {}
    for pid, parent, state in _process_table():
        if pid not in excluded and (zombies or not state.startswith("Z")):
            children.setdefault(parent, []).append(pid)
    found = children.pop(os.getpid(), [])
    for pid in found:
        found.extend(children.pop(pid, []))
    return frozenset(found)


def _process_table() -> Iterator[tuple[int, int, str]]:
    """Each process's id, parent and state."""
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, ValueError):
                state, parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[:2]
                yield int(name), int(parent), state.decode()
    else:
        with subprocess.Popen(["ps", "-A", "-o", "pid=,ppid=,stat="], stdout=subprocess.PIPE, text=True) as lister:
            rows = [line.split() for line in lister.communicate()[0].splitlines()]
        yield from ((int(row[0]), int(row[1]), row[2]) for row in rows if int(row[0]) != lister.pid)
