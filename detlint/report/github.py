"""Workflow commands that GitHub Actions turns into annotations."""

from __future__ import annotations

from detlint.findings import SEVERITIES, Finding
from detlint.report.hosted import Host
from detlint.report.model import Report
from detlint.report.terminal import address, visible

_LEVELS = {"error": "error", "warning": "warning", "note": "notice"}


def render(report: Report) -> str:
    host = Host(report)
    # GitHub shows only the first few, so the gravest lead.
    findings = sorted(report.findings, key=lambda finding: -SEVERITIES.index(finding.severity))
    return "".join(_command(finding, host) for finding in findings)


def _command(finding: Finding, host: Host) -> str:
    place = host.place(finding)
    properties = {"file": place.path, "line": place.line, "endLine": place.end_line}
    if place.columns and place.line == place.end_line:
        properties["col"], properties["endColumn"] = place.columns
    properties["title"] = f"{finding.code} {finding.name}"
    listed = ",".join(f"{key}={_property(str(value))}" for key, value in properties.items())
    lines = [f"{address(finding)}: {finding.code} {finding.message}"]
    lines += [f"via {address(step)}: {step.label}" for step in finding.trace]
    message = _data("\n".join([*lines, finding.help]).rstrip("\n"))
    return f"::{_LEVELS[finding.severity]} {listed}::{message}\n"


def _data(text: str) -> str:
    return visible(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
