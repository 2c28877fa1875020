"""DET101-104: seeds for the global generators that a program draws from."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import libcst as cst

from detlint.findings import Finding
from detlint.fixes.change import Change
from detlint.fixes.files import Files
from detlint.fixes.imports import add_to_import, imported_modules, spell
from detlint.fixes.names import Names
from detlint.fixes.places import Place, lone_statement, place_before
from detlint.fixes.ranks import Rank, find_rank
from detlint.fixes.seed_functions import SeedFunction, seed_functions, seeded_by
from detlint.fixes.seed_values import SeedValue, own_seed, seed_argument

# In the order in which they are written.
_CALLS = {"random": "random.seed", "numpy": "numpy.random.seed", "torch": "torch.manual_seed"}
Need = dict[str, Any]


def add_seeds(files: Files, findings: Sequence[Finding]) -> Iterator[Change]:
    """For the findings of one program. Each change serves one process; the next round sees what is left."""
    repairs = [finding.repair for finding in findings if finding.repair]
    by_process: dict[int, list[Need]] = {}
    for need in (need for repair in repairs for need in repair["needs"]):
        by_process.setdefault(need["process"], []).append(need)
    for _, needs in sorted(by_process.items()):
        yield from _complete(files, needs)
        yield from _seed_anew(files, repairs[0]["entry"], needs, repairs[0]["seeds"])


def end_of_seeding(names: Names, line: cst.SimpleStatementLine, switches: bool = False) -> cst.SimpleStatementLine:
    """The last of the lines after this one that seed or, with `switches`, set one of cuDNN's."""
    body = list(names.document.block(line).body)
    for following in body[body.index(line) + 1 :]:
        is_switch = switches and re.match(r"[\w.]*cudnn\.\w+\s*=[^;]*$", names.document.code(following))
        if not isinstance(following, cst.SimpleStatementLine) or not (is_switch or _generators(names, following)):
            break
        line = following
    return line


def _generators(names: Names, line: cst.BaseStatement) -> list[str]:
    parts = line.body if isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1 else ()
    calls = [part.value for part in parts if isinstance(part, cst.Expr) and isinstance(part.value, cst.Call)]
    return [generator for call in calls for generator in seeded_by(names, call)]


def _complete(files: Files, needs: Sequence[Need]) -> Iterator[Change]:
    """Beside the seeds that the program sets already, with their value."""
    for site in dict.fromkeys(tuple(site) for need in needs for site in need["anchors"]):
        if site[0] not in files.editable:
            continue
        names = files.names(site[0])
        document = names.document
        call = document.at(cst.Call, site[1:])
        value, line = seed_argument(document, call), lone_statement(document, call)
        if value is None or line is None:
            continue
        owner = document.parent(document.block(line))
        if isinstance(owner, cst.If) and re.search("(?i)cuda|gpu", document.code(owner.test)):
            # Beside that seed, the new ones would not run on a machine without a GPU.
            if document.start(owner.body.body[0]) == document.start(line) and document.statement(owner) is owner:
                yield _beside(files, needs, site, document.code(value), owner, is_before=True)
            continue
        body = list(document.block(line).body)
        group = body[body.index(line) : body.index(end_of_seeding(names, line)) + 1]
        # torch's own seed goes ahead of those of its CUDA generators.
        cuda = next((each for each in group if _generators(names, each) == ["cuda"]), None)
        is_before = cuda is not None and any(need["generator"] == "torch" for need in needs)
        yield _beside(files, needs, site, document.code(value), cuda if cuda and is_before else group[-1], is_before)


def _beside(
    files: Files, needs: Sequence[Need], site: Sequence[Any], value: str, statement: cst.BaseStatement, is_before: bool
) -> Change:
    document = files.document(site[0])
    served = {need["generator"] for need in needs if list(site) in map(list, need["anchors"])}
    change = Change(f"beside {site[0]} {document.code(statement)}")
    calls = spell(files, change, site[0], statement, [name for key, name in _CALLS.items() if key in served])
    lines = [f"{name}({value})" for name in calls]
    return (change.add_before if is_before else change.add_after)(document, statement, lines)


def _seed_anew(files: Files, entry: str, needs: Sequence[Need], known: Sequence[Need]) -> Iterator[Change]:
    moments = [moment for need in needs for moment in need["moments"]]
    if moments[0]["launch"] is not None:
        moments = [{**moment, "chain": moment["chain"][:1]} for moment in moments]
    place = place_before(files, moments)
    rank = find_rank(files, place, moments[0]) if place else None
    if rank is None:
        return
    generators = [name for name in _CALLS if any(need["generator"] == name for need in needs)]
    own = own_seed(files, rank.place, entry, known)
    plain = SeedValue(str(files.seed), rank.place)
    # A function that has run by then, and still leaves a generator out, would do no better a second time.
    if not any(need["anchors"] for need in needs):
        for function in seed_functions(files, (own or plain).place):
            if function.generators & {*generators, "cuda"} and (function.takes_seed or not rank.text):
                yield _call(files, function, own, rank)
    if own is not None:
        yield _write_out(files, Change("own seed"), generators, own, rank)
    yield _write_out(files, Change("plain seed"), generators, plain, rank)


def _call(files: Files, function: SeedFunction, own: SeedValue | None, rank: Rank) -> Change:
    change, place = Change(f"call {function.name}"), function.place
    if function.missing_from is not None:
        add_to_import(change, place.document, function.missing_from, function.name)
    if not function.takes_seed or (function.default and not rank.text and (not own or own.text == function.default)):
        return _insert(change, place, [f"{function.name}()"])
    fallback = function.default if function.default and function.default.isdigit() else str(files.seed)
    value = _offset(files, change, (own or SeedValue(fallback, place))._replace(place=place), rank)
    return _insert(change, place, [f"{function.name}({value})"])


def _write_out(files: Files, change: Change, generators: Sequence[str], seed: SeedValue, rank: Rank) -> Change:
    place, lines = seed.place, []
    value = _offset(files, change, seed, rank)
    calls = spell(files, change, place.document.path, place.statement, [_CALLS[name] for name in generators])
    if value != seed.text and len(calls) > 1:
        is_free = not place.names.uses("seed") and not place.names.is_bound("seed")
        name = "seed" if is_free else "process_seed"
        if not place.names.uses(name):
            lines, value = [f"{name} = {value}"], name
    return _insert(change, place, [*lines, *(f"{call}({value})" for call in calls)])


def _offset(files: Files, change: Change, seed: SeedValue, rank: Rank) -> str:
    if seed.option is not None:
        seed.option.set_default(change, str(files.seed))
    if not rank.text or re.search("(?i)rank", seed.text):
        return seed.text
    return f"{seed.text} + {rank.spelt(files, change, seed.place)}"


def _insert(change: Change, place: Place, lines: Sequence[str]) -> Change:
    if place.index == place.limit and imported_modules(place.statement):
        lines = ["# The next import draws random numbers, so the seed has to come first.", *lines]
    return place.insert(change, lines)
