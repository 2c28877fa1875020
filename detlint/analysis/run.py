"""The way in. When nothing has changed, the answer comes from the cache before the analysis is even imported."""

from __future__ import annotations

import gc
from dataclasses import astuple
from typing import Any

from detlint.analysis.cache import Cache, digest, tool_digest
from detlint.analysis.request import Analysis, EntryPoint, Request
from detlint.errors import SourceError
from detlint.findings import Finding, Step


def analyse(request: Request) -> Analysis:
    cache = Cache(request.cache_folder)
    project = request.project
    keys = {path: _file_key(request, path) for path in project.python_files} if cache.folder else {}
    setting = _setting(request) if cache.folder else ""
    key = digest(setting, repr((sorted(request.targets), request.changed, keys)))
    if (stored := cache.read(key)) is not None:
        return _decoded(stored)
    from detlint.analysis.whole import analyse_project

    # The analysis makes many long-lived objects, and collecting among them takes a third of its time.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        analysis, is_sound = analyse_project(request, cache, keys, setting)
    finally:
        if was_enabled:
            gc.enable()
    if is_sound and cache.folder:
        cache.write(key, astuple(analysis))
        cache.prune({key, *keys.values()})
    return analysis


def _file_key(request: Request, path: str) -> str:
    try:
        return digest(tool_digest(), path.rpartition(".")[2], request.project.read_bytes(path))
    except SourceError as error:
        return digest(tool_digest(), "unreadable", error.cause)


def _setting(request: Request) -> str:
    """All that the findings depend on, besides the targets and the contents of the Python files."""
    project = request.project
    native = [(path, _file_key(request, path)) for path in project.native_files]
    options = (request.torch, request.cpu_only, request.seed_functions, request.entry_points, request.assume_strict)
    declared = (project.root.name, project.scripts, sorted(project.requirements.items()))
    return digest(tool_digest(), repr((native, options, declared, request.shortcuts)))


def _decoded(stored: list[Any]) -> Analysis:
    names = list(Finding.__dataclass_fields__)
    findings = []
    for row in stored[0]:
        fields = dict(zip(names, row, strict=True))
        fields["entry_points"] = tuple(fields["entry_points"])
        fields["trace"] = tuple(Step(*step) for step in fields["trace"])
        findings.append(Finding(**fields))
    return Analysis(
        tuple(findings),
        tuple(EntryPoint(path, strict, cudnn, tunes, tuple(files)) for path, strict, cudnn, tunes, files in stored[1]),
    )
