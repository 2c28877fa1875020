"""Runs tasks in parallel where that pays, on a stack deep enough for the most nested input that is accepted."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")

_STACK_BYTES = 255 * 1024 * 1024
_RECURSION_LIMIT = 100_000
_work: Callable[[Any], Any] | None = None


def on_deep_stack(work: Callable[[], Result]) -> Result:
    results: list[Result] = []
    errors: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    limit, size = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
    sys.setrecursionlimit(max(limit, _RECURSION_LIMIT))
    try:
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join()
    finally:
        threading.stack_size(size)
    sys.setrecursionlimit(limit)
    if errors:
        raise errors[0]
    return results[0]


def can_fork() -> bool:
    """Workers take over the parent's memory, so there are none where forking is missing or unsafe."""
    if not sys.platform.startswith("linux") or threading.active_count() > 2:
        return False
    import multiprocessing

    return not multiprocessing.current_process().daemon


def run_all(
    work: Callable[[Task], Result], tasks: Sequence[Task], jobs: int, crashed: Callable[[Task], Result]
) -> Iterator[tuple[Task, Result]]:
    """Each task with its result, in any order. `crashed` stands in for a task that kills its process twice."""
    if jobs < 2 or len(tasks) < 2 or not can_fork():
        for start in range(0, len(tasks), 16):
            batch = tasks[start : start + 16]
            yield from zip(batch, on_deep_stack(lambda: [work(task) for task in batch]), strict=True)  # noqa: B023
        return
    count = len(tasks) // max(1, min(8, len(tasks) // (jobs * 8)))
    lost: list[Task] = []
    # The longest tasks come first, so each batch takes every n-th.
    yield from _in_pool(work, [tasks[start::count] for start in range(count)], jobs, lost)
    while lost:
        # With one worker, the first task that is lost again is the one that killed it.
        again, lost = lost, []
        yield from _in_pool(work, [[task] for task in again], 1, lost)
        if lost:
            yield lost[0], crashed(lost.pop(0))


def _in_pool(
    work: Callable[[Task], Result], batches: Sequence[Sequence[Task]], jobs: int, lost: list[Task]
) -> Iterator[tuple[Task, Result]]:
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    global _work
    _work = work
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_worker, (os.getpid(),))
    others = set(multiprocessing.active_children())
    try:
        futures = []
        for batch in batches:
            try:
                futures.append(pool.submit(_run_batch, batch))
            except BrokenProcessPool:
                break
        futures.reverse()
        for batch in batches:
            try:
                if not futures:
                    raise BrokenProcessPool
                results = futures.pop().result()
            except BrokenProcessPool:
                lost += batch
            else:
                yield from zip(batch, results, strict=True)
    except BaseException:
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        _work = None


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def leave_with_parent() -> None:
        while os.getppid() == parent:
            threading.Event().wait(1)
        os._exit(1)

    threading.Thread(target=leave_with_parent, daemon=True).start()


def _run_batch(batch: Sequence[Any]) -> list[Any]:
    work = _work
    assert work is not None
    return on_deep_stack(lambda: [work(task) for task in batch])
