"""Follows the directives of one translation unit, to learn which code is live and under which macros."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count

from detlint.kernels.conditions import decide
from detlint.kernels.expansion import expand
from detlint.kernels.includes import Library
from detlint.kernels.lexer import Code, Directive, SourceFile, tokenize
from detlint.kernels.macros import MacroTable, Place, parse_macro

# A header without a guard may be included once per element type; a web of them must still end.
MAX_INCLUSIONS = 12
MAX_UNKNOWN_BRANCHES = 200

_HEADER = re.compile(r'"([^"]+)"|<([^>]+)>')
_OPENERS = frozenset({"if", "ifdef", "ifndef"})
_ALTERNATIVES = frozenset({"elif", "elifdef", "elifndef", "else"})


@dataclass(eq=False)
class Inclusion:
    """One reading of a file, and the code that was live in it."""

    file: SourceFile
    live: list[tuple[Code, Place]] = field(default_factory=list)


@dataclass
class _Conditional:
    """An open `#if`."""

    outer_branches: tuple[int, ...]
    # Whether an earlier branch was taken; None if one may have been.
    taken: bool | None
    live: bool = False


class Preprocessor:
    def __init__(self, library: Library, include_dirs: Sequence[str]) -> None:
        self.macros = MacroTable()
        self.inclusions: list[Inclusion] = []
        self._library = library
        self._include_dirs = include_dirs
        self._branches: tuple[int, ...] = ()
        self._branch_numbers = count()
        self._readings: Counter[SourceFile] = Counter()

    def read(self, source: SourceFile) -> None:
        # A stack in place of recursion: chains of includes can be any length.
        open_files = {source: self._walk(source)}
        while open_files:
            header = next(open_files[next(reversed(open_files))], None)
            if header is None:
                open_files.popitem()
            elif header not in open_files and self._readings[header] < MAX_INCLUSIONS:
                open_files[header] = self._walk(header)

    @property
    def _place(self) -> Place:
        return Place(self.macros.time, self._branches)

    def _walk(self, file: SourceFile) -> Iterator[SourceFile]:
        """Go through one file, pausing at each header that it includes."""
        self._readings[file] += 1
        inclusion = Inclusion(file)
        self.inclusions.append(inclusion)
        outer_branches = self._branches
        conditionals: list[_Conditional] = []
        for index, part in enumerate(file.parts):
            live = not conditionals or conditionals[-1].live
            if isinstance(part, Code):
                if live:
                    inclusion.live.append((part, self._place))
            elif part.name in _OPENERS:
                conditionals.append(_Conditional(self._branches, taken=not live))
                self._enter(conditionals[-1], part, file.parts[index + 1 : index + 2])
            elif part.name in _ALTERNATIVES and conditionals:
                self._enter(conditionals[-1], part, ())
            elif part.name == "endif" and conditionals:
                self._branches = conditionals.pop().outer_branches
            elif live and part.name == "include":
                if header := self._header(part.rest, file):
                    yield header
            elif live:
                self._apply(part, file)
        self._branches = outer_branches

    def _enter(self, conditional: _Conditional, directive: Directive, following: Sequence[Directive | Code]) -> None:
        self._branches = conditional.outer_branches
        holds = False if conditional.taken else self._holds(directive, following)
        conditional.live = holds is not False
        if conditional.live:
            if holds is None or conditional.taken is None:
                self._branches = (*self._branches[:MAX_UNKNOWN_BRANCHES], next(self._branch_numbers))
            conditional.taken = holds

    def _holds(self, directive: Directive, following: Sequence[Directive | Code]) -> bool | None:
        if directive.name == "else":
            return True
        if not directive.name.endswith("def"):
            return decide(directive.rest, self.macros, self._place)
        defined = self.macros.is_defined(directive.rest, self._place)
        if not directive.name.endswith("ndef"):
            return defined
        if defined is not None:
            return not defined
        # `#ifndef X` then `#define X` is a guard or a default: a plain build takes it.
        for part in following:
            macro = parse_macro(part.rest) if isinstance(part, Directive) and part.name == "define" else None
            if macro and macro.name == directive.rest and not self.macros.lookup(macro.name, self._place):
                return True
        return None

    def _apply(self, directive: Directive, file: SourceFile) -> None:
        if directive.name == "define" and (macro := parse_macro(directive.rest)):
            self.macros.change(macro.name, macro, self._branches)
        elif directive.name == "undef":
            self.macros.change(directive.rest, None, self._branches)
        elif directive == Directive("pragma", "once"):
            self._readings[file] = MAX_INCLUSIONS

    def _header(self, spelling: str, includer: SourceFile) -> SourceFile | None:
        place = self._place
        match = _HEADER.match(spelling)
        if match is None:
            tokens = expand(tokenize(spelling), lambda name: self.macros.lookup(name, place))
            match = _HEADER.match("".join(token.text for token in tokens))
        if match is None:
            return None
        beside = [posixpath.dirname(includer.path)] if match[1] else []
        return self._library.find(match[1] or match[2], [*beside, *self._include_dirs])
