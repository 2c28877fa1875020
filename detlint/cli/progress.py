"""A progress bar, for long runs in a terminal."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from detlint.cli.streams import is_terminal

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


class _Bar:
    def __init__(self, colour: bool) -> None:
        self._colour = colour
        self._next_draw = time.monotonic() + _QUIET_SECONDS
        self._progress: Progress | None = None

    def update(self, done: int, total: int) -> None:
        if time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + _REDRAW_SECONDS
        self._progress = self._progress or self._start()
        self._progress.update(self._progress.task_ids[0], completed=done, total=total, refresh=True)

    def close(self) -> None:
        if self._progress:
            self._progress.stop()

    def _start(self) -> Progress:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        console = Console(stderr=True, color_system="auto" if self._colour else None)
        # No refreshing thread: the analysis may fork.
        columns = "Reading", BarColumn(), MofNCompleteColumn(), "files"
        progress = Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        progress.add_task("", total=None)
        progress.start()
        return progress


@contextmanager
def progress_bar(colour: bool) -> Iterator[Callable[[int, int], None] | None]:
    """Gives the function to call with the files done and their total, or None if nobody is watching."""
    if not is_terminal(sys.stderr):
        yield None
        return
    bar = _Bar(colour)
    try:
        yield bar.update
    finally:
        bar.close()
