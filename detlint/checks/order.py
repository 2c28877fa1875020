"""DET501, DET502, DET504 and DET505: results that depend on an arbitrary order or on timing."""

from __future__ import annotations

import re
from collections.abc import Iterator

from detlint.checks.evidence import Evidence
from detlint.checks.observation import Observation
from detlint.findings import Severity
from detlint.program.entry_points import is_build_script
from detlint.program.events import Event
from detlint.program.models.order import AS_KEYS, FIRST
from detlint.program.values import Mark

_SERIES = re.compile(r"(?i)ckpt|checkpoint|\.pth?\b|epoch|latest")
_ONE_KIND = re.compile(r"glob\(| if ")
_FILE_ORDER = "file-system order, which differs between copies of the data"
_SORT = "Wrap it in `sorted(...)`. That changes the order once, and with it any split or label derived from it."


def check(evidence: Evidence) -> Iterator[Observation]:
    run = evidence.run
    escaped = {event.details["mark"] for event in run.of("escape")}
    for event in run.of("unordered"):
        mark: Mark = event.details["mark"]
        code = {"listing": "DET501", "set": "DET502", "completion": "DET504"}[event.name]
        if is_build_script(evidence.codebase.file(event.site.path)):
            continue
        if mark.used is not None and not _is_harmless(evidence, event):
            yield _used(evidence, code, event, mark.used)
        elif mark in escaped:
            message = f"{evidence.quote(event.site)} is returned in {_FILE_ORDER}"
            yield evidence.observe(code, event, message, _SORT, "note", repair={"kind": "sort"})
    for event in run.of("out-of-order"):
        message = "`in_order=False` yields batches as the workers finish them, so their order differs between runs"
        yield evidence.observe("DET504", event, message, "Remove `in_order=False`.")
    for event in run.of("early-copy"):
        if event.details["mark"].used:
            message = f"{evidence.quote(event.site)} is read before a synchronise, so the copy may not have finished"
            yield evidence.observe(
                "DET505", event, message, "Drop `non_blocking=True`, or call `torch.cuda.synchronize()` first."
            )


def _is_harmless(evidence: Evidence, event: Event) -> bool:
    if event.name == "set":
        is_restarted = evidence.run.of("restart") and any(
            e.name == "PYTHONHASHSEED" for e in evidence.run.of("setting")
        )
        return event.details["collection"].single or bool(is_restarted and event.details["elements"] != "objects")
    folders = event.details["mark"].data
    return folders is not None and not folders.marks


def _search(evidence: Evidence, event: Event, use: Event) -> str:
    """The text of a search for one kind of file, which usually expects one match. Checkpoints come in series."""
    if use.name != FIRST or use.stack is not event.stack:
        return ""
    text = evidence.text(event.site._replace(column=1, end_line=use.site.end_line, end_column=1000))
    return text if _ONE_KIND.search(text) and not _SERIES.search(text) else ""


def _used(evidence: Evidence, code: str, event: Event, use: Event) -> Observation:
    quoted = evidence.quote(event.site)
    trace = (*evidence.trace(event), (use.site.path, use.site.line, f"the order matters here: {use.name}"))
    worst = max((event, use), key=lambda each: each.mode.level)
    if code == "DET501":
        search = _search(evidence, event, use)
        if "next(" in search:
            return Observation(code, event.site, None)
        message = f"{quoted} gives {_FILE_ORDER}, and is {use.name} unsorted"
        message += "" if use.site.path == event.site.path else f" in {use.site.path.rpartition('/')[2]}"
        severity: Severity | None = "note" if search or use.name == AS_KEYS else None
        return evidence.observe(code, worst, message, _SORT, severity, event.site, trace=trace, repair={"kind": "sort"})
    if code == "DET504":
        message = f"{quoted} yields results as they finish, and they are {use.name} in that order"
        return evidence.observe(
            code, worst, message, "Use the ordered `map`, or sort by a key.", site=event.site, trace=trace
        )
    elements = event.details["elements"]
    if elements is None:
        # A tensor holds numbers, and one element is usually taken from a set because it is the only one.
        if use.name == FIRST or use.name.endswith(("tensor`", "Tensor`")) or quoted.endswith(".pop()`"):
            return Observation(code, event.site, None)
        message = f"{quoted} takes the order of a set, which is then {use.name}; for strings it changes in every run"
    else:
        message = (
            f"{quoted} takes the order of a set of {elements}, which changes in every run, and it is then {use.name}"
        )
    repair = {"kind": "sort-set"} if elements in ("strings", "paths") else None
    return evidence.observe(
        code, worst, message, _SORT, None if elements else "note", event.site, trace=trace, repair=repair
    )
