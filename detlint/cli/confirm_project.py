"""Where `confirm` meets the linter: the project's settings go in, and its findings get verdicts."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detlint.analysis.request import Analysis, EntryPoint
from detlint.cli.streams import warn
from detlint.errors import DetlintError
from detlint.findings import Finding
from detlint.lint.filtering import Checked, apply_settings
from detlint.lint.job import Job
from detlint.lint.pipeline import check
from detlint.lint.plan import plan
from detlint.lint.presentation import in_report_order
from detlint.runtime.confirm.findings import unseen, user_files, with_linter, with_verdict
from detlint.runtime.confirm.job import Flags, Input, ModelJob, Target
from detlint.runtime.confirm.launch import confirm_model
from detlint.runtime.confirm.project_flags import importing, project_flags
from detlint.runtime.confirm.results import Line, ModelReport
from detlint.sources.roots import marked_root, relative_path


def confirm_findings(
    findings: Sequence[Finding],
    targets: Sequence[tuple[str, Sequence[str]]],
    root: Path,
    entry_points: Sequence[EntryPoint],
    checked: Checked | None = None,
) -> list[Finding]:
    """The findings with their verdicts, and those that only a trace can see.

    `checked` is the run that the findings come from. Its options decide which of the new findings are reported;
    without it, the project's configuration does.
    """
    checked = checked or _lint_project(root)
    known = [*findings, *(_before_baseline(checked) if checked else ())]
    device = "cpu" if checked and checked.job.settings.device == "cpu" else "auto"
    models, added = [], []
    for spelling, inputs in targets:
        try:
            target = Target.parse(spelling, root)
            file = target.file(root)
            name = relative_path(file, root) if file else None
            flags = project_flags(entry_points, name)
            report = confirm_model(ModelJob(target, tuple(map(Input.parse, inputs)), root, device, flags))
        except DetlintError as error:
            raise DetlintError(f"--confirm, {spelling}: {error}") from None
        for note in report.notes:
            warn(f"{spelling}: {note}")
        models.append((report, [os.path.realpath(root / entry.path) for entry in importing(entry_points, name)]))
        added += unseen(report, known, Line(str(file or _configuration_file(root)), 1))
    added = list({(each.path, each.line, each.code): each for each in added}.values())
    reported = [each for each in added if not checked or _is_reported(each, checked.job)]
    return in_report_order([*(with_verdict(finding, models) for finding in findings), *reported])


def confirm_in_project(job: ModelJob, timeout: float) -> ModelReport:
    file = job.target.file(Path.cwd())
    lint_job = _project_of(file)
    if lint_job is None:
        return confirm_model(job, timeout)
    root = lint_job.project.root
    report = confirm_model(replace(job, root=root, flags=job.flags or _project_flags(lint_job, file)), timeout)
    files = [*user_files(report), *([str(file)] if file else [])]
    return with_linter(report, _before_baseline(_lint_files(lint_job, files)), files)


def _project_of(file: Path | None) -> Job | None:
    here = Path.cwd()
    paths = [file or here]
    # Nothing may mark the project, yet the programs that use `models/net.py` lie beside `models`, where the user is.
    if file and not marked_root(file.parent) and here in file.parents[:3] and here not in (Path.home(), here.parent):
        paths.append(here)
    jobs = plan(paths, {"force-exclude": False}).jobs
    holders = [job for job in jobs if (file or here).is_relative_to(job.project.root)]
    return holders[-1] if holders else None


def _project_flags(job: Job, file: Path | None) -> Flags | None:
    name = relative_path(file, job.project.root) if file else None
    entry_points = _lint_files(job, [str(file)]).entry_points if file else ()
    if not importing(entry_points, name):
        every = frozenset(path for path in job.project.python_files if not job.excludes(path))
        entry_points = check(replace(job, targets=every)).entry_points
    return project_flags(entry_points, name)


def _lint_files(job: Job, files: Sequence[str]) -> Checked:
    """With the programs that import them, whose findings cover the convolutions."""
    names = frozenset(relative_path(file, job.project.root) for file in files) & frozenset(job.project.python_files)
    return check(replace(job, targets=names, settings=replace(job.settings, changed=True, baseline=None)))


def _lint_project(root: Path) -> Checked | None:
    return next((check(job) for job in plan([root], {}).jobs if job.project.root == root), None)


def _before_baseline(checked: Checked) -> list[Finding]:
    return replace(checked, findings=checked.unsuppressed).presented()


def _is_reported(finding: Finding, job: Job) -> bool:
    """Whether it survives the selection, exclusions and comments that any other finding is subject to."""
    places = [(finding.path, finding.line), *((step.path, step.line) for step in finding.trace[:1])]
    for path, line in places:
        candidate = replace(finding, path=relative_path(path, job.project.root), line=line, end_line=line, trace=())
        survivors = apply_settings(job, Analysis((candidate,), ())).findings
        if not any(each.code == finding.code for each in survivors):
            return False
    return True


def _configuration_file(root: Path) -> Path:
    """Where a target is named that has no line of its own in the project."""
    return root / ("detlint.toml" if (root / "detlint.toml").is_file() else "pyproject.toml")
