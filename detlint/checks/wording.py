"""What the names around an operator say, where the values say nothing. The patterns are in libraries.toml."""

from __future__ import annotations

import re

from detlint.catalogue.apis import name_pattern
from detlint.checks.evidence import Evidence
from detlint.facts.nodes import Node, dotted, walk
from detlint.program.classes import is_module_class
from detlint.program.events import Event, Hop
from detlint.program.values import Instance


def written(event: Event, name: str) -> Node | None:
    """The expression that the call gives for a parameter."""
    node: Node | None = event.details["written"].get(name)
    return node


def subject(node: Node | None) -> str:
    """The variable or attribute that an expression such as `self.mask[0].float()` starts from."""
    while node is not None:
        if node[0] == "sub":
            node = node[1]
        elif node[0] == "call" and node[1][0] == "attr":
            node = node[1][1]
        else:
            return (dotted(node) or "").rpartition(".")[2]
    return ""


def is_named(event: Event, parameter: str, pattern: str) -> bool:
    return name_pattern(pattern).search(subject(written(event, parameter))) is not None


def may_repeat(event: Event) -> bool:
    """Indices into a graph or a batch do. With a plainer name, only those that a caller supplies are in doubt."""
    index = written(event, "index")
    name = subject(index)
    if name_pattern("repeating_indices").search(name):
        # One row of a `batch` is the first half of each pair, not the graph that each node belongs to.
        return not (name == "batch" and index is not None and index[0] == "sub")
    code = event.code
    is_supplied = code is not None and any(parameter[0] == name for parameter in code.node[3])
    return is_supplied and name_pattern("indices").search(name) is not None


def fills_slots(event: Event) -> bool:
    """Each value goes to a slot of its own, and what is left over is zeroed first."""
    is_masked = any(node[0] == "attr" and node[-1] == "masked_fill" for node in walk(written(event, "src") or []))
    return is_masked and is_named(event, "index", "slots")


def configured_default(evidence: Evidence, event: Event, parameter: str) -> str | None:
    """For `mode=config.resize_mode`: the one string that this file and those it imports give `resize_mode`."""
    name = subject(written(event, parameter))
    if name in ("", parameter):
        return None
    codebase = evidence.codebase
    given = re.compile(rf"""\b{re.escape(name)}(?:: *[\w |\[\]]+)? *= *["'](\w+)["']""")
    folder = event.site.path.rpartition("/")[0]
    near = [path for path in codebase.imports_of(event.site.path) if path.rpartition("/")[0] == folder]
    values = {value for path in (event.site.path, *near) for value in given.findall(codebase.file(path).text)}
    return values.pop() if len(values) == 1 else None


def handles_data(evidence: Evidence, use: Event) -> bool:
    """Whether a call works on input data, checkpoints or results, through which no gradient flows."""
    if use.kind == "operator":
        if use.details["uses"] is not None:
            return False
        if "embedding_bag" not in use.name and is_named(use, "input", "raw_data"):
            return True
    hops = use.hops()
    if hops and hops[-1].code is not None:
        parameters = [parameter[0] for parameter in hops[-1].code.node[3]]
        if any(map(name_pattern("checkpoints").search, [hops[-1].code.name, *parameters])):
            return True
    if evidence.run.is_program and evidence.run.of("train"):
        return bool(hops) and _only_measures(evidence, hops[-1])
    # Only what lies below the last `forward` says anything.
    below = max((index + 1 for index, hop in enumerate(hops) if _is_of_a_module(hop, "forward")), default=None)
    if below is not None:
        return any(hop.code and name_pattern("inference").search(hop.code.name) for hop in hops[below:])
    names = [hop.code.name for hop in hops if hop.code]
    if hops and not _is_of_a_module(hops[0]):
        names += [part for hop in hops if hop.code for part in (hop.code.facts.path, *hop.label.split()[-1].split("."))]
    return any(map(name_pattern("data_handling").search, names))


def _only_measures(evidence: Evidence, hop: Hop) -> bool:
    if hop.code is None or not name_pattern("validation").search(hop.code.name):
        return False
    differentiates = any(each is hop for event in evidence.run.of("train") for each in event.hops())
    return not differentiates and not _is_of_a_module(hop)


def _is_of_a_module(hop: Hop, method: str | None = None) -> bool:
    is_module = type(hop.receiver) is Instance and is_module_class(hop.receiver.of)
    return is_module and hop.code is not None and method in (None, hop.code.name)
