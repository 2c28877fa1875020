"""flake8's format: one line for each finding."""

from __future__ import annotations

from detlint.report.model import Report
from detlint.report.terminal import SEVERITY_COLOURS, address, paint, visible


def render(report: Report) -> str:
    lines = []
    for finding in report.findings:
        code = paint(finding.code, report.colour, SEVERITY_COLOURS[finding.severity])
        # Without colour nothing else tells the findings that fail from those that do not.
        mark = " (note)" if finding.severity == "note" else ""
        lines.append(f"{paint(address(finding), report.colour)}: {code} {visible(finding.message)}{mark}\n")
    return "".join(lines)
