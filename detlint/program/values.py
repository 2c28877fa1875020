"""What the analysis knows of a value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from detlint.program.events import Event
    from detlint.program.scopes import Code, Frame

MOST_ALTERNATIVES = 12
MOST_MARKS = 16


class Site(NamedTuple):
    path: str
    line: int
    column: int
    end_line: int
    end_column: int


class Mark:
    """A property that follows a value through the program, such as coming from the clock or being unsorted."""

    __slots__ = ("data", "event", "kind", "used")

    def __init__(self, kind: str, event: Event | None = None, data: Any = None) -> None:
        self.kind = kind
        self.event = event
        self.data = data
        # Where the property came to matter, and how.
        self.used: Event | None = None


Marks = tuple[Mark, ...]
ORDER = ("listing", "set", "completion")
# On whatever depends on the arguments of a function that is examined without its callers.
FROM_CALLER = Mark("caller")
# Likewise for the attributes of a method's object, when its constructor has not been followed.
FROM_SELF = Mark("caller")


class Option(NamedTuple):
    """A default that the user of the program, or the caller of a library, can override."""

    name: str
    site: Site | None
    # A switch that is off, rather than one choice among several.
    is_switch: bool


class Value:
    __slots__ = ("marks",)
    marks: Marks


class Unknown(Value):
    """`kind` is int, float, str, path, array or frame if known; `hint` is a string with `*` for unknown parts."""

    __slots__ = ("hint", "kind")

    def __init__(self, marks: Marks = (), kind: str | None = None, hint: str | None = None) -> None:
        self.marks = marks
        self.kind = kind
        self.hint = hint


class Const(Value):
    __slots__ = ("is_path", "option", "value")

    def __init__(self, value: Any, marks: Marks = (), option: Option | None = None, is_path: bool = False) -> None:
        self.value = value
        self.marks = marks
        self.option = option
        self.is_path = is_path


class Tensor(Value):
    """Each field is None when the code does not show it."""

    __slots__ = ("device", "grad", "integer", "rank", "traits")

    def __init__(
        self,
        marks: Marks = (),
        integer: bool | None = None,
        grad: bool | None = None,
        rank: int | None = None,
        device: str | None = None,
        traits: tuple[str, ...] = (),
    ) -> None:
        self.marks = marks
        self.integer = integer
        self.grad = grad
        self.rank = rank
        self.device = device
        # constant: one value everywhere. whole: floats made from integers. parameter: an `nn.Parameter`.
        # For indices, distinct: none repeats. single: one for each row. spread: expanded. repeats: drawn at random.
        self.traits = traits


class Mutable(Value):
    __slots__ = ("born",)
    born: int


class Seq(Mutable):
    """A list, tuple or set. When it is not `exact`, the items are only those that it may hold."""

    __slots__ = ("exact", "items", "kind", "single")

    def __init__(self, kind: str, items: list[Value], exact: bool, born: int, marks: Marks = ()) -> None:
        self.kind = kind
        self.items = items
        self.exact = exact
        self.born = born
        self.marks = marks
        # The program compares its length with one.
        self.single = False


class Map(Mutable):
    """A dict: the entries with known keys, and the other keys and values as pairs."""

    __slots__ = ("entries", "rest")

    def __init__(self, entries: dict[Any, Value], born: int, marks: Marks = ()) -> None:
        self.entries = entries
        self.rest: list[tuple[Value, Value]] = []
        self.born = born
        self.marks = marks


class External(Value):
    """A name outside the project."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name
        self.marks = ()


class Object(Mutable):
    __slots__ = ("attributes", "is_open", "training")

    def __init__(self, born: int) -> None:
        self.born = born
        self.marks = ()
        self.attributes: dict[str, Value] = {}
        # Its attributes were set under names that the code does not show.
        self.is_open = False
        # Whether `train()` or `eval()` was called last.
        self.training: bool | None = None


class Thing(Object):
    """What a call outside the project returned."""

    __slots__ = ("arguments", "events", "name", "parts", "state")

    def __init__(self, name: str, arguments: dict[str, Value], parts: list[Value], born: int) -> None:
        super().__init__(born)
        self.name = name
        self.arguments = arguments
        # Everything that it was given, or that was added to it.
        self.parts = parts
        self.events: list[Event] = []
        self.state: dict[str, Any] = {}


class Class(Object):
    __slots__ = ("externals", "fields", "frame", "name", "order")

    def __init__(self, name: str, frame: Frame, born: int) -> None:
        super().__init__(born)
        self.name = name
        self.frame = frame
        self.order: list[Class] = [self]
        # The names of its bases outside the project; "?" for one that is not known.
        self.externals: list[str] = []
        self.fields: list[str] | None = None


class Instance(Object):
    __slots__ = ("base", "is_sample", "of")

    def __init__(self, of: Class, born: int) -> None:
        super().__init__(born)
        self.of = of
        # What its base class outside the project was initialised as.
        self.base: Thing | None = None
        # Made up to examine a method; its other methods may have changed any attribute.
        self.is_sample = False


class Function(Object):
    __slots__ = ("code", "defaults", "frame", "owner", "traits")

    def __init__(self, code: Code, frame: Frame, born: int) -> None:
        super().__init__(born)
        self.code = code
        self.frame = frame
        self.owner: Class | None = None
        self.defaults: dict[str, Value] | None = None
        # What its decorators said.
        self.traits: dict[str, Any] = {}


class Partial(Value):
    """A callable with some of its arguments; a bound method is one."""

    __slots__ = ("function", "keywords", "positional")

    def __init__(self, function: Value, positional: list[Value], keywords: dict[str, Value] | None = None) -> None:
        self.function = function
        self.positional = positional
        self.keywords = keywords or {}
        self.marks = ()


class Member(Value):
    """An attribute that the project does not define."""

    __slots__ = ("name", "owner")

    def __init__(self, owner: Value, name: str) -> None:
        self.owner = owner
        self.name = name
        self.marks = owner.marks


class Super(Value):
    __slots__ = ("after", "receiver")

    def __init__(self, after: Class, receiver: Value) -> None:
        self.after = after
        self.receiver = receiver
        self.marks = ()


class Either(Value):
    __slots__ = ("choices",)

    def __init__(self, choices: list[Value]) -> None:
        self.choices = choices
        self.marks = marks_of(choices)


UNKNOWN = Unknown()
NONE = Const(None)
TRUE = Const(True)
FALSE = Const(False)
INTEGER = Unknown(kind="int")
STRING = Unknown(kind="str")


def merge_marks(first: Marks, second: Marks) -> Marks:
    if not first or first is second:
        return second
    return (*first, *(mark for mark in second if mark not in first))[:MOST_MARKS] if second else first


def marks_of(values: Iterable[Value]) -> Marks:
    marks: Marks = ()
    for value in values:
        if value.marks:
            marks = merge_marks(marks, value.marks)
    return marks


def only(marks: Marks, *kinds: str) -> Marks:
    return tuple(mark for mark in marks if mark.kind in kinds) if marks else ()


def without(marks: Marks, *kinds: str) -> Marks:
    return tuple(mark for mark in marks if mark.kind not in kinds) if marks else ()


def deep_marks(values: Iterable[Value], depth: int = 3) -> Marks:
    """The marks of values and of what they hold."""
    marks: Marks = ()
    for value in values:
        marks = merge_marks(marks, value.marks)
        if depth and isinstance(value, Seq | Map | Either):
            marks = merge_marks(marks, deep_marks(contents(value)[:32], depth - 1))
    return marks


def contents(value: Value) -> list[Value]:
    if isinstance(value, Seq):
        return value.items
    if isinstance(value, Map):
        return [*value.entries.values(), *(item for _, item in value.rest)]
    return value.choices if isinstance(value, Either) else []


def choices(value: Value) -> Sequence[Value]:
    return value.choices if type(value) is Either else (value,)


def with_marks(value: Value, marks: Marks) -> Value:
    """An immutable value with more marks; any other value as it is."""
    if not marks:
        return value
    marks = merge_marks(value.marks, marks)
    if type(value) is Const:
        return Const(value.value, marks, value.option, value.is_path)
    if type(value) is Unknown:
        return Unknown(marks, value.kind, value.hint)
    if type(value) is Tensor:
        return Tensor(marks, value.integer, value.grad, value.rank, value.device, value.traits)
    return Unknown(marks) if type(value) is Member else value


def kind_of(value: Value) -> str | None:
    if type(value) is Const:
        return "path" if value.is_path else type(value.value).__name__
    if type(value) is Either:
        kinds = {kind_of(choice) for choice in value.choices}
        return kinds.pop() if len(kinds) == 1 else None
    return value.kind if type(value) is Unknown else None


def text_of(value: Value | None) -> str | None:
    return value.value if type(value) is Const and type(value.value) is str else None


def pattern_of(value: Value) -> str:
    """A string with `*` for whatever is not known."""
    if type(value) is Const:
        return str(value.value)
    return (value.hint if type(value) is Unknown else None) or "*"


def is_data(value: Value) -> bool:
    """A tensor without a gradient. A loader's batch is one too, whatever containers it really comes in."""
    return type(value) is Tensor and value.grad is False


def is_none(value: Value | None) -> bool:
    return value is None or (type(value) is Const and value.value is None)


def truth(value: Value) -> bool | None:
    kind = type(value)
    if isinstance(value, Const):
        return bool(value.value)
    if isinstance(value, Either):
        answers = {truth(choice) for choice in value.choices}
        return answers.pop() if len(answers) == 1 else None
    if isinstance(value, Seq):
        # Code that was not followed may have filled or emptied a list.
        return bool(value.items) if value.exact and value.kind == "tuple" else None
    if isinstance(value, Thing):
        return True if value.events else None
    return True if kind is Function or kind is Class or kind is Partial else None


def option_of(value: Value) -> Option | None:
    return value.option if type(value) is Const else None


def join(values: Iterable[Value]) -> Value:
    """One value that stands for any of them."""
    distinct: list[Value] = []
    vague: Value | None = None
    for value in dict.fromkeys(values):
        for choice in value.choices if type(value) is Either else (value,):
            if type(choice) is Unknown or type(choice) is Tensor:
                vague = choice if vague is None else _blur(vague, choice)
            elif choice in distinct:
                continue
            elif len(distinct) >= MOST_ALTERNATIVES:
                vague = _blur(vague or Unknown(kind=kind_of(choice)), Unknown(choice.marks, kind_of(choice)))
            elif type(choice) not in (Const, External) or not any(_same(choice, other) for other in distinct):
                distinct.append(choice)
    if vague is not None:
        distinct.append(vague)
    if len(distinct) == 1:
        return distinct[0]
    return Either(distinct) if distinct else UNKNOWN


def _same(a: Value, b: Value) -> bool:
    if type(a) is Const and type(b) is Const:
        return type(a.value) is type(b.value) and a.value == b.value and a.marks == b.marks
    return type(a) is External and type(b) is External and a.name == b.name


def _blur(a: Value, b: Value) -> Value:
    if a is b:
        return a
    marks = merge_marks(a.marks, b.marks)
    if type(a) is Tensor and type(b) is Tensor:
        integer, grad = (x if x == y else None for x, y in ((a.integer, b.integer), (a.grad, b.grad)))
        rank, device = a.rank if a.rank == b.rank else None, a.device if a.device == b.device else None
        return Tensor(marks, integer, grad, rank, device, tuple(trait for trait in a.traits if trait in b.traits))
    if type(a) is Unknown and type(b) is Unknown:
        return Unknown(marks, a.kind if a.kind == b.kind else None, a.hint if a.hint == b.hint else None)
    return Tensor(marks)


def reachable(root: Value) -> list[Value]:
    """A model with its submodules, containers and parameters."""
    seen = {id(root): root}
    pending = [root]
    while pending:
        value = pending.pop()
        inner = list(contents(value))
        if isinstance(value, Instance | Thing):
            inner += value.attributes.values()
            inner += value.parts if isinstance(value, Thing) else [value.base or NONE]
        for part in inner:
            if id(part) not in seen and isinstance(part, Instance | Thing | Seq | Map | Either | Tensor):
                seen[id(part)] = part
                pending.append(part)
    return list(seen.values())
