"""Files as users really have them give the findings of a clean file, or DET001 with the cause."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from cases import load_cases
from hypothesis import given, settings
from hypothesis import strategies as st
from workspace import KERNEL, POOL, SETUP, Workspace, notebook

from detlint.config.settings import FORMATS
from detlint.sources.kinds import CODE_LIMIT

CLEAN = """\
# A program.
import torch

def build():
    größe = 3
    return "é", torch.nn.MaxPool3d(größe, stride=2)

if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True  # noqa: DET201
    print(build(), torch.rand(3))
"""
EXPECTED = ["a.py:6 DET301", "a.py:10 DET101"]
SPELLINGS: dict[str, Callable[[str], str | bytes]] = {
    "clean": lambda text: text,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "mixed": lambda text: text.replace("\n", "\r", 1).replace(":\n", ":\r\n"),
    "latin-1": lambda text: text.replace("A program.", "coding: latin-1").encode("latin-1"),
    "gbk": lambda text: text.replace("A program.", "coding: gbk").replace("größe", "大小").encode("gbk"),
    "stray byte in a comment": lambda text: text.encode().replace(b"A program", b"caf\xe9"),
    "tabs": lambda text: text.replace("    ", "\t"),
    "form feeds": lambda text: text.replace("\n\n", "\n\x0c\n").replace("A program", "\x0c\u2028\x85"),
    "no final line end": lambda text: text.rstrip(),
    "lone backslash": lambda text: text + "\\\na = 1\n",
    "newer syntax": lambda text: text + 'type A[T = int] = list[T]\nb = t"{A}", f"{"a"}"\n',
    "600 terms": lambda text: text + "a = " + " + ".join(["torch.pi"] * 600) + "\n",
    "600 branches": lambda text: text + "if torch.a: pass\n" + "elif torch.b: pass\n" * 600,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_findings_are_those_of_a_clean_file(spelling: str, tmp_path: Path) -> None:
    assert Workspace(tmp_path, {"a.py": SPELLINGS[spelling](CLEAN)}).places() == EXPECTED


def test_columns_count_characters(tmp_path: Path) -> None:
    pool = Workspace(tmp_path, {"données/模型.py": CLEAN}).findings()[0]
    assert (pool["path"], pool["column"]) == ("données/模型.py", 17)


def test_cuda_with_a_comment_that_is_not_utf8(tmp_path: Path) -> None:
    kernel = ("// 反向传播\n" + KERNEL).replace("\n", "\r\n").encode("gbk")
    assert Workspace(tmp_path, {"setup.py": SETUP, "kernel.cu": kernel}).places() == ["kernel.cu:3 DET401"]


BROKEN: dict[str, str | bytes] = {
    "python2.py": "import torch\nprint 'a'\n",
    "binary.py": bytes(range(256)),
    "binary.cu": bytes(range(256)),
    "cut.ipynb": notebook("a")[:40],
    "large.py": b"#" * (CODE_LIMIT + 1),
    "brackets.py": "import torch\na = " + "(" * 5000 + "torch.rand(1)" + ")" * 5000,
    "terms.py": "import torch\na = " + "+".join(["torch.rand(1)"] * 50_000),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_det001_and_the_run_goes_on(name: str, tmp_path: Path) -> None:
    findings = Workspace(tmp_path, {name: BROKEN[name], "z.py": POOL}).findings()
    assert [(finding["path"], finding["code"]) for finding in findings] == [(name, "DET001"), ("z.py", "DET301")]


def test_pipes_and_link_loops_end(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "loop.py").symlink_to("loop.py")
    (tmp_path / "again").symlink_to(".")
    space = Workspace(tmp_path, {"z.py": "import pipe, loop, z\n" + POOL})
    assert space.places() == ["loop.py:1 DET001", "pipe.py:1 DET001", "z.py:3 DET301"]


def test_a_syntax_error_in_a_notebook_names_its_cell(tmp_path: Path) -> None:
    (finding,) = Workspace(tmp_path, {"a.ipynb": notebook("a = 1", None, "b = 2\nc = = 3")}).findings()
    assert (finding["code"], finding["cell"], finding["line"]) == ("DET001", 3, 2)


SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
SAMPLES = [text for case in load_cases() for name, text in case.files.items() if name.endswith(".py")]
KERNELS = [text for case in load_cases() for name, text in case.files.items() if name.endswith(".cu")]
CONFIGURATION = """\
select = ["DET"]
exclude = ["old/**", "!a[b-c].py"]
torch-version = "2.4"
seed-functions = ["lab.seed"]
entry-points = ["a.py"]
confirm = [{ target = "a.py:Net()", inputs = ["2x3"] }]
severity = { DET3 = "note" }
per-file-ignores = { "*.py" = ["DET1"] }
"""
DEBRIS = [*"()[]{}\"'\\\n\r\t\0#%!:,=*", '"""', "f'{", "/*", "# noqa: DET", "lambda", "\ufeff", "null", "-1", "é"]


@st.composite
def mangled(draw: st.DrawFn, samples: list[str]) -> bytes:
    data = draw(st.sampled_from(samples)).encode()
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        debris = st.sampled_from(DEBRIS).map(str.encode) | st.binary(max_size=2) | st.just(data[start // 2 :][:40])
        data = data[:start] + draw(debris) + data[start + draw(st.integers(0, 12)) :]
    return data


def assert_survives(files: dict[str, str | bytes], name: str) -> None:
    with TemporaryDirectory() as folder:
        status, _, err = Workspace(Path(folder), files).run("--no-cache", "--format", name)
    assert status in (0, 1) and err.startswith("Checked"), err


@SEEDED
@given(mangled(SAMPLES), st.sampled_from(FORMATS))
def test_mangled_python(data: bytes, name: str) -> None:
    assert_survives({"a.py": data}, name)


@SEEDED
@given(mangled(KERNELS), st.sampled_from(FORMATS))
def test_mangled_cuda(data: bytes, name: str) -> None:
    assert_survives({"setup.py": SETUP, "kernel.cu": data}, name)


@SEEDED
@given(mangled([notebook(None, "%%time\n" + CLEAN, "a = !ls\n%time f()")]), mangled(SAMPLES), st.sampled_from(FORMATS))
def test_mangled_notebooks(data: bytes, cell: bytes, name: str) -> None:
    assert_survives({"a.ipynb": data, "b.ipynb": notebook("!ls", cell.decode(errors="surrogateescape"))}, name)


@SEEDED
@given(mangled([CONFIGURATION]))
def test_mangled_configuration(data: bytes) -> None:
    with TemporaryDirectory() as folder:
        status, _, err = Workspace(Path(folder), {"detlint.toml": data, "a.py": POOL}).run("--no-cache")
    assert status in (0, 1) or (status == 2 and "detlint.toml: " in err), err


PACKAGING = {
    "requirements.txt": "-r more.txt\ntorch>=2.1,<2.5.1+cu1 ; os_name == 'nt'\n",
    "pyproject.toml": "[project]\nscripts = {a = 'a:b'}\n[tool.poetry.dependencies]\ntorch = '^2.1'\n",
    "setup.cfg": "[options]\ninstall_requires =\n  torch~=2.1\n[options.entry_points]\nconsole_scripts = a=a:b\n",
    "Pipfile.lock": json.dumps({"default": {"torch": {"version": "==2.2.*"}}}),
    "environment.yml": "dependencies:\n  - pytorch=2.1\n",
    ".gitignore": "**/out/\n[a-c]*.py\n!\\#x\n",
}


@SEEDED
@given(st.one_of(*(st.tuples(st.just(name), mangled([text])) for name, text in PACKAGING.items())))
def test_mangled_packaging_files(file: tuple[str, bytes]) -> None:
    with TemporaryDirectory() as folder:
        assert Workspace(Path(folder), {file[0]: file[1], "z.py": POOL}).places("z.py") == ["z.py:2 DET301"]
