"""Which files `--fix` and `--diff` touch, how they write them, and what they report."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

import pytest
from workspace import BENCHMARK, POOL, Workspace, notebook

from detlint.errors import DetlintError
from detlint.fixes.writing import Rewrite, write_all

DRAW = "import torch\nprint(torch.rand(3))\n"
SEEDED = "import torch\ntorch.manual_seed(0)\nprint(torch.rand(3))\n"


def contents(root: Path) -> dict[str, bytes]:
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_what_remains_is_reported_at_its_new_line_and_sets_the_exit_code(tmp_path: Path) -> None:
    workspace = Workspace(tmp_path, {"a.py": DRAW + "pool = torch.nn.MaxPool3d(3, stride=2)\n", "b.py": BENCHMARK})
    status, out, err = workspace.run("--fix")
    assert status == 1 and out.startswith("a.py:4:8: DET301") and out.count("\n") == 1
    assert "Fixed 2 findings in 2 files: 1 DET101, 1 DET201." in err and "may cost speed" in err
    assert "Nothing to fix." in workspace.run("--fix").err


@pytest.mark.parametrize("name", ["a.py", "my folder/é.py", 'odd"name.py'])
@pytest.mark.parametrize(
    "data", [DRAW.encode(), b"# coding: latin-1\r\n# \xe9\r\nimport torch\r\nprint(torch.rand(3))"]
)
def test_the_patch_does_what_fix_does(name: str, data: bytes, tmp_path: Path) -> None:
    patched, fixed = Workspace(tmp_path / "patched", {name: data}), Workspace(tmp_path / "fixed", {name: data})
    result = patched.spawn("sh", "-c", "detlint --diff > ../fix.patch")
    assert result.status == 1 and contents(patched.root) == {name: data}
    assert patched.spawn("git", "apply", "../fix.patch").status == 0
    assert fixed.run("--fix", "--no-cache").status == 0
    assert contents(patched.root) == contents(fixed.root) != {name: data}


def test_mode_and_links_stay(tmp_path: Path) -> None:
    workspace = Workspace(tmp_path, {"real.py": DRAW})
    (tmp_path / "real.py").chmod(0o751)
    (tmp_path / "link.py").symlink_to("real.py")
    assert workspace.run("--fix", "--no-cache").status == 0
    assert (tmp_path / "link.py").is_symlink() and (tmp_path / "real.py").stat().st_mode & 0o777 == 0o751
    assert contents(tmp_path) == {"real.py": SEEDED.encode(), "link.py": SEEDED.encode()}


def test_a_read_only_file_is_an_error_and_nothing_is_written(tmp_path: Path) -> None:
    workspace = Workspace(tmp_path, {"a.py": DRAW, "b.py": DRAW})
    (tmp_path / "b.py").chmod(0o444)
    status, _, err = workspace.run("--fix", "--no-cache")
    assert status == 2 and "b.py: cannot fix: the file is read-only; no file was changed" in err
    assert contents(tmp_path) == {"a.py": DRAW.encode(), "b.py": DRAW.encode()}


def test_a_file_that_changed_meanwhile_is_kept(tmp_path: Path) -> None:
    Workspace(tmp_path, {"a.py": "edited meanwhile"})
    with pytest.raises(DetlintError, match="changed while detlint was running"):
        write_all([Rewrite(os.fspath(tmp_path / "a.py"), DRAW.encode(), SEEDED.encode())])
    assert contents(tmp_path) == {"a.py": b"edited meanwhile"}


@pytest.mark.parametrize(
    ("program", "flags"),
    [
        (DRAW.rstrip() + "  # noqa: DET101\n", ()),
        (DRAW, ("--ignore", "DET101")),
        (DRAW, ("--exclude", "a.py")),
        (DRAW + "def broken(:\n", ()),
        (POOL, ("--unsafe-fixes",)),
    ],
)
def test_what_is_not_reported_or_has_no_fix_is_left(program: str, flags: tuple[str, ...], tmp_path: Path) -> None:
    assert Workspace(tmp_path, {"a.py": program}).run("--fix", *flags).status in (0, 1)
    assert (tmp_path / "a.py").read_text() == program


def test_a_finding_in_the_baseline_is_left(tmp_path: Path) -> None:
    workspace = Workspace(tmp_path, {"a.py": DRAW})
    workspace.run("--write-baseline", "base.json")
    assert workspace.run("--diff", "--baseline", "base.json")[:2] == (0, "")


def test_no_file_outside_the_paths_is_edited(tmp_path: Path) -> None:
    utils = BENCHMARK + "def set_seed(seed):\n    torch.manual_seed(seed)\n"
    train = "import random\nfrom utils import set_seed\nset_seed(1)\nprint(random.random())\n"
    workspace = Workspace(tmp_path, {"utils.py": utils, "train.py": train})
    assert {f["code"]: f["fixable"] for f in workspace.findings("train.py")} == {"DET103": True, "DET201": False}
    assert workspace.places("--fix", "train.py") == ["utils.py:2 DET201"]
    assert (tmp_path / "utils.py").read_text() == utils and "random.seed(1)" in (tmp_path / "train.py").read_text()


def test_two_programs_complete_their_function_once(tmp_path: Path) -> None:
    utils = "import torch\ndef set_seed(seed):\n    torch.manual_seed(seed)\n"
    train = "import random\nfrom utils import set_seed\nset_seed(1)\nprint(random.random())\n"
    assert Workspace(tmp_path, {"utils.py": utils, "a.py": train, "b.py": train}).run("--fix").status == 0
    assert (tmp_path / "utils.py").read_text() == f"import random\n\n{utils}    random.seed(seed)\n"


def test_a_notebook_changes_only_in_its_sources(tmp_path: Path) -> None:
    def text(first: str) -> str:
        data = json.loads(notebook(None, first, "%%time\nprint(torch.rand(3))"))
        data["cells"][2]["outputs"] = [{"output_type": "stream", "name": "stdout", "text": ["é\n"]}]
        return json.dumps(data, indent=3).replace('"metadata": {}', '"metadata" : {"x": 1.50}')

    assert Workspace(tmp_path, {"a.ipynb": text("!pip list\nimport torch")}).run("--fix").status == 0
    assert (tmp_path / "a.ipynb").read_text() == text("!pip list\nimport torch\n\ntorch.manual_seed(0)")


def test_the_seed_may_come_from_the_configuration(tmp_path: Path) -> None:
    assert "+torch.manual_seed(8)" in Workspace(tmp_path, {"a.py": DRAW, "detlint.toml": "seed = 8"}).run("--diff").out


def test_standard_input_gets_a_patch(tmp_path: Path) -> None:
    assert "+torch.manual_seed(0)" in Workspace(tmp_path).run("--diff", "-", stdin=DRAW).out


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--unsafe-fixes",), "needs --fix or --diff"),
        (("--fix", "-"), "standard input"),
        (("--fix", "--seed", "-1"), "--seed: expected a whole number"),
        (("--fix", "--write-baseline", "base.json"), "cannot be combined"),
    ],
)
def test_bad_usage(flags: tuple[str, ...], complaint: str, tmp_path: Path) -> None:
    status, _, err = Workspace(tmp_path, {"a.py": DRAW}).run(*flags)
    assert status == 2 and complaint in err and contents(tmp_path) == {"a.py": DRAW.encode()}


def test_plain_linting_does_not_load_the_fixes(tmp_path: Path) -> None:
    result = Workspace(tmp_path, {"a.py": DRAW}).spawn(sys.executable, "-X", "importtime", "-m", "detlint")
    assert "DET101" in result.out and "detlint.fixes" not in result.err


def test_a_fix_that_is_withdrawn_says_why(tmp_path: Path) -> None:
    guarded = (
        "import argparse\nimport torch\nfrom utils import set_seed\n"
        "parser = argparse.ArgumentParser()\nparser.add_argument('--seed', type=int, default=0)\n"
        "args = parser.parse_args()\nif args.seed:\n    set_seed(args.seed)\nprint(torch.rand(1))\n"
    )
    utils = (
        "import torch\ndef set_seed(seed):\n    torch.manual_seed(seed)\n    torch.backends.cudnn.benchmark = True\n"
    )
    workspace = Workspace(tmp_path, {"train.py": guarded, "utils.py": utils})
    assert "DET108 stays, because its fix would bring DET201 in utils.py" in workspace.run("--fix", "train.py").err
    status, _, err = workspace.run("--fix")
    assert status == 0 and "stays" not in err


def test_an_unsafe_fix_is_offered_until_it_is_made(tmp_path: Path) -> None:
    workspace = Workspace(tmp_path, {"a.py": "import os\nprint(os.listdir('data')[3])\n"})
    offer = "1 finding can be fixed with --fix --unsafe-fixes."
    assert offer in workspace.run("--fix").err
    assert "available with --fix --unsafe-fixes" in workspace.run("--format", "full").out
    assert offer not in workspace.run("--fix", "--unsafe-fixes").err
