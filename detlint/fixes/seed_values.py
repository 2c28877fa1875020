"""The expression to seed with: the project's own wherever it has one."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import libcst as cst

from detlint.fixes.document import Document, callee, dotted, string
from detlint.fixes.files import Files
from detlint.fixes.names import Names
from detlint.fixes.options import Option, declared_options
from detlint.fixes.places import Place, parsing_calls

SEED_NAME = re.compile(r"(?i)(?:(?:random|rand|manual|rng|base|global|default|torch)_?)?seed")
_HARMLESS_CALLS = ("int", "abs", "get_rank")


class SeedValue(NamedTuple):
    text: str
    place: Place
    # An option that is None in a plain run, and so needs a default first.
    option: Option | None = None


def seed_argument(document: Document, call: cst.Call | None) -> cst.BaseExpression | None:
    """The seed that a call passes, if writing it again gives the same number."""
    if call is None or len(call.args) != 1 or call.args[0].star or "seed" not in callee(call).lower():
        return None
    value = call.args[0].value
    is_plain = all(callee(inner) in _HARMLESS_CALLS for inner in document.every(cst.Call, value))
    return value if is_plain and "\n" not in document.code(value) and not document.every(cst.NamedExpr, value) else None


def own_seed(files: Files, place: Place, entry: str, known: Sequence[dict[str, Any]] = ()) -> SeedValue | None:
    """`known` are the seeds that the program sets elsewhere."""
    candidates = (_reused(files, place, known), _from_options(files, place, entry), _from_variables(place))
    found = next((value for values in candidates for value in values), None)
    numbers = (SeedValue(str(seed["value"]), place) for seed in known if seed["value"] is not None)
    return found or next(numbers, None)


def _variables(names: Names, expression: cst.CSTNode) -> list[str]:
    found = (name.value for name in names.variables if names.document.holds(expression, name))
    return [name for name in found if name not in ("int", "abs")]


def _reused(files: Files, place: Place, known: Sequence[dict[str, Any]]) -> Iterator[SeedValue]:
    for path, *span in (seed["site"] for seed in known):
        names = files.mentioning(path, b"seed")
        argument = seed_argument(names.document, names.document.at(cst.Call, span)) if names else None
        if names is None or argument is None or not (variables := _variables(names, argument)):
            continue
        scope, text = names.document.scope(argument), names.document.code(argument)
        is_same = all(names.bindings(name, scope) == place.names.bindings(name, place.scope) for name in variables)
        own = [each.node for name in variables for each in place.names.bindings(name, place.scope)]
        # Options are handed on under one name: `args.seed` in the parent is `args.seed` in the worker.
        is_handed_on = re.fullmatch(r"(?!self)\w+\.[\w.]+", text) and all(isinstance(n, cst.Param) for n in own)
        if (is_same or is_handed_on) and (later := place.knowing(variables)) and not _is_set_later(later, text):
            yield SeedValue(text, later)


def _is_set_later(place: Place, text: str) -> bool:
    document = place.document
    targets = (each.target for each in document.every(cst.AssignTarget) if not isinstance(each.target, cst.Name))
    return any(
        document.code(each) == text and document.start(each) > document.start(place.statement) for each in targets
    )


def _from_options(files: Files, place: Place, entry: str) -> Iterator[SeedValue]:
    for names in _nearby(files, place, entry):
        options = list(declared_options(names.document))
        if any(callee(call) == "add_subparsers" for call in names.document.every(cst.Call)):
            continue
        for option in options:
            is_number = dotted(option.setting("type")) == "int" and option.setting("nargs") is None
            if not SEED_NAME.fullmatch(option.name) or not is_number:
                continue
            is_required = dotted(option.setting("required")) == "True"
            is_unset = not is_required and re.fullmatch(r"None|-\d+", option.written_default)
            for holder in _holders(place, options):
                if (later := place.knowing([holder])) and (not is_unset or names.document.path in files.editable):
                    yield SeedValue(f"{holder}.{option.name}", later, option if is_unset else None)


def _nearby(files: Files, place: Place, entry: str) -> Iterator[Names]:
    """The files that may declare the program's options."""
    names, document = place.names, place.document
    paths: list[str | None] = [document.path, entry]
    for call in document.every(cst.Call):
        if re.search("(?i)pars|arg|opt", dotted(call.func)) and (target := names.resolve(call.func)):
            paths.append(files.module(document.path, target.rpartition(".")[0] or "."))
    yield from filter(None, (files.mentioning(path, b"seed") for path in dict.fromkeys(paths)))


def _holders(place: Place, options: Sequence[Option]) -> Iterator[str]:
    """The variables that hold what those options were parsed into."""
    document = place.document
    declared = {option.name for option in options}
    read: dict[str, set[str]] = {}
    for attribute in document.every(cst.Attribute):
        if isinstance(attribute.value, cst.Name) and not place.names.imported(attribute.value.value, place.scope):
            read.setdefault(attribute.value.value, set()).add(attribute.attr.value)
    for call in (*parsing_calls(document, place.block), *parsing_calls(document, document.module)):
        assignment = document.parent(call)
        if isinstance(assignment, cst.Assign) and isinstance(target := assignment.targets[0].target, cst.Name):
            is_direct = callee(call) == "parse_args" and options[0].document is document
            if is_direct or place.names.resolve(call.func) or read.get(target.value, set()) & declared:
                yield target.value
    for name, attributes in read.items():
        if re.fullmatch(r"(?i)args|opts?|options|flags", name) and attributes & declared:
            yield name


def _from_variables(place: Place) -> Iterator[SeedValue]:
    """Parameters, constants and entries of a configuration that are called `seed`."""
    names, document = place.names, place.document
    numbers = []
    for name in filter(SEED_NAME.fullmatch, names.visible(place.scope)):
        values = [_bound_value(document, each.node) for each in names.bindings(name, place.scope)]
        is_imported = name.isupper() and names.imported(name, place.scope)
        if (is_imported or all(values)) and (later := place.knowing([name])):
            yield SeedValue(name, later)
        numbers += [value for value in values if value and value.isdigit()]
    for entry in document.every(cst.DictElement):
        assignment = document.parent(document.parent(entry))
        if SEED_NAME.fullmatch(string(entry.key)) and isinstance(entry.value, cst.Integer):
            holder = dotted(assignment.targets[0].target) if isinstance(assignment, cst.Assign) else ""
            if len(names.bindings(holder, place.scope)) == 1 and (later := place.knowing([holder])):
                yield SeedValue(f"{holder}[{document.code(entry.key)}]", later)
    for attribute in document.every(cst.Attribute, place.scope):
        text = dotted(attribute)
        root = text.partition(".")[0]
        is_setting = re.fullmatch(r"(?i)cfg|conf|config|hps|hparams|settings", root) and SEED_NAME.fullmatch(
            attribute.attr.value
        )
        is_optional = re.search(rf"{re.escape(text)}\s+is\b|if\s+(?:not\s+)?{re.escape(text)}\b", document.text)
        if is_setting and not is_optional and (later := place.knowing([root])) and not _is_set_later(later, text):
            yield SeedValue(text, later)
    yield from (SeedValue(number, place) for number in numbers)


def _bound_value(document: Document, node: cst.CSTNode) -> str | None:
    """What gives a variable its value, if that is known to be a fixed number."""
    if isinstance(node, cst.Param):
        written = document.code(node.default) if node.default else node.name.value
        is_optional = re.search(rf"\b{node.name.value}\s+is\b", document.code(document.parent(document.parent(node))))
        return None if is_optional or re.fullmatch(r"None|-\d+", written) else written
    assignment = next((each for each in document.ancestors(node) if isinstance(each, cst.Assign | cst.AnnAssign)), None)
    value = assignment.value if assignment else None
    is_option = isinstance(value, cst.Attribute) and SEED_NAME.fullmatch(value.attr.value)
    return document.code(value) if value and (isinstance(value, cst.Integer) or is_option) else None
