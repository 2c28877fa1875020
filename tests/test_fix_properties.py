"""However a program is laid out, fixing it only adds lines, compiles, settles and leaves no finding."""

from __future__ import annotations

import codecs
import os
import tempfile
from pathlib import Path

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from workspace import Workspace

HEADERS = [
    "#!/usr/bin/env python\n",
    "# Copyright é\n\n",
    '"""Doc\n\nstring."""\n',
    "from __future__ import annotations\n",
]
# An import, and a draw that needs it.
DRAWS = [
    ("import torch", "torch.rand(2)"),
    ("import torch as th", "th.randn(\n    2,\n)"),
    ("from torch import nn", "nn.Linear(2, 2)"),
    ("import numpy as np", "np.random.rand()"),
    ("from numpy.random import rand", "rand()"),
    ("from numpy import random", "random.rand()"),
    ("import random as rnd", "rnd.random()"),
    ("from random import choice", "choice([1, 2])"),
]
CLUTTER = ["", "# é comment\n", "SEED = 3\n", "\n\n", "seed = 'oats'\n", "\f\n", "size = 1; depth = 2\n", "os = 1\n"]
# A tab stands for one level of indentation.
BODIES = [
    "print({})\n",
    "# why\nprint({})  # trailing\n",
    "value = 1; print({})\n",
    "if __name__ == '__main__': print({})\n",
    "if __name__ == '__main__':\n\n\t# first\n\tprint({})\n",
    "def main():\n\t'''Doc.'''\n\tprint({})\n\n\nif __name__ == '__main__':\n\tmain()\n",
    "def main(): print({})\nmain()\n",
    "def show(value=({})):\n\tprint(value)\nshow()\n",
    "class Holder:\n\tvalue = {}\nprint(Holder.value)\n",
    "try:\n\tfor _ in range(2):\n\t\tprint({})\nfinally:\n\tpass\n",
    "import argparse\ndef main():\n\tparser = argparse.ArgumentParser()\n"
    "\tparser.add_argument('--seed', type=int, default=1)\n\targs = parser.parse_args()\n\tprint({})\nmain()\n",
]


@st.composite
def programs(draw: st.DrawFn) -> bytes:
    header = "".join(line for line in HEADERS if draw(st.booleans()))
    used = draw(st.lists(st.sampled_from(DRAWS), min_size=1, max_size=3, unique=True))
    imports = draw(st.sampled_from(["\n", "\n\n", "  # note\n", "; "])).join(line for line, _ in used) + "\n"
    clutter = "".join(draw(st.lists(st.sampled_from(CLUTTER), max_size=3)))
    body = draw(st.sampled_from(BODIES)).replace("\t", draw(st.sampled_from(["\t", "  ", "    "])))
    text = header + imports + clutter + body.format(", ".join(call for _, call in used))
    bom, encoding = draw(st.sampled_from([(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (b"", "latin-1")]))
    text = ("# coding: latin-1\n" if encoding == "latin-1" else "") + text
    text = text.removesuffix(draw(st.sampled_from(["", "\n"])))
    return bom + text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"]))).encode(encoding)


@settings(
    max_examples=int(os.environ.get("DETLINT_EXAMPLES", "120")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs())
def test_any_layout(before: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        workspace, file = Workspace(Path(folder), {"main.py": before}), Path(folder, "main.py")
        assert workspace.findings("--fix") == []
        after = file.read_bytes()
        assert workspace.run("--fix").status == 0 and file.read_bytes() == after != before

    original, result = compile(before, "before", "exec"), compile(after, "after", "exec")
    assert ("__doc__" in original.co_names) == ("__doc__" in result.co_names)
    assert after.startswith(codecs.BOM_UTF8) == before.startswith(codecs.BOM_UTF8)
    old, new = (data.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True) for data in (before, after))
    remaining = iter(new)
    assert all(line in remaining for line in old)
    assert new[-1] == old[-1] and (new[0] == old[0] or not old[0].startswith((b"#!", b"# coding")))
    assert len({line[len(line.rstrip(b"\r\n")) :] for line in new[:-1]}) == 1
