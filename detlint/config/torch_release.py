"""Chooses the torch release that findings must be true for. The linter's own environment has no say."""

from __future__ import annotations

from typing import NamedTuple

from detlint.catalogue.releases import NEWEST, OLDEST, Release, release_name
from detlint.config.settings import Settings
from detlint.sources.project import Project
from detlint.sources.roots import enclosing_folders
from detlint.sources.versions import admits_at_least, newest_admitted


class TorchRelease(NamedTuple):
    release: Release
    # For the summary: "from uv.lock".
    origin: str


def choose_release(project: Project, settings: Settings, from_flag: bool) -> TorchRelease:
    if settings.torch_version is not None:
        origin = "--torch-version" if from_flag or settings.file is None else settings.file.name
        return _within_catalogue(settings.torch_version, f"from {origin}")
    # The members of a workspace share the lock file at its top.
    outer = [Project(folder) for folder in enclosing_folders(project.root)[1:]] if project.on_disk else []
    for candidate in project, *outer:
        specifier, file = candidate.requirement_origins.get("torch", ("", ""))
        if specifier:
            return TorchRelease(_newest_in_catalogue(specifier), f"from torch{specifier} in {file}")
    return TorchRelease(NEWEST, "the newest that detlint knows")


def _within_catalogue(release: Release, origin: str) -> TorchRelease:
    nearest = min(max(release, OLDEST), NEWEST)
    return TorchRelease(nearest, origin if nearest == release else f"the nearest to {release_name(release)} {origin}")


def _newest_in_catalogue(specifier: str) -> Release:
    known = [(OLDEST[0], minor) for minor in range(OLDEST[1], NEWEST[1] + 1)]
    return newest_admitted(specifier, known) or (NEWEST if admits_at_least(specifier, release_name(NEWEST)) else OLDEST)
