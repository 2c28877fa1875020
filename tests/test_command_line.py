"""`detlint check` and `detlint explain`, as a user meets them."""

from __future__ import annotations

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from workspace import BENCHMARK, POOL, SEEDED_ELSEWHERE, UTILS_WITHOUT_SEED, Workspace, notebook

import detlint
from detlint.catalogue.rules import rules

DETLINT = sys.executable, "-m", "detlint"


@pytest.mark.parametrize(
    ("source", "flags", "status"),
    [
        ("", [], 0),
        (POOL, [], 1),
        (POOL, ["check", "a.py"], 1),
        (POOL, ["--exit-zero"], 0),
        (POOL, ["--fail-on", "error"], 0),
        ("a = 1  # noqa: DET301", [], 0),
        ("a = 1  # noqa: DET301", ["--fail-on", "note"], 1),
        ("a = (", [], 1),
        ("", ["--exit-zero", "gone.py"], 2),
        ("", [""], 2),
        ("", ["-", "a.py"], 2),
        ("", ["--confirm"], 2),
    ],
)
def test_exit_codes(source: str, flags: list[str], status: int, tmp_path: Path) -> None:
    assert Workspace(tmp_path, {"a.py": source}).run(*flags).status == status


def test_findings_go_to_standard_output_and_the_summary_to_standard_error(tmp_path: Path) -> None:
    _, out, err = Workspace(tmp_path, {"a.py": POOL}).run()
    assert out.startswith("a.py:2:8: DET301 ") and out.count("\n") == 1
    assert err.startswith("Checked 1 file: 1 warning.")


def test_no_files_is_a_success_with_an_empty_report(tmp_path: Path) -> None:
    status, out, err = Workspace(tmp_path, {"notes.md": "a b"}).run("--format", "gitlab", "notes.md")
    assert (status, out) == (0, "[]\n")
    assert "notes.md: skipped" in err and "No files" in err


def test_a_script_without_a_suffix_is_checked_when_named(tmp_path: Path) -> None:
    assert Workspace(tmp_path, {"go": "#!/usr/bin/env python\n" + POOL}).places("go") == ["go:3 DET301"]


def test_output_file(tmp_path: Path) -> None:
    space = Workspace(tmp_path, {"a.py": POOL})
    assert space.run("--format", "json", "--output", "out/report.json")[:2] == (1, "")
    assert len(json.loads((tmp_path / "out/report.json").read_text())["findings"]) == 1
    for target in "out", "a.py/report.json", "a.py":
        status, _, err = space.run("--output", target)
        assert status == 2 and target in err
    assert (tmp_path / "a.py").read_text() == POOL


def test_standard_input_stands_in_for_the_named_file(tmp_path: Path) -> None:
    space = Workspace(tmp_path, {**SEEDED_ELSEWHERE, "pyproject.toml": ""})
    program = SEEDED_ELSEWHERE["train.py"]
    assert space.places("-", "--stdin-filename", "new.py", stdin=program) == []
    unseeded = program.replace("utils.prepare()", "pass")
    assert space.places("-", "--stdin-filename", "train.py", stdin=unseeded) == ["train.py:6 DET101"]
    assert space.places("-", stdin=POOL) == ["stdin.py:2 DET301"]
    assert space.places("--stdin-filename", "not/yet.ipynb", stdin=notebook(BENCHMARK)) == ["not/yet.ipynb:2 DET201"]


def test_changed_reports_the_programs_that_import_the_file(tmp_path: Path) -> None:
    space = Workspace(tmp_path, {**SEEDED_ELSEWHERE, "utils.py": UTILS_WITHOUT_SEED})
    assert space.places("utils.py") == []
    assert space.places("--changed", "utils.py") == ["train.py:6 DET101"]


def test_a_bare_package_is_named_from_the_folder_above(tmp_path: Path) -> None:
    train = SEEDED_ELSEWHERE["train.py"].replace("import utils", "from lab import utils")
    files = {"lab/__init__.py": "", "lab/utils.py": SEEDED_ELSEWHERE["utils.py"] + POOL, "lab/run/__init__.py": ""}
    space = Workspace(tmp_path, {**files, "lab/run/train.py": train})
    assert space.places("lab") == space.places("lab/run/train.py") == ["lab/utils.py:6 DET301"]


def test_notebook_findings_are_addressed_by_cell(tmp_path: Path) -> None:
    cells = None, "!pip install torch\nimport torch", "%%bash\nls", "%matplotlib inline\n%time torch.rand(3)"
    assert Workspace(tmp_path, {"a.ipynb": notebook(*cells)}).run().out.startswith("a.ipynb:cell 4:2:7: DET101 ")


def test_the_cache_is_in_the_project_root_unless_switched_off(tmp_path: Path) -> None:
    space = Workspace(tmp_path, {"pyproject.toml": "", "src/a.py": POOL})
    uncached = space.run("--no-cache", folder="src")
    assert not (tmp_path / ".detlint_cache").exists()
    assert space.run(folder="src") == space.run(folder="src") == space.run(folder="src", DETLINT_NO_SHORTCUTS="1")
    assert space.run(folder="src") == uncached and (tmp_path / ".detlint_cache").is_dir()


@pytest.mark.parametrize(
    ("flags", "env", "coloured"),
    [
        ([], {}, False),
        ([], {"FORCE_COLOR": "1"}, True),
        ([], {"FORCE_COLOR": "1", "NO_COLOR": "0"}, False),
        ([], {"FORCE_COLOR": "1", "NO_COLOR": ""}, True),
        (["--color", "always"], {"NO_COLOR": "1"}, True),
    ],
)
def test_colour(flags: list[str], env: dict[str, str], coloured: bool, tmp_path: Path) -> None:
    assert ("\x1b[" in Workspace(tmp_path, {"a.py": POOL}).run(*flags, **env).out) == coloured


def test_a_terminal_gets_colour_and_a_progress_bar(tmp_path: Path) -> None:
    Workspace(tmp_path, {"a.py": POOL})
    impatient = "from detlint.cli import main, progress; progress._QUIET_SECONDS = 0; main()"
    screen, terminal = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    subprocess.run(
        [sys.executable, "-c", impatient], cwd=tmp_path, env=env, stdout=terminal, stderr=terminal, timeout=120
    )
    shown = b""
    while b"Checked" not in shown and b"error" not in shown:
        shown += os.read(screen, 65536)
    os.close(screen)
    os.close(terminal)
    assert b"Reading" in shown and b"\x1b[33m" in shown


def test_a_closed_pipe_ends_quietly(tmp_path: Path) -> None:
    Workspace(tmp_path, {"a.py": POOL})
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(DETLINT, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, text=True, timeout=120)
    os.close(writer)
    assert done.returncode == 1 and done.stderr.startswith("Checked") and "Error" not in done.stderr


def test_ctrl_c_ends_quietly(tmp_path: Path) -> None:
    def as_in_a_terminal() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*DETLINT, "-"], cwd=tmp_path, preexec_fn=as_in_a_terminal, **pipes) as process:
        # More than a pipe holds, so the write returns only once detlint is reading.
        process.stdin.write(b"#" * (1 << 21))
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=120)
    assert (process.returncode, err.strip()) == (130, b"")


def test_a_crash_is_exit_2_without_a_traceback(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("DETLINT_DEBUG")
    crashing = "from detlint.cli import check, main; check.run = None; main()"
    status, _, err = Workspace(tmp_path).spawn(sys.executable, "-c", crashing)
    assert status == 2 and "internal error" in err and "Traceback" not in err


def test_an_ascii_terminal_and_a_name_that_is_not_utf8(tmp_path: Path) -> None:
    space = Workspace(tmp_path, {"模型.py": POOL, os.fsdecode(b"caf\xe9.py"): POOL})
    status, out, _ = space.spawn(*DETLINT, env={"PYTHONIOENCODING": "ascii"})
    assert status == 1 and [line.split(":")[0] for line in out.splitlines()] == ["caf\\udce9.py", "\\u6a21\\u578b.py"]


def test_the_users_code_and_torch_are_never_imported(tmp_path: Path) -> None:
    planted = dict.fromkeys(["click.py", "json.py", "libcst.py", "torch.py"], "raise SystemExit(99)")
    status, out, _ = Workspace(tmp_path, {**planted, "sub/a.py": POOL}).spawn(*DETLINT, "--format", "json")
    assert status in (0, 1) and json.loads(out)["version"] == 1


def test_version_and_help(tmp_path: Path) -> None:
    space = Workspace(tmp_path)
    assert space.run("--version").out == f"detlint {detlint.__version__}\n"
    assert all(word in space.run("--help").out for word in ("explain", "confirm", "twice", "--select"))


def test_explain(tmp_path: Path) -> None:
    space, rule = Workspace(tmp_path), rules()["DET301"]
    assert [line.split()[0] for line in space.run("explain").out.splitlines()] == list(rules())
    assert space.run("explain", "det301").out == space.run("explain", rule.name).out == rule.page()
    assert "\x1b[" in space.run("explain", "DET301", FORCE_COLOR="1").out
    status, _, err = space.run("explain", "DET3011")
    assert status == 2 and "did you mean 'DET301'?" in err
