"""Comments that silence findings, and DET002 for those that silence none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from detlint.catalogue.rules import rules
from detlint.config.codes import EVERY_RULE, code_prefix
from detlint.findings import Finding
from detlint.lint.files import FileReader
from detlint.lint.job import Job
from detlint.sources.lexing import native_comments, python_comments
from detlint.sources.source import Source

# Which `noqa` comments to honour. flake8 applies those on the reported line itself, and can switch all off.
NoqaMode = Literal["all", "other-lines", "none"]

_DIRECTIVE = r"""(?ix)
    (?:\#|//|/\*) [ \t]* (?:
        detlint: [ \t]* ignore (?P<file>-file)? (?![\w-]) (?: [ \t]* \[ (?P<words>[^\]\n]*) \]? )?
      | (?P<noqa>noqa) \b (?: :[ \t]* (?P<codes>(?:[A-Z]+[0-9]+|DET\b) (?:[, \t]+ (?:[A-Z]+[0-9]+|DET\b))* ) )?
    )
"""


@dataclass
class _Suppression:
    # The rule as the comment names it; empty if it names none, and so silences all.
    word: str
    noqa: bool
    # The lines that it speaks for, or None for the whole file.
    lines: range | None
    line: int
    column: int
    end_column: int
    used: bool = field(default=False, init=False)
    prefix: str = field(default=EVERY_RULE, init=False)
    # Why `word` is no rule.
    problem: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        try:
            self.prefix = code_prefix(self.word or EVERY_RULE)
        except ValueError as error:
            self.problem = str(error)

    def covers(self, code: str, lines: tuple[int, ...]) -> bool:
        # A comment for all rules would otherwise silence the report that it is unused.
        if self.problem or not code.startswith(self.prefix) or (code == "DET002" and self.prefix != code):
            return False
        return self.lines is None or any(line in self.lines for line in lines)


class Suppressions:
    def __init__(self, job: Job, files: FileReader, noqa: NoqaMode = "all") -> None:
        self._job = job
        self._files = files
        self._noqa = noqa
        self._by_path: dict[str, list[_Suppression]] = {}

    def silence(self, finding: Finding) -> bool:
        """Whether a comment silences the finding. Such a comment then counts as used."""
        # A formatter moves a trailing comment to the closing bracket, so the last line counts too.
        places: list[tuple[str, tuple[int, ...]]] = [(finding.path, (finding.line, finding.end_line))]
        if finding.code == "DET401" and finding.trace:
            places.append((finding.trace[0].path, (finding.trace[0].line,)))
        silenced = False
        for path, lines in places:
            for suppression in self._in_file(path):
                if suppression.covers(finding.code, lines):
                    suppression.used = True
                    silenced = silenced or self._is_honoured(suppression, path, lines[0])
        return silenced

    def unused(self, unchecked: set[str]) -> list[Finding]:
        """DET002 for the targets, but for the `unchecked` ones. Call it once `silence` has seen every finding."""
        return [
            _report(path, suppression)
            for path in sorted(self._job.targets - unchecked)
            if path in self._by_path or self._files.mentions(path, b"DET", b"detlint:")
            for suppression in self._in_file(path)
            if not suppression.used and self._should_have_matched(suppression, path)
        ]

    def _is_honoured(self, suppression: _Suppression, path: str, reported_line: int) -> bool:
        if not suppression.noqa or self._noqa == "all" or not path.endswith(".py"):
            return True
        return self._noqa == "other-lines" and suppression.line != reported_line

    def _should_have_matched(self, suppression: _Suppression, path: str) -> bool:
        if suppression.noqa and not suppression.word:
            return False  # It may be there for another linter.
        settings = self._job.settings
        return suppression.problem is not None or any(
            settings.reports(code, self._job.absolute(path)) and not (rule.cuda_only and settings.device == "cpu")
            for code, rule in rules().items()
            if code.startswith(suppression.prefix) and code != "DET002"
        )

    def _in_file(self, path: str) -> list[_Suppression]:
        if path not in self._by_path:
            source = self._files.source(path)
            self._by_path[path] = list(_suppressions(source)) if source else []
        return self._by_path[path]


def _suppressions(source: Source) -> Iterator[_Suppression]:
    text, lowered = source.text, source.text.lower()
    if "noqa" not in lowered and "detlint:" not in lowered:
        return
    directive_in = re.compile(_DIRECTIVE).finditer
    line, counted = 1, 0
    for start, end in native_comments(text) if source.kind == "native" else python_comments(text):
        for directive in directive_in(text, start, end):
            line, counted = line + text.count("\n", counted, directive.start()), directive.start()
            margin = text.rfind("\n", 0, counted)
            noqa = directive["noqa"] is not None
            lines = None if directive["file"] else _lines_spoken_for(source, line, noqa)
            words = (directive["codes"] or directive["words"] or "").replace(",", " ").split() or [""]
            for word in dict.fromkeys(words):
                if not (noqa and word) or re.fullmatch(r"DET\d*", word):
                    yield _Suppression(word, noqa, lines, line, counted - margin, directive.end() - margin)


def _lines_spoken_for(source: Source, line: int, noqa: bool) -> range:
    """The comment's line, with those joined to it by backslashes. Ours, on a line of its own, is for the code below."""
    marks = ("//", "/*") if source.kind == "native" else ("#",)
    first = last = line
    while first > 1 and source.lines[first - 2].endswith("\\"):
        first -= 1
    while not noqa and last < len(source.lines) and source.lines[last - 1].lstrip().startswith(marks):
        last += 1
    return range(first, last + 1)


def _report(path: str, suppression: _Suppression) -> Finding:
    rule = rules()["DET002"]
    if suppression.problem:
        message, remedy = f"the suppression names an {suppression.problem}", "Correct the code, or remove it."
    else:
        subject = f"the suppression of `{suppression.word}`" if suppression.word else "the suppression"
        place = "in this file" if suppression.lines is None else "here"
        message, remedy = f"{subject} matches no finding {place}", "Remove it, or move it to the line that is reported."
        if suppression.word in rules() and rules()[suppression.word].program_level:
            message += "; this rule is reported in the entry script"
    line, column, end_column = suppression.line, suppression.column, suppression.end_column
    return Finding(rule.code, rule.name, rule.severity, path, line, column, line, end_column, message, remedy)
