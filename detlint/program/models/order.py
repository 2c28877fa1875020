"""Collections in an arbitrary order: where they come from, and the uses in which that order shows."""

from __future__ import annotations

import posixpath

from detlint.catalogue.apis import Api, name_pattern
from detlint.facts.nodes import Span, dotted
from detlint.program import paths
from detlint.program.events import MAYBE
from detlint.program.machine import Call, Machine
from detlint.program.models.registry import role
from detlint.program.values import (
    NONE,
    ORDER,
    STRING,
    UNKNOWN,
    Class,
    Const,
    Function,
    Instance,
    Mark,
    Marks,
    Seq,
    Tensor,
    Thing,
    Unknown,
    Value,
    choices,
    deep_marks,
    kind_of,
    only,
    pattern_of,
    without,
)

FIRST = "cut to its first element"
AS_KEYS = "written out as the keys of a dict"
_PATH = Unknown(kind="path")


def use(m: Machine, marks: Marks, how: str, span: Span) -> None:
    for mark in marks:
        earlier = mark.used
        is_surer = earlier is not None and not earlier.by_default and m.mode.level < earlier.mode.level
        if (
            earlier is None
            or is_surer
            or (
                earlier.name in (FIRST, AS_KEYS)
                and how not in (FIRST, AS_KEYS)
                and m.mode.level <= max(earlier.mode.level, MAYBE)
            )
        ):
            mark.used = m.emit("order-use", how, span)


def positions(marks: Marks) -> Marks:
    """For an index or counter that runs along an unordered collection."""
    return tuple(Mark("position", data=mark) for mark in marks)


def restart_counter(m: Machine, name: str) -> None:
    m.notes["restarted", m.frame, name] = (m.tick(), m.mode.branch)


def counted_by(m: Machine, name: str) -> Marks:
    """The loops whose rounds a variable counts. One that starts anew in each round counts something else."""
    start = 0 if name in m.frame.shared else m.frame.born
    restarted, under = m.notes.get(("restarted", m.frame, name), (start, None))
    branch = m.mode.branch
    while branch is not None and branch is not under:
        branch = branch.parent
    start = restarted if branch is under else start
    return tuple(mark for mark, since in zip(m.mode.order, m.mode.order_since, strict=True) if since >= start)


def numbered(m: Machine, value: Value, span: Span) -> None:
    use(m, tuple(mark.data for mark in only(value.marks, "position")), "numbered", span)


def stored(m: Machine, value: Value, span: Span) -> None:
    numbered(m, value, span)
    for mark in only(value.marks, "checkpoint"):
        mark.used = mark.used or m.emit("handled", "store", span)


def used_as_index(m: Machine, owner: Value, index: Value, span: Span) -> None:
    use(m, tuple(mark.data for mark in only(index.marks, "position") if mark.data not in owner.marks), "numbered", span)
    if kind_of(owner) != "str" and kind_of(index) != "str":
        for mark in only(index.marks, "secret"):
            mark.used = mark.used or m.emit("handled", "chooses data", span)


def compared(m: Machine, operator: str, left: Value, right: Value) -> None:
    for mark in only(left.marks, "length"):
        if type(right) is Const and (right.value == 1 or (right.value == 2 and operator == "LessThan")):
            mark.data.single = True
            # A list that was filled in step with this one is as long.
            m.notes.setdefault("counted", set()).update(only(mark.data.marks, *ORDER))
    if operator.startswith(("Less", "Greater")) and not (type(right) is Const and right.value == 0):
        both = (*left.marks, *right.marks)
        use(m, tuple(mark.data for mark in only(both, "position")), "cut off", m.frame.statement)
        for mark in only(both, "secret"):
            mark.used = mark.used or m.emit("handled", "chooses data", m.frame.statement)


def set_order(m: Machine, collection: Seq, span: Span) -> Marks:
    if collection.single or (collection.exact and len(collection.items) < 2):
        return ()
    kinds = {_element_kind(choice) for item in collection.items for choice in choices(item)}
    if kinds and kinds <= {"number"}:
        return ()
    known = next((kind for kind in ("strings", "paths", "objects") if kind in kinds), None)
    if known is None and "number" in kinds:
        return ()
    event = m.emit("unordered", "set", span, elements=known, collection=collection)
    mark = event.details["mark"] = Mark("set", event)
    return (mark,)


def _element_kind(value: Value) -> str | None:
    kind = kind_of(value)
    if kind in ("int", "float", "bool"):
        return "number"
    if kind in ("str", "path"):
        return "strings" if kind == "str" else "paths"
    if type(value) is Seq and value.items:
        inner = {_element_kind(item) if type(item) is not Seq else None for item in value.items}
        return next((found for found in ("strings", "paths", "objects", None) if found in inner), "number")
    is_layer = (
        "parameter" in value.traits if type(value) is Tensor else type(value) is Thing and "module" in value.state
    )
    return "objects" if is_layer or isinstance(value, Instance | Class | Function) else None


def unordered(m: Machine, kind: str, name: str, span: Span, items: list[Value]) -> Seq:
    event = m.emit("unordered", kind, span, api=name)
    mark = event.details["mark"] = Mark(kind, event)
    return m.sequence(items, marks=(mark,))


@role("listing")
def _listing(m: Machine, name: str, api: Api, call: Call) -> Value:
    if name.startswith("pathlib."):
        return path_listing(m, call.first, name.rpartition(".")[2], call.with_arguments(call.positional[1:]))
    pattern = pattern_of(call.first) if call.values else "."
    if name.startswith("glob."):
        items: list[Value] = [Const(paths.absolute(path)) for path in _sources(m, pattern)] or [STRING]
        is_one = type(call.first) is Const and not any(char in pattern for char in "*?[")
        return m.sequence(items) if is_one else unordered(m, "listing", name, call.span, items)
    if name == "os.walk":
        return _walk(m, name, pattern, call.span)
    found = _sources(m, posixpath.join(pattern, "*")) if type(call.first) is Const else []
    if name == "os.listdir":
        return unordered(m, "listing", name, call.span, [Const(posixpath.basename(path)) for path in found] or [STRING])
    return unordered(m, "listing", name, call.span, [_PATH])


def path_listing(m: Machine, folder: Value, name: str, call: Call) -> Value:
    if name == "walk":
        return _walk(m, "Path.walk", pattern_of(folder), call.span)
    pattern = "*" if name == "iterdir" else ("**/" if name == "rglob" else "") + pattern_of(call.first)
    found = _sources(m, posixpath.join(pattern_of(folder), pattern)) if type(folder) is Const else []
    items: list[Value] = [Const(paths.absolute(path), is_path=True) for path in found] or [_PATH]
    if name == "glob" and not any(char in pattern for char in "*?["):
        return m.sequence(items)
    return unordered(m, "listing", "Path." + name, call.span, items)


def _walk(m: Machine, name: str, folder: str, span: Span) -> Seq:
    result = unordered(m, "listing", name, span, [])
    by_folder: dict[str, list[Value]] = {}
    for path in _sources(m, posixpath.join(folder, "**/*")) if "*" not in folder else ():
        by_folder.setdefault(paths.absolute(posixpath.dirname(path)), []).append(Const(posixpath.basename(path)))
    groups: list[tuple[Value, list[Value]]] = [(Const(key), files) for key, files in by_folder.items()]
    # Sorting this list in place puts the walk itself in order, but not the files of each folder.
    folders = result.marks[0].data = m.sequence([STRING], marks=result.marks)
    within = unordered(m, "listing", name, span, []).marks
    for top, files in groups or [(STRING, [STRING])]:
        result.items.append(m.sequence([top, folders, m.sequence(files, marks=within)], True, kind="tuple"))
    return result


def _sources(m: Machine, pattern: str) -> list[str]:
    """The CUDA and C++ files that match, for a file that builds an extension."""
    if not (m.is_library and m.follows_everything):
        return []
    for candidate in paths.candidates(pattern, posixpath.dirname(m.frame.module.facts.path)):
        matches = paths.glob_pattern(candidate).fullmatch
        if found := [path for path in m.codebase.project.native_files if matches(path)]:
            return found
    return []


@role("completion")
def _completion(m: Machine, name: str, api: Api, call: Call) -> Value:
    return unordered(m, "completion", name, call.span, [UNKNOWN])


@role("orderless")
def _orderless(m: Machine, name: str, api: Api, call: Call) -> Value:
    if name.startswith("natsort.") and type(call.first) is Seq:
        return m.sequence(list(call.first.items))
    return Unknown(without(call.marks, *ORDER), "array" if name.startswith("numpy.") else None)


def _is_of_fsspec(call: Call) -> bool:
    """Its file systems, which go by the name `fs`, sort what they find."""
    return call.node is not None and ".fs.glob" in f".{dotted(call.node[1])}"


def method(m: Machine, owner: Value, name: str, call: Call) -> Value | None:
    is_glob = name == "glob" and len(call.values) == 1 and type(owner) is not Thing and not _is_of_fsspec(call)
    if is_glob or name in ("iterdir", "rglob"):
        return path_listing(m, owner, name, call)
    if name == "imap_unordered":
        with m.perhaps():
            result = m.call(call.first, Call(call.span, [UNKNOWN]))
        return unordered(m, "completion", name, call.span, [result])
    # A table is often sorted where the analysis cannot tell that the sorted one replaces it, as in a dict.
    if name in ("sort_values", "sort_index"):
        m.notes.setdefault("sorted tables", set()).update(only(owner.marks, *ORDER))
    if name == "to_csv":
        unsorted = (mark for mark in only(owner.marks, *ORDER) if mark not in m.notes.get("sorted tables", ()))
        use(m, tuple(unsorted), "written to a file", call.span)
    if name == "sort" and type(owner) is Unknown and not call.positional and only(owner.marks, *ORDER):
        owner.marks = without(owner.marks, *ORDER)
        return NONE
    if name in ("write", "writelines", "writerow", "writerows") and type(owner) is Thing and owner.name == "file":
        is_log = call.node is not None and name_pattern("logs").search(dotted(call.node[1]) or "")
        kinds = ("listing", "set") if is_log else ORDER
        use(m, only((*m.order_around(owner), *deep_marks(call.values, 1)), *kinds), "written to a file", call.span)
    return None
