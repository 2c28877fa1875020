"""The state of one run, and the operations through which the parts of the interpreter reach each other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from detlint.facts.nodes import Node, Span
from detlint.program.codebase import Codebase
from detlint.program.events import MAYBE, Event, Hop, Mode, Run
from detlint.program.scopes import Code, Frame, Module
from detlint.program.values import UNKNOWN, Marks, Mutable, Seq, Site, Thing, Value, marks_of

# How a block ends.
NEXT, RETURN, BREAK, RAISE = range(4)
# Events after which calling a function again is not the same as calling it once.
_STATEFUL = {"seed", "setting", "load", "train-mode", "synchronise"}


class Call:
    """The arguments of one call. It is open when `*` or `**` brings arguments that the code does not show."""

    __slots__ = ("from_batch", "is_open", "keywords", "node", "positional", "span")

    def __init__(
        self, span: Span, positional: list[Value], keywords: dict[str, Value] | None = None, is_open: bool = False
    ) -> None:
        self.span = span
        self.positional = positional
        self.keywords = keywords or {}
        self.is_open = is_open
        # Those arguments are all input data, as in `model(**batch)`.
        self.from_batch = False
        self.node: Node | None = None

    @property
    def values(self) -> list[Value]:
        return [*self.positional, *self.keywords.values()] if self.keywords else self.positional

    @property
    def first(self) -> Value:
        return self.positional[0] if self.positional else next(iter(self.keywords.values()), UNKNOWN)

    @property
    def marks(self) -> Marks:
        return marks_of(self.values)

    def get(self, index: int, name: str) -> Value | None:
        if index < len(self.positional):
            return self.positional[index]
        return self.keywords.get(name, UNKNOWN if self.is_open else None)

    def named(self, parameters: Sequence[str]) -> dict[str, Value]:
        return {**dict(zip(parameters, self.positional, strict=False)), **self.keywords}

    def with_arguments(self, positional: list[Value]) -> Call:
        call = Call(self.span, positional, self.keywords, self.is_open)
        call.node, call.from_batch = self.node, self.from_batch
        return call


class Elements(NamedTuple):
    items: list[Value]
    # The items are all of them, in order.
    exact: bool = False
    # Why their order is arbitrary.
    order: Marks = ()


class Machine(ABC):
    frame: Frame

    def __init__(self, codebase: Codebase, run: Run) -> None:
        self.codebase = codebase
        self.run = run
        self.is_library = not run.is_program
        self.mode = Mode()
        self.stack: Hop | None = None
        self.clock = self.event_count = self.state_changes = self.depth = 0
        self.modules: dict[str, Module] = {}
        self.search_path: list[str] = []
        self.environment: dict[str, Value] = {}
        self.summaries: dict[Any, tuple[Value, Any]] = {}
        self.call_counts: dict[Code | None, dict[Any, int]] = {}
        self.latest_results: dict[Code, tuple[Value, Value | None]] = {}
        self.active: dict[Code, int] = {}
        self.codes: dict[tuple[str, int, int], Code] = {}
        # In a library run: the functions to follow even though nothing of interest is passed to them.
        self.wanted: set[tuple[str, int]] = set()
        self.follows_everything = run.is_program
        # Whatever the models need to keep, by a name of their own.
        self.notes: dict[Any, Any] = {}
        # The call whose result the current statement drops, or stores.
        self.dropped: Node | None = None
        self.stored: Node | None = None

    @property
    def runs_imports(self) -> bool:
        """Otherwise a module's names are worked out one by one, as they are used."""
        return not (self.is_library or self.mode.silent)

    def site(self, span: Span) -> Site:
        return Site(self.frame.module.facts.path, *span)

    def emit(self, kind: str, name: str, span: Span, value: Value = UNKNOWN, **details: Any) -> Event:
        self.event_count += 1
        self.state_changes += kind in _STATEFUL
        frame = self.frame
        event = Event(
            kind, name, self.site(span), frame.statement, self.stack, self.mode, self.event_count, value, details
        )
        if not self.mode.silent:
            self.run.events.setdefault(kind, []).append(event)
        return event

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    @contextmanager
    def under(self, **changes: Any) -> Iterator[None]:
        outer = self.mode
        self.mode = outer._replace(**changes)
        try:
            yield
        finally:
            self.mode = outer

    def perhaps(self) -> Any:
        return self.under(level=max(self.mode.level, MAYBE), region=self.tick())

    def is_frozen(self, target: Mutable) -> bool:
        return target.born < self.mode.frozen

    def is_uncertain(self, target: Mutable) -> bool:
        return target.born < self.mode.region

    def order_around(self, target: Mutable) -> Marks:
        """The arbitrary orders in which the enclosing loops add to an object that outlives their rounds."""
        mode = self.mode
        return tuple(mark for mark, since in zip(mode.order, mode.order_since, strict=True) if target.born < since)

    def sequence(self, items: list[Value], exact: bool = False, marks: Marks = (), kind: str = "list") -> Seq:
        return Seq(kind, items, exact, self.clock, marks)

    def thing(self, name: str, call: Call, parameters: Sequence[str] = ()) -> Thing:
        thing = Thing(name, call.named(parameters), list(call.values), self.clock)
        thing.is_open = call.is_open
        return thing

    def call_method(self, owner: Value, name: str, span: Span, *positional: Value) -> Value:
        return self.call(self.attribute(owner, name, span), Call(span, list(positional)))

    @abstractmethod
    def evaluate(self, node: Node) -> Value: ...

    @abstractmethod
    def execute(self, block: list[Node]) -> int: ...

    @abstractmethod
    def assign(self, target: Node, value: Value) -> None: ...

    @abstractmethod
    def lookup(self, name: str) -> Value: ...

    @abstractmethod
    def attribute(self, owner: Value, name: str, span: Span) -> Value: ...

    @abstractmethod
    def set_attribute(self, owner: Value, name: str, value: Value, span: Span) -> None: ...

    @abstractmethod
    def subscript(self, owner: Value, index: Value, span: Span) -> Value: ...

    @abstractmethod
    def call(self, function: Value, arguments: Call) -> Value: ...

    @abstractmethod
    def elements(self, iterable: Value, span: Span) -> Elements: ...

    @abstractmethod
    def import_module(self, name: str, level: int, span: Span) -> Value: ...

    @abstractmethod
    def define(self, item: Any) -> Value: ...
