"""How users name rules: a code, the start of codes, a rule's name, or `ALL`."""

from __future__ import annotations

from collections.abc import Sequence

from detlint.catalogue.rules import rules
from detlint.config.suggest import did_you_mean

EVERY_RULE = "DET"


def code_prefix(word: str) -> str:
    """The start of the codes that `word` stands for. Raises ValueError if it stands for none."""
    prefix = EVERY_RULE if word.upper() == "ALL" else word.upper()
    if prefix.startswith(EVERY_RULE) and any(code.startswith(prefix) for code in rules()):
        return prefix
    names = {rule.name: code for code, rule in rules().items()}
    if word.lower() in names:
        return names[word.lower()]
    raise ValueError(f"unknown rule {word!r}{did_you_mean(word, [*rules(), *names])}")


def is_enabled(code: str, select: Sequence[str], ignore: Sequence[str]) -> bool:
    """The longer prefix wins, and `ignore` wins a tie."""
    # A file that could not be read was not checked for the selected rules either, so that always matters.
    selected = _longest_match(code, select) or (len(EVERY_RULE) if code == "DET001" else 0)
    return selected > _longest_match(code, ignore)


def _longest_match(code: str, prefixes: Sequence[str]) -> int:
    return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=0)
