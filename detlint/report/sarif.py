"""SARIF 2.1.0, as GitHub code scanning reads it."""

from __future__ import annotations

import json
import os
import re
from typing import Any
from urllib.parse import quote

from detlint.catalogue.rules import Rule, rules
from detlint.findings import Finding, Step
from detlint.report.hosted import Host, with_cell
from detlint.report.model import Report
from detlint.version import __version__

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


def render(report: Report) -> str:
    host, codes = Host(report), sorted({finding.code for finding in report.findings})
    driver = {"name": "detlint", "version": __version__, "rules": [_rule(rules()[code]) for code in codes]}
    results = [_result(finding, codes.index(finding.code), host) for finding in report.findings]
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": results}
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(rule: Rule) -> dict[str, Any]:
    page = rule.page()
    return {
        "id": rule.code,
        "name": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": _first_paragraph(page)[:1024] or rule.summary},
        "help": {"text": page, "markdown": page},
        "defaultConfiguration": {"level": rule.severity},
        "properties": {"tags": ["reproducibility"]},
    }


def _first_paragraph(page: str) -> str:
    section = re.search(r"(?ms)^## [^\n]*\n+(.*?)(?:\n\n|\Z)", page)
    return " ".join(section[1].split()) if section else ""


def _result(finding: Finding, rule_index: int, host: Host) -> dict[str, Any]:
    result = {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(f"{with_cell(finding.message, finding)}\n{finding.help}".rstrip()),
        "locations": [_location(finding, host)],
    }
    if finding.trace:
        steps = [
            {"location": {**_location(step, host), "message": _message(with_cell(step.label, step))}}
            for step in finding.trace
        ]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _message(text: str) -> dict[str, str]:
    """In a SARIF message `{0}` is a placeholder and `[text](1)` a link."""
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": re.sub(r"([\\\[\]])", r"\\\1", text) if "](" in text else text}


def _location(item: Finding | Step, host: Host) -> dict[str, Any]:
    place = host.place(item)
    region = {"startLine": place.line, "endLine": place.end_line}
    if place.columns:
        region["startColumn"], region["endColumn"] = place.columns
    return {"physicalLocation": {"artifactLocation": {"uri": quote(os.fsencode(place.path))}, "region": region}}
