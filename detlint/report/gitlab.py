"""GitLab's code quality report."""

from __future__ import annotations

import json
from collections import Counter
from hashlib import sha256

from detlint.report.hosted import Host, with_cell
from detlint.report.model import Report
from detlint.sources.snippets import canonical, snippet

_SEVERITIES = {"error": "critical", "warning": "major", "note": "info"}


def render(report: Report) -> str:
    host, items = Host(report), []
    occurrences: Counter[tuple[str, str, str]] = Counter()
    for finding in report.findings:
        place = host.place(finding)
        # Equal fingerprints merge and a changed one looks new: hence a count, and no line number.
        identity = finding.code, place.path, canonical(snippet(finding, report.source(finding.path)))
        occurrences[identity] += 1
        items.append(
            {
                "description": f"{finding.code} {with_cell(finding.message, finding)}",
                "check_name": finding.code,
                "fingerprint": sha256(json.dumps([*identity, occurrences[identity]]).encode()).hexdigest(),
                "severity": _SEVERITIES[finding.severity],
                "location": {"path": place.path, "lines": {"begin": place.line, "end": place.end_line}},
            }
        )
    return json.dumps(items, indent=2) + "\n"
