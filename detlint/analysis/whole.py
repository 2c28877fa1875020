"""Chooses the runs that the targets need, makes them, and keeps the findings that belong to the targets."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace

from detlint import checks
from detlint.analysis.cache import Cache
from detlint.analysis.reading import CRASHED, read_facts
from detlint.analysis.request import Analysis, EntryPoint, Request
from detlint.analysis.workers import on_deep_stack, run_all
from detlint.catalogue.rules import rules
from detlint.checks import extensions
from detlint.checks.evidence import Evidence
from detlint.checks.merge import Outcome, merge
from detlint.checks.observation import Observation
from detlint.errors import SourceError
from detlint.findings import SEVERITIES, Finding
from detlint.program.codebase import Codebase
from detlint.program.entry_points import Entry, find_entries
from detlint.program.interpreter import run_program
from detlint.program.library import is_of_interest, run_library
from detlint.program.values import Site, truth

Task = Entry | str
# Statements that a run had to parse, by file, for the parent process to keep.
Parsed = dict[str, dict[str, str]]
_WORTH_A_POOL = 24
_LINES_BETWEEN_COLLECTIONS = 100_000
_MEND = "Mend the file, or exclude it."


def analyse_project(request: Request, cache: Cache, keys: dict[str, str]) -> tuple[Analysis, bool]:
    """The analysis, and whether it is free of accidents, so that it can be kept."""
    facts = read_facts(request, cache, keys)
    codebase = Codebase(request.project, facts, request.cpu_only, request.seed_functions)
    targets = request.targets & facts.keys()
    entries = find_entries(codebase, request.entry_points)
    own = [entry for entry in entries if entry.path in targets]
    runner = _Runner(request, codebase)
    outcomes = runner.run(own)
    files = targets | {path for outcome in outcomes for path in outcome.files if path in facts and not request.changed}
    # Any program that imports one of these files has a say about it.
    dynamic = [path for path, each in facts.items() if each.outline.imports_dynamically]
    above = codebase.closure([*files, *dynamic], upwards=True) if len(own) < len(entries) else set()
    builders = {path for path, each in facts.items() if _may_declare(codebase, path)}
    tasks: list[Task] = [entry for entry in entries if entry.path in above and entry.path not in targets]
    outcomes += runner.run(tasks + [path for path in sorted(files | builders) if is_of_interest(codebase, path)])
    outcomes.sort(key=lambda outcome: (outcome.path, outcome.is_program))

    findings = [f for f in merge(codebase, outcomes) if _is_reported(request, f, files, outcomes)]
    if not request.cpu_only:
        declared = [declaration for outcome in outcomes for declaration in outcome.declarations]
        in_scope = set(files) if request.changed else codebase.closure(files)
        findings += on_deep_stack(lambda: list(extensions.check(codebase, declared, request.targets, in_scope)))
    findings = [finding for finding in findings if not (request.cpu_only and rules()[finding.code].cuda_only)]
    findings += _unreadable(request, codebase)
    for path, each in facts.items():
        if each.has_grown and keys:
            cache.write(keys[path], each.to_data())
    programs = tuple(
        EntryPoint(o.path, o.strict, o.cudnn_deterministic, o.cudnn_benchmark, tuple(sorted(o.files & facts.keys())))
        for o in outcomes
        if o.is_program and not o.files.isdisjoint(files)
    )
    is_sound = not any(CRASHED in finding.message for finding in findings)
    return Analysis(_distinct(findings), programs), is_sound and not any(
        e.error and e.error.cause == CRASHED for e in facts.values()
    )


class _Runner:
    def __init__(self, request: Request, codebase: Codebase) -> None:
        self.request, self.codebase = request, codebase
        self._garbage = 0

    def run(self, tasks: Iterable[Task]) -> list[Outcome]:
        tasks = list(tasks)
        weight = sum(4 if isinstance(task, Entry) else 1 for task in tasks)
        jobs = self.request.jobs if weight >= _WORTH_A_POOL else 1
        if jobs > 1:
            # Worked out here, the workers share them.
            _ = self.codebase.importers, self.codebase.calling_files
        # The facts stay to the end, so collections need not look at them.
        gc.freeze()
        outcomes = []
        for _task, (outcome, parsed) in run_all(self._work, tasks, jobs, self._failed):
            outcomes.append(outcome)
            for path, statements in parsed.items():
                self.codebase.facts[path].adopt(statements)
        gc.unfreeze()
        return outcomes

    def _work(self, task: Task) -> tuple[Outcome, Parsed]:
        try:
            return self._follow(task)
        except Exception as error:
            if os.environ.get("DETLINT_DEBUG"):
                raise
            # One file that trips the analysis must not cost the findings in all the others.
            cause = f"detlint failed while following this file ({type(error).__name__}), so findings may be missing"
            return self._failed(task, cause, "This is a bug in detlint. DETLINT_DEBUG=1 shows the details to report.")

    def _follow(self, task: Task) -> tuple[Outcome, Parsed]:
        codebase = self.codebase
        run = run_program(codebase, task) if isinstance(task, Entry) else run_library(codebase, task)
        evidence = Evidence(run, codebase, self.request.torch, self.request.assume_strict)
        observations = list({repr(each[:5]): each for each in reversed(checks.observe(evidence))}.values())[::-1]
        if run.is_program:
            flags = [evidence.settings(name) for name in ("deterministic", "benchmark")]
            deterministic, benchmark = (bool(events and truth(events[-1].value)) for events in flags)
            states = (bool(run.of("train")), evidence.strictness() in ("strict", "warn"), deterministic, benchmark)
            outcome = Outcome(run.path, True, observations, [], run.reached, run.files, *states)
        else:
            outcome = Outcome(run.path, False, observations, extensions.declarations(run, codebase), set(), set())
        parsed = {path: fresh for path in sorted(run.touched) if (fresh := codebase.facts[path].take_fresh())}
        self._garbage += run.size
        if self._garbage > _LINES_BETWEEN_COLLECTIONS:
            self._garbage = 0
            for each in codebase.facts.values():
                each.release()
            gc.collect()
            gc.freeze()
        return outcome, parsed

    @staticmethod
    def _failed(task: Task, cause: str = CRASHED, remedy: str = _MEND) -> tuple[Outcome, Parsed]:
        path = task.path if isinstance(task, Entry) else task
        observation = Observation("DET001", Site(path, 1, 1, 1, 1), "error", cause, remedy)
        return Outcome(path, False, [observation], [], set(), set()), {}


def _may_declare(codebase: Codebase, path: str) -> bool:
    imports = codebase.facts[path].outline.imports
    calls = codebase.facts[path].outline.calls
    return "CUDAExtension" in calls or any("cpp_extension" in (i.name, *i.module.split(".")) for i in imports)


def _is_reported(request: Request, finding: Finding, files: frozenset[str] | set[str], outcomes: list[Outcome]) -> bool:
    if finding.path in request.targets:
        return True
    if request.changed:
        is_whole_program = rules()[finding.code].program_level or finding.code == "DET108"
        programs = (outcome for outcome in outcomes if outcome.is_program and outcome.path in finding.entry_points)
        return is_whole_program and any(not outcome.files.isdisjoint(request.targets) for outcome in programs)
    return finding.path in files and (not finding.entry_points or not request.targets.isdisjoint(finding.entry_points))


def _unreadable(request: Request, codebase: Codebase) -> Iterator[Finding]:
    for path in sorted(request.targets):
        error = codebase.facts[path].error if path in codebase.facts else None
        if path not in codebase.facts:
            try:
                request.project.read(path)
            except SourceError as failure:
                error = failure
        if error is not None:
            place = (path, error.line, error.column, error.line, error.column + 1)
            yield Finding(
                "DET001", rules()["DET001"].name, "error", *place, f"cannot check this file: {error.cause}", _MEND
            )


def _distinct(findings: list[Finding]) -> tuple[Finding, ...]:
    """The worst finding of each rule at each place, in order."""
    places: dict[tuple[str, int, int, str], Finding] = {}
    for finding in sorted(findings, key=lambda f: (-SEVERITIES.index(f.severity), -f.end_line, -f.end_column)):
        key = (finding.path, finding.line, finding.column, finding.code)
        first = places.setdefault(key, finding)
        places[key] = replace(first, entry_points=tuple(sorted({*first.entry_points, *finding.entry_points})))
    return tuple(places[key] for key in sorted(places))
