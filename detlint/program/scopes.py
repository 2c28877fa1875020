"""Where names live: modules, frames, and code that is parsed when it is first needed."""

from __future__ import annotations

from detlint.facts.file_facts import FileFacts
from detlint.facts.nodes import Node, Span
from detlint.facts.outline import Import, Item
from detlint.program.events import Mode
from detlint.program.values import Class, Function, Value


class Code:
    """The body of a function."""

    __slots__ = ("_node", "facts", "first", "item", "name", "size")

    def __init__(self, facts: FileFacts, item: Item | None, node: Node | None = None) -> None:
        self.facts = facts
        self.item = item
        self._node = node
        if item is not None:
            self.name, self.first, last = item.names[0], item.first, item.last
        else:
            assert node is not None
            self.name, self.first, last = node[2], node[1][0], node[1][2]
        self.size: int = last - self.first + 1

    @property
    def node(self) -> Node:
        if self._node is None:
            assert self.item is not None
            self._node = self.facts.statements(self.item)[0]
            if self._node[0] != "def":
                self._node = ["def", self._node[1], self.name, [], [], [self._node], False]
        return self._node


class Module(Value):
    """A file of the project, or a folder without `__init__.py`."""

    __slots__ = ("facts", "folder", "frame", "has_stars", "is_main", "is_started", "name", "waiting")

    def __init__(self, name: str, facts: FileFacts, folder: str | None) -> None:
        self.marks = ()
        self.name = name
        self.facts = facts
        # Set for a package.
        self.folder = folder
        self.frame = Frame(self, None)
        self.has_stars = self.is_main = self.is_started = False
        # Names that are worked out on first use, when the module is not run from its top.
        self.waiting: dict[str, list[Item | Import]] = {}


class Pending(Value):
    """A name whose statement has no effect but to bind it, and has not been run yet."""

    __slots__ = ("frame", "name", "source", "value")

    def __init__(self, name: str, source: Item | Import, frame: Frame) -> None:
        self.marks = ()
        self.name = name
        self.source = source
        self.frame = frame
        self.value: Value | None = None


class Frame:
    __slots__ = (
        *(
            "defines",
            "function",
            "indirections",
            "leftover",
            "loop_exits",
            "module",
            "names",
            "other_returns",
            "outer",
            "receiver",
        ),
        *("born", "returns", "shared", "statement", "unrolled", "yields"),
    )

    def __init__(self, module: Module, outer: Frame | None, born: int = 0) -> None:
        self.born = born
        self.module = module
        self.outer = outer
        self.names: dict[str, Value] = {}
        self.function: Function | None = None
        self.receiver: Value | None = None
        # The class whose body this is.
        self.defines: Class | None = None
        # Names declared global or nonlocal, with the frame that holds them.
        self.shared: dict[str, Frame] = {}
        self.statement: Span = [1, 1, 1, 1]
        self.returns: list[Value] = []
        self.other_returns: list[Value] = []
        self.yields: Value | None = None
        self.loop_exits: list[dict[str, Value]] = []
        self.unrolled = 1
        self.indirections = 0
        # After an early exit that is taken by default: how the rest of the block would run otherwise.
        self.leftover: tuple[dict[str, Value], Mode] | None = None
