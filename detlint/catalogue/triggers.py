"""Which statements are worth parsing although no program reaches them."""

from __future__ import annotations

import re
from functools import cache

from detlint.catalogue.apis import rows
from detlint.catalogue.signatures import spellings

_ROLES = {
    *("unseedable", "generator", "secret", "pipeline", "study", "strict", "debug-mode", "removed", "cudnn-flags"),
    *("extension", "kernel-source", "atomic", "listing", "completion", "dropout-function"),
}
# Operators that matter only in a program: under strict mode, or for shapes that a library does not show.
_PROGRAM_HAZARDS = {"spatial-loss"}
_SETTINGS = {
    "cudnn",
    "benchmark",
    "imap_unordered",
    "in_order",
    "apply_async",
    "return_as",
    "worker_init_fn",
    "propagate",
}
_PADDING = r"reflect|replicate"
_SEED = r"\b(?:time|now|getpid|hash|id|uuid1|perf_counter|time_ns)\(|seed\((?:None)?\)"
# Common words, with what the statement must also hold.
_CONDITIONS = {
    "load": r"sources|cpp_extension|\.cu\b|extra_cuda",
    "choice": r"secrets",
    "Compose": r"\b(?:A|alb|albu|albumentations)\.|Rand\w+d\(|\bp=",
    "flags": r"cudnn",
    "pad": _PADDING + r"|pad\([^\n]*mode(?!=.constant)",
    "padding_mode": _PADDING,
    "dropout": r"(?<!self\.)\bdropout\((?![^\n]*training)",
    "Parameter": r"Parameter\((?:\s*[\w.]*(?:empty|Tensor)\w*\(|\w+[,)])",
    "softmax": r"(?<![\w.])softmax\(|utils\.softmax",
    "Random": r"\bRandom\(",
    "cumsum": r"flatten\(\)|\(-1\)[.,]|ravel|torch\.(?:rand|linspace)",
    **dict.fromkeys(("put", "scatter_"), r"accumulate|reduce=|randint|multinomial"),
    "non_blocking": r"cpu|pin_memory",
    "environ": r"PYTHONHASHSEED|CUBLAS",
    "putenv": r"PYTHONHASHSEED",
    "Trainer": r"deterministic",
    "backends": r"backends\.[\w.]+\s*=[^=]",
    "backend": r"torch\.backend\.",
    "seed": _SEED + r"|\.seed\s*=[^=]",
    "manual_seed": _SEED + r"|\.manual_seed\s*=[^=]",
    "manual_seed_all": r"_all\s*=[^=]",
    "set_seed": _SEED,
    "seed_everything": _SEED,
    **dict.fromkeys(("cross_entropy", "nll_loss"), r"torch\.(?:rand|zeros|ones)|interpolate\("),
    "need_weights": r"need_weights=False",
    **dict.fromkeys(("add", "sub", "inc", "dec"), r"atomic\."),
}
_SET = re.compile(r"\b(?:frozen)?set\(|\{[^{}:]+(?:,|\bfor\b)[^{}:]*\}|\.keys\(\)\s*[-&|^]|[-&|^]\s*[\w.]+\.keys\(\)")
# Sets that are only tested, counted or sorted.
_ORDER_FREE = re.compile(
    r"(?:\b(?:if|and|or|not|elif|assert)\s[^\n:]*?\sin\s+|\b(?:len|sorted(?![^\n]*key=))\(\s*)(?:set\(|\{)"
)
_ITERATES = re.compile(r"\b(?:for|list|tuple|enumerate|zip|join|pop|iter|extend|array|map)\b|\*")
_LAYER_LIST = re.compile(
    r"self\.\w+(?:\s*\+?=\s*[\[{]|\.append\(|\[[^\]\n]*\]\s*=)[^\n]*\b[A-Z]\w*\("
    r"|self\.(\w+)\s*=\s*\[\](?s:.*)self\.\1\.append\((?!dict|\{)"
    r"|\s(\w+)\s*=\s*\[(?s:.*)self\.\w+\s*=\s*\2\n"
)


class Triggers:
    def __init__(self) -> None:
        names = [name for name, api in rows() if api.role in _ROLES]
        for name, spelt in spellings().items():
            is_convolution = any(operator.code == "DET202" for operator, _, _ in spelt)
            if not is_convolution and not all(operator.hazard in _PROGRAM_HAZARDS for operator, _, _ in spelt):
                names.append(name.removesuffix(".from_pretrained"))
        # Every name whose alias is of interest.
        self.names = {name.rpartition(".")[2] for name in names} - {
            "add",
            "sub",
            "forward",
            "MessagePassing",
        } | _SETTINGS
        self._plain = self.names - _CONDITIONS.keys()
        # A subclass of one of these gets its arguments where it is built.
        self.layers = self._plain & {name.removeprefix("torch.nn.") for name in spellings()}
        self._conditions = {word: re.compile(pattern) for word, pattern in _CONDITIONS.items()}

    def fire(self, words: set[str], code: str, raw: str) -> bool:
        if not self._plain.isdisjoint(words):
            return True
        if any(self._conditions[word].search(raw) for word in words & self._conditions.keys()):
            return True
        if ("{" in code or not words.isdisjoint(("set", "frozenset", "keys"))) and _may_order_a_set(words, code):
            return True
        if "__global__" in raw or "atomicAdd" in raw or "Pool{" in raw:
            return True
        return "__init__" in words and "super" in words and _LAYER_LIST.search(code + "\n") is not None


def _may_order_a_set(words: set[str], code: str) -> bool:
    if not _SET.search(code) or not _SET.search(_ORDER_FREE.sub("", code)):
        return False
    return "__init__" in words or _ITERATES.search(code) is not None


@cache
def triggers() -> Triggers:
    return Triggers()
