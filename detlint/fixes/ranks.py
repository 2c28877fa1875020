"""The number that tells the processes of one program apart, so that they do not share a stream."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import libcst as cst

from detlint.fixes.change import Change
from detlint.fixes.document import callee, dotted, parameters
from detlint.fixes.files import Files
from detlint.fixes.imports import spell
from detlint.fixes.places import Place

_RANK = re.compile(r"(?i)(?:\w+_)?rank")
_WORKER = re.compile(r"(?i)(?:\w+_)?(?:rank|id|idx|index)|[ik]|worker|gpu")
_JOINING = re.compile(r"init_process_group|init_dist\w*|(?:ddp|dist\w*)_(?:setup|init)|setup_(?:ddp|dist\w*)")


class Rank(NamedTuple):
    # Empty for a program that is one process.
    text: str
    place: Place
    # A name of another library, which takes the place of `{}` in the text.
    needs: str = ""

    def spelt(self, files: Files, change: Change, place: Place) -> str:
        if not self.needs:
            return self.text
        return self.text.format(*spell(files, change, place.document.path, place.statement, [self.needs]))


def find_rank(files: Files, place: Place, moment: dict[str, Any]) -> Rank | None:
    """None where several processes would get the same seed."""
    if moment["launch"] is None:
        return _launched_outside(place)
    function = place.document.scope(place.statement)
    path, line, column = moment["chain"][0]
    first = files.document(path).statement_at(line, column)
    if not isinstance(function, cst.FunctionDef) or first is None or files.document(path).scope(first) is not function:
        return None
    names = [parameter.name.value for parameter in parameters(function) if parameter.name.value != "self"]
    if moment["is_spawn"] and names:
        return Rank(_never_negative(files, moment["launch"][0], function, names[0]), place)
    if name := next(filter(_WORKER.fullmatch, names), None):
        return Rank(name, place)
    launcher = files.document(moment["launch"][0])
    launch = launcher.at(cst.Call, moment["launch"][1:])
    launches = [call for call in launcher.every(cst.Call) if callee(call) == "Process"]
    is_alone = sum(function.name.value in launcher.code(call) for call in launches) == 1
    return Rank("", place) if launch is not None and is_alone and not launcher.is_repeated(launch) else None


def _never_negative(files: Files, launcher: str, function: cst.FunctionDef, name: str) -> str:
    """A worker is often also called directly, with -1 or None for its number."""
    document = files.document(launcher)
    calls = [call for call in document.every(cst.Call) if callee(call) == function.name.value and call.args]
    given = [text for call in calls if not (text := document.code(call.args[0].value)).isdigit()]
    if not given:
        return name
    return f"max({name}, 0)" if all(text.startswith("-") for text in given) else f"max({name} or 0, 0)"


def _launched_outside(place: Place) -> Rank:
    """Under torchrun and the like."""
    names, document = place.names, place.document
    joins = [call for call in document.every(cst.Call) if _JOINING.fullmatch(callee(call))]
    if not joins and not re.search(r"""['"](?:LOCAL_)?RANK['"]""", document.text):
        return Rank("", place)
    ahead = [call for call in joins if document.scope(call) is place.scope and place.below(call) != place]
    joined = place.below(ahead[-1]) if ahead else place
    for name in sorted(filter(_RANK.fullmatch, names.visible(place.scope)), key=lambda name: "local" in name.lower()):
        sources = [document.code(document.statement(each.node)) for each in names.bindings(name, place.scope)]
        is_number = all(re.search(r"=\s*(?:int\(|[\w.]*get_rank\(\))", text) and "-1" not in text for text in sources)
        if is_number and (later := place.knowing([name])):
            return Rank(name, later)
    if ahead:
        for call in document.every(cst.Call):
            # The project's own `get_rank` answers 0 outside a process group; torch's raises.
            is_safe = not names.resolve(call.func).startswith("torch.") or document.is_unconditional(ahead[-1])
            root = dotted(call.func).partition(".")[0]
            if callee(call) == "get_rank" and not call.args and is_safe and (later := joined.knowing([root])):
                return Rank(document.code(call), later)
    return Rank('int({}.get("RANK", 0))', place, "os.environ")
