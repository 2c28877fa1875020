"""Each finding with its source, its chain of calls and its remedy."""

from __future__ import annotations

import unicodedata
from collections.abc import Hashable, Iterator, Sequence

from detlint.findings import Finding, has_unsafe_fix
from detlint.report.model import Report
from detlint.report.terminal import SEVERITY_COLOURS, address, paint, visible

# Characters shown on each side of the start of a finding, so that a generated line does not fill the screen.
_REACH = 100


def render(report: Report) -> str:
    groups: dict[Hashable, list[Finding]] = {}
    for index, finding in enumerate(report.findings):
        key = (finding.path, finding.code, finding.severity, finding.group, finding.help) if finding.group else index
        groups.setdefault(key, []).append(finding)
    return "\n".join("".join(f"{line}\n" for line in _block(group, report)) for group in groups.values())


def _block(group: Sequence[Finding], report: Report) -> Iterator[str]:
    """One finding, or the atomics of one kernel, which share their chain and remedy."""
    first = group[0]
    label = paint(f"{first.code} {first.severity}", report.colour, SEVERITY_COLOURS[first.severity])
    yield f"{paint(address(first), report.colour)}: {label}: {visible(first.message)}"
    gutter = len(str(max(finding.line for finding in group)))
    yield from _excerpt(first, gutter, report)
    if len(group) > 1:
        yield f"  and {len(group) - 1} more in `{visible(first.group or '')}`:"
        for finding in group[1:]:
            yield from list(_excerpt(finding, gutter, report)) or [f"  {address(finding)}"]
    for step in first.trace:
        yield f"  via {address(step)}: {visible(step.label)}"
    if first.help:
        yield f"  {paint('help:', report.colour)} {visible(first.help)}"
    if first.fixable:
        yield f"  {paint('fix:', report.colour)} available with --fix"
    elif has_unsafe_fix(first):
        yield f"  {paint('fix:', report.colour)} available with --fix --unsafe-fixes"


def _excerpt(finding: Finding, gutter: int, report: Report) -> Iterator[str]:
    source = report.source(finding.path)
    line = source.written_line(source.text_line(finding.cell, finding.line)).rstrip() if source else ""
    if not line:
        return
    start = finding.column - 1
    end = min(finding.end_column - 1 if finding.end_line == finding.line else len(line), start + _REACH)
    before = ("..." if start > _REACH else "") + _shown(line[max(start - _REACH, 0) : start])
    marked = _shown(line[start:end])
    after = _shown(line[max(start, end) : start + _REACH]) + ("..." if len(line) > start + _REACH else "")
    carets = paint("^" * max(_width(marked), 1), report.colour, SEVERITY_COLOURS[finding.severity])
    yield f"  {finding.line:>{gutter}} | {before}{marked}{after}"
    yield f"  {'':>{gutter}} | {' ' * _width(before)}{carets}"


def _shown(text: str) -> str:
    return visible(text.replace("\t", "    "))


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 0 if unicodedata.combining(c) else 1 for c in text)
