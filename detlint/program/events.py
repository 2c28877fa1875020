"""The record of one run of the analysis, which the checks read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from detlint.facts.nodes import Span
from detlint.program.values import UNKNOWN, Marks, Option, Site, Value

if TYPE_CHECKING:
    from detlint.program.scopes import Code

# How surely something happens: always; depending on values that the code does not show;
# only with another choice than the default; only behind a switch that is off.
CERTAIN, MAYBE, CHOICE, OPT_IN = range(4)


class Process(NamedTuple):
    parent: Process | None
    # The generators whose state it takes over from its parent.
    inherits: tuple[str, ...]
    # A spawned process imports the modules again, but does not run the main guard.
    is_spawned: bool
    number: int


class Branch(NamedTuple):
    """One arm of a condition that is being followed."""

    parent: Branch | None
    fork: int
    arm: int
    site: Site
    test: Value
    option: Option | None
    # The arm is not taken with default options.
    is_other: bool


class Mode(NamedTuple):
    level: int = CERTAIN
    branch: Branch | None = None
    process: Process = Process(None, (), False, 0)
    no_grad: bool = False
    math_attention: bool = False
    # The DataLoader whose dataset is being read, and whether that happens in its workers.
    loader: Value | None = None
    in_worker: bool = False
    # Another library reads the dataset, perhaps in workers.
    in_unknown_iterable: bool = False
    compiled: bool = False
    importing: bool = True
    # The unordered collections that the enclosing loops run over.
    order: Marks = ()
    # When each of those loops began.
    order_since: tuple[int, ...] = ()
    # Objects older than this may or may not be changed by a write; older than `frozen`, they are not.
    region: int = 0
    frozen: int = 0
    # Objects older than this may have been changed by an earlier round of a loop.
    loop: int = 0
    silent: bool = False


class Hop(NamedTuple):
    """A call or import that is under way."""

    parent: Hop | None
    path: str
    span: Span
    statement: Span
    label: str
    code: Code | None
    receiver: Value | None

    @property
    def site(self) -> Site:
        return Site(self.path, *self.span)


@dataclass(eq=False, slots=True)
class Event:
    kind: str
    name: str
    site: Site
    statement: Span
    stack: Hop | None
    mode: Mode
    index: int
    value: Value = UNKNOWN
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def by_default(self) -> bool:
        return self.mode.level < CHOICE

    @property
    def code(self) -> Code | None:
        """The function that it happens in."""
        return self.stack.code if self.stack else None

    def hops(self) -> list[Hop]:
        """From the entry point inwards."""
        hops = []
        hop = self.stack
        while hop is not None:
            hops.append(hop)
            hop = hop.parent
        return hops[::-1]

    def branches(self) -> list[Branch]:
        """From the innermost outwards."""
        branches = []
        branch = self.mode.branch
        while branch is not None:
            branches.append(branch)
            branch = branch.parent
        return branches

    def excludes(self, other: Event) -> bool:
        """Whether the two lie in different arms of one condition."""
        arms = {branch.fork: branch.arm for branch in self.branches()}
        return any(arms.get(branch.fork, branch.arm) != branch.arm for branch in other.branches())


@dataclass(eq=False)
class Run:
    """One program from its entry point, or the functions of one file taken as a library."""

    path: str
    is_program: bool
    events: dict[str, list[Event]] = field(default_factory=dict)
    # The functions that were followed, as (path, first line), and the files whose top level was.
    reached: set[tuple[str, int]] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    # A rough measure of the memory that it took.
    size: int = 0

    def of(self, kind: str) -> list[Event]:
        return self.events.get(kind, [])
