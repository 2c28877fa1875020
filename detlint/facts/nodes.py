"""The lowered form of Python code: nested lists that JSON can hold, with the kind of node first.

A span is `[line, column, end_line, end_column]`, from 1, with the end one past the last character.

Expressions:
    name id | const value | unknown | text raw span | fstring parts span | attr object name
    sub object index span | slice lower upper step | call function arguments keywords span | star value
    bin first [[operator, operand]] span | un operator operand | bool operator operands
    cmp first [[operator, operand]] | ifexp test then otherwise span | walrus name value
    tuple/list/set items span | dict [[key or None, value]] | comp kind element [[target, iterable, tests]] span
    lambda definition | yield value | yieldfrom value

`text` is a string that may hold a GPU kernel. It is kept as written, so that positions inside it are the file's.

Statements, each with its span second:
    expr value | assign targets value | aug target operator value | ann target annotation value | return value
    raise | break | continue | global names | nonlocal names | import [[module, alias]]
    from level module [[name, alias]] | if [[test, body, span]] otherwise | for target iterable body otherwise
    while test body otherwise | with [[value, target]] body | try body handlers otherwise final
    def name [[name, kind, default, annotation, span of the default]] decorators body is_generator
    class name bases decorators body
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

Node = list[Any]
Span = list[int]


def dotted(node: Node) -> str | None:
    """`a.b.c` for a chain of attributes on a name."""
    parts = []
    while node[0] == "attr":
        parts.append(node[2])
        node = node[1]
    return ".".join([node[1], *reversed(parts)]) if node[0] == "name" else None


def walk(node: Node) -> Iterator[Node]:
    """Every non-empty list inside a node, and the node."""
    pending = [node]
    while pending:
        current = pending.pop()
        if current:
            yield current
        pending.extend(child for child in reversed(current) if isinstance(child, list))
