"""DET111: parameters left as uninitialised memory."""

from __future__ import annotations

import re
from collections.abc import Iterator

from detlint.checks.evidence import Evidence
from detlint.checks.observation import Observation
from detlint.program.events import Event
from detlint.program.values import Instance

_FILLS_ANY = re.compile(r"parameters\(\)|\.apply\(|load_state_dict|_init_weights|post_init\(|getattr\(")


def check(evidence: Evidence) -> Iterator[Observation]:
    for event in evidence.run.of("blank-parameter"):
        if event.details["mark"].used or _may_be_filled(evidence, event):
            yield Observation("DET111", event.site, None)
        else:
            message = f"{evidence.quote(event.site)} is never filled, so it starts from whatever the memory held"
            yield evidence.observe(
                "DET111", event, message, "Fill it with `torch.nn.init`, or create it with `zeros` or `randn`."
            )


def _may_be_filled(evidence: Evidence, event: Event) -> bool:
    receiver = event.stack.receiver if event.stack else None
    if type(receiver) is Instance and any(
        not name.startswith(("torch.nn.", "abc.", "typing.", "lightning.")) for name in receiver.of.externals
    ):
        return True
    if evidence.run.is_program:
        return any(load.index > event.index for load in evidence.run.of("load"))
    stored = re.match(
        r"""self\.(\w+)\s*(?::[^=]+)?=\s*[\w.]*Parameter\(|self\.register_parameter\(["'](\w+)""",
        evidence.statement_text(event),
    )
    if stored is None:
        return True
    name = re.escape(stored[1] or stored[2])
    fills = re.compile(
        rf"(?:\w_|init\w*|reset\w*|glorot|uniform|normal|zeros|ones|constant|orthogonal)\((?:[^()]*\([^()]*\))?[^()]*\.{name}\b"
        rf"|\.{name}(?:\.data)?(?:\[[^\n]*\])?\.\w+_\(|\.{name}(?:\.data|\[[^\n]*\])+\s*=[^=]"
    )
    codebase = evidence.codebase
    home = codebase.file(event.site.path)
    own = "\n".join(home.lines)
    ancestors = [of.frame.module.facts for of in receiver.of.order[1:]] if type(receiver) is Instance else []
    if any(_FILLS_ANY.search("\n".join(facts.lines)) for facts in (home, *ancestors)) or fills.search(own):
        return True
    owner, _ = evidence.unit_at(event.site)
    methods = [
        member
        for member in (owner.members if owner else ())
        if re.search("reset|init_|_init$|load", member.names[0] if member.names else "")
    ]
    if any(re.search(rf"\.{name}\b", home.text_of(member)) for member in methods if member.names != ["__init__"]):
        return True
    others = [*ancestors, *(codebase.file(path) for path in codebase.importers.get(home.path, ())[:50])]
    # A file that builds the layer and loads a checkpoint fills it from that.
    if owner and any({owner.names[0], "load_state_dict"} <= facts.outline.calls.keys() for facts in others):
        return True
    texts = ("\n".join(facts.lines) for facts in others)
    return any(f".{stored[1] or stored[2]}" in text and fills.search(text) for text in texts)
