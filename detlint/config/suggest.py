"""Help with a misspelt word."""

from __future__ import annotations

from collections.abc import Iterable


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """`; did you mean ...?`, or nothing if no known word is near."""
    from difflib import SequenceMatcher

    def nearness(candidate: str) -> tuple[float, list[bool]]:
        pair = word[:80].lower(), candidate.lower()
        # Of equally near words, the one that agrees from the left.
        return SequenceMatcher(None, *pair).ratio(), [a == b for a, b in zip(*pair, strict=False)]

    nearest = max(known, key=nearness)
    return f"; did you mean {nearest!r}?" if nearness(nearest)[0] >= 0.55 else ""
