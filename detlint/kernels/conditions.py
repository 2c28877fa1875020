"""Decides `#if` conditions: true, false, or None when that depends on the build."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache

from detlint.kernels import vocabulary
from detlint.kernels.expansion import expand
from detlint.kernels.lexer import is_word, tokenize
from detlint.kernels.macros import Macro, MacroTable, Place

MAX_TOKENS = 300
UNKNOWN = "__unknown__"

_DEFINED = re.compile(r"\bdefined\b\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_,
    "^": operator.xor,
    "&": operator.and_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "<=": operator.le,
    ">=": operator.ge,
    "<<": lambda value, by: value << min(by, 64),
    ">>": operator.rshift,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: int(left / right),
    "%": operator.mod,
}
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}
_SPELLINGS = {"true": "1", "false": "0", "not": "!", "and": "&&", "or": "||"}


def decide(condition: str, macros: MacroTable, place: Place) -> bool | None:
    def defined(match: re.Match[str]) -> str:
        answer = macros.is_defined(match[1] or match[2], place)
        return f" {UNKNOWN if answer is None else int(answer)} "

    def certain(name: str) -> Macro | None:
        macro = macros.lookup(name, place)
        return macro if macro is not None and macros.is_defined(name, place) else None

    tokens = expand(tokenize(_DEFINED.sub(defined, condition)), certain)
    if len(tokens) > MAX_TOKENS:
        return None
    words = (_SPELLINGS.get(token.text, token.text) for token in tokens)
    return _on_every_toolchain(tuple("0" if macros.is_defined(word, place) is False else word for word in words))


@lru_cache(maxsize=4096)
def _on_every_toolchain(words: tuple[str, ...]) -> bool | None:
    try:
        values = [_Evaluator(words, toolchain).whole() for toolchain in vocabulary.toolchains()]
    except (ValueError, IndexError, ArithmeticError):
        return None
    answers = {None if value is None else bool(value) for value in values}
    return answers.pop() if len(answers) == 1 else None


class _Evaluator:
    """Precedence climbing over integers, with None for a value that is not known."""

    def __init__(self, words: tuple[str, ...], known: Mapping[str, int]) -> None:
        self._pending = ["", *reversed(words)]
        self._known = known

    def whole(self) -> int | None:
        value = self._binary(0)
        self._expect("")
        return value

    def _expect(self, word: str) -> None:
        if self._pending.pop() != word:
            raise ValueError(word)

    def _binary(self, lowest: int) -> int | None:
        left = self._operand()
        while _PRECEDENCE.get(self._pending[-1], -1) >= lowest:
            symbol = self._pending.pop()
            left = _combine(symbol, left, self._binary(_PRECEDENCE[symbol] + 1))
        return left

    def _operand(self) -> int | None:
        word = self._pending.pop()
        if word in _UNARY:
            value = self._operand()
            return None if value is None else _UNARY[word](value)
        if word == "(":
            value = self._binary(0)
            self._expect(")")
            return value
        if not is_word(word):
            digits = word.replace("'", "").rstrip("uUlL")
            return int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
        if self._pending[-1] == "(":
            self._skip_arguments()
        return self._known.get(word)

    def _skip_arguments(self) -> None:
        self._expect("(")
        depth = 1
        while depth:
            word = self._pending.pop()
            depth += (word == "(") - (word == ")")


def _combine(symbol: str, left: int | None, right: int | None) -> int | None:
    if symbol == "&&" and 0 in (left, right):
        return 0
    if symbol == "||" and (left or right):
        return 1
    if left is None or right is None:
        return None
    return _BINARY[symbol](left, right) if symbol in _BINARY else int(symbol == "&&")
