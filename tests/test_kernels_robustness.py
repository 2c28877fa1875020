"""Mangled and extreme sources never crash the kernel scanner."""

from __future__ import annotations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_kernels import SOURCES, scan

from detlint.kernels.scan import Scanner

DEEP = 5000
SCRAPS = [
    *"(){}[]<>;,'\"\\\n#*&=é\0\ud800",
    "/*",
    "//",
    "##",
    'R"(',
    "::",
    "\n#if ",
    "\n#else\n",
    "\n#define A",
    "auto",
]
EDITS = st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 20), st.sampled_from(SCRAPS)), min_size=1, max_size=8)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(sorted(SOURCES)), EDITS)
def test_mangled_sources_give_places_inside_the_text(name: str, edits: list[tuple[int, int, str]]) -> None:
    text = SOURCES[name]
    for start, length, scrap in edits:
        start %= len(text) + 1
        text = text[:start] + scrap + text[start + length :]
    lines = text.split("\n")
    for atomic in [*scan(text), *Scanner([], {}.get).scan_text("op.py", text)[0]]:
        assert (atomic.line, atomic.column) < (atomic.end_line, atomic.end_column)
        assert atomic.column <= len(lines[atomic.line - 1])
        assert atomic.end_column <= len(lines[atomic.end_line - 1]) + 1


EXTREMES = {
    "brackets": "atomicAdd(" + "(" * DEEP + "f" + ")" * DEEP + ", v);",
    "blocks": "{" * DEEP + "atomicAdd(f, v);" + "}" * DEEP,
    "terms": "atomicAdd(f" + " + 1" * DEEP + ", v);",
    "aliases": "auto a0 = f;" + "".join(f"auto a{n + 1} = v ? a{n} : a{n};" for n in range(99)) + "atomicAdd(a99, v);",
    "circular-type": "using A = A; A* a; atomicAdd(a, v);",
    "macro-chain": "".join(f"#define M{n} M{n + 1}\n" for n in range(1000)) + "#define M1000 atomicAdd\nM0(f, v);",
    "macro-nest": "#define I(x) x\n" + "I(" * 500 + "atomicAdd(f, v)" + ")" * 500 + ";",
    "macro-bomb": "".join(f"#define M{n} M{n + 1} M{n + 1}\n" for n in range(60)) + "#define M60\nM0; atomicAdd(f, v);",
    "macro-applied-to-itself": "#define F(x) x(x)\nF(F); atomicAdd(f, v);",
    "conditions": "#if A\n" * DEEP + "#if " + "(" * DEEP + "\n#if " + "!" * 299 + "A\natomicAdd(f, v);",
}


@pytest.mark.parametrize("name", EXTREMES)
def test_the_atomic_is_still_found_in_extreme_sources(name: str) -> None:
    atomics = scan(f"__global__ void k(float* f, float v) {{\n{EXTREMES[name]}\n}}")
    assert [atomic.reason for atomic in atomics] == ["float"]
