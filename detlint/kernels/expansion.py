"""Expands macros, leaving on each token the place where the user wrote what produced it."""

from __future__ import annotations

from collections.abc import Callable

from detlint.kernels.lexer import Token
from detlint.kernels.macros import Macro

MAX_NESTING = 40
# Macros can double their text at each level. Past this much work, names are left as they are.
BASE_BUDGET = 200_000
BUDGET_PER_TOKEN = 30
MAX_PASTED_LENGTH = 500


def expand(tokens: list[Token], lookup: Callable[[str], Macro | None]) -> list[Token]:
    return _Expander(lookup, BASE_BUDGET + BUDGET_PER_TOKEN * len(tokens)).expand(tokens, 0)


class _Expander:
    def __init__(self, lookup: Callable[[str], Macro | None], budget: int) -> None:
        self._lookup = lookup
        self._budget = budget

    def expand(self, tokens: list[Token], nesting: int) -> list[Token]:
        if nesting > MAX_NESTING:
            return tokens
        done: list[Token] = []
        pending = tokens[::-1]
        while pending:
            token = pending.pop()
            macro = self._lookup(token.text)
            replacement = None
            if macro is not None and self._budget > 0 and token.text not in token.hidden:
                replacement = self._replace(token, macro, pending, nesting)
            if replacement is None:
                done.append(token)
            else:
                pending.extend(reversed(replacement))
        return done

    def _replace(self, name: Token, macro: Macro, pending: list[Token], nesting: int) -> list[Token] | None:
        arguments: dict[str, list[Token]] = {}
        end = name.end
        if macro.parameters is not None:
            call = self._take_call(pending, macro)
            if call is None:
                return None
            values, closing = call
            values += [[] for _ in macro.parameters[len(values) :]]
            arguments = dict(zip(macro.parameters, values, strict=False))
            end = max(end, closing.end)
        self._budget -= 1 + len(name.hidden) // 8
        origin = Token("", name.start, end, name.macro or name.text, name.hidden | {name.text})
        return self._substitute(macro.body, arguments, origin, nesting)

    def _take_call(self, pending: list[Token], macro: Macro) -> tuple[list[list[Token]], Token] | None:
        """Remove `(a, b)` from the input; give the arguments and the closing bracket."""
        if not pending or pending[-1].text != "(":
            return None
        most = len(macro.parameters or ()) if macro.variadic else len(pending)
        values: list[list[Token]] = [[]]
        depth = 0
        for index in range(len(pending) - 2, -1, -1):
            token = pending[index]
            self._budget -= 1
            if depth == 0 and token.text == ")":
                del pending[index:]
                return values, token
            if depth == 0 and token.text == "," and len(values) < most:
                values.append([])
                continue
            depth += (token.text == "(") - (token.text == ")")
            values[-1].append(token)
        return None

    def _substitute(
        self, body: tuple[str, ...], arguments: dict[str, list[Token]], origin: Token, nesting: int
    ) -> list[Token]:
        result: list[Token] = []
        expanded: dict[str, list[Token]] = {}
        # An empty argument pastes as nothing, and must not let its neighbours join.
        can_paste = False
        for index, word in enumerate(body):
            before, after = body[index - 1] if index else "", body[index + 1] if index + 1 < len(body) else ""
            if word == "##" or (word == "#" and after in arguments):
                continue
            if word not in arguments:
                piece = [origin._replace(text=word)]
            elif before == "#":
                piece = [origin._replace(text=_quoted(arguments[word]))]
            elif "##" in (before, after):
                piece = arguments[word]
            else:
                if word not in expanded:
                    expanded[word] = [
                        token._replace(hidden=token.hidden | origin.hidden if token.hidden else origin.hidden)
                        for token in self.expand(arguments[word], nesting + 1)
                    ]
                piece = expanded[word]
            if before == "##" and can_paste and result[-1].text == ",":
                # `, ## __VA_ARGS__` drops the comma when nothing follows it.
                if not piece:
                    result.pop()
                result += piece
                can_paste = bool(piece)
            elif before == "##" and can_paste and piece:
                result[-1] = origin._replace(text=(result[-1].text + piece[0].text)[:MAX_PASTED_LENGTH])
                result += piece[1:]
            else:
                result += piece
                can_paste = bool(piece) or (before == "##" and can_paste)
            self._budget -= len(piece)
            if self._budget < -BASE_BUDGET:
                break
        return result


def _quoted(tokens: list[Token]) -> str:
    text = "".join(token.text for token in tokens[:MAX_PASTED_LENGTH])
    return '"' + text.replace('"', "").replace("\\", "")[:MAX_PASTED_LENGTH] + '"'
