"""The snippets and tables in the pages on usage, configuration and integrations are true."""

from __future__ import annotations

import re
from pathlib import Path

import click
import yaml
from workspace import POOL, UNSEEDED, Workspace

from detlint.cli.check import check

CHECKOUT = Path(__file__).resolve().parent.parent


def page(name: str) -> str:
    return (CHECKOUT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def blocks(name: str, language: str) -> list[str]:
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page(name))


def test_every_option_is_described() -> None:
    flags = [option.opts[0] for option in check.params if isinstance(option, click.Option)]
    assert [flag for flag in flags if f"`{flag}" not in page("usage")] == []


def test_the_example_configuration_works(tmp_path: Path) -> None:
    files = {"pyproject.toml": blocks("configuration", "toml")[0], "third_party/a.py": POOL, "b.py": UNSEEDED}
    assert Workspace(tmp_path, {**files, "benchmarks/c.py": UNSEEDED}).paths() == ["b.py"]


def test_the_example_baseline_is_what_detlint_writes(tmp_path: Path) -> None:
    Workspace(tmp_path, {"model.py": POOL, "train.py": UNSEEDED}).run("--write-baseline", "base.json")
    assert [(tmp_path / "base.json").read_text()] == blocks("integrations", "json")


def test_the_api_example_runs(tmp_path: Path) -> None:
    status, out, err = Workspace(tmp_path, {"src/a.py": POOL}).spawn("python", "-c", blocks("usage", "python")[0])
    assert (status, err) == (0, "") and out.startswith("src/a.py 2 DET301")


def test_the_snippets_use_hooks_and_inputs_that_exist() -> None:
    hook, annotations, scanning, gitlab = map(yaml.safe_load, blocks("integrations", "yaml"))
    hooks = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text())
    inputs = yaml.safe_load((CHECKOUT / "action.yml").read_text())["inputs"]
    assert hook["repos"][0]["hooks"][0]["id"] in [each["id"] for each in hooks]
    for workflow in annotations, scanning:
        assert workflow["jobs"]["detlint"]["steps"][1].get("with", {}).keys() <= inputs.keys()
    assert gitlab["detlint"]["script"][-1].endswith(gitlab["detlint"]["artifacts"]["reports"]["codequality"])


def test_the_readme_shows_real_output(tmp_path: Path) -> None:
    command, *output = blocks("../README", "console")[0].splitlines()
    status, out, _ = Workspace(tmp_path, {"train.py": blocks("../README", "python")[0]}).run(*command.split()[2:])
    assert (status, out.splitlines()) == (1, output)


def test_links_lead_to_files_and_headings() -> None:
    broken = []
    for source in (CHECKOUT / "README.md", *CHECKOUT.glob("*/*.md")):
        for target, heading in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", source.read_text(encoding="utf-8")):
            path = source.parent / target if target else source
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8")) if path.is_file() else []
            anchors = {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}
            if not path.exists() or heading not in anchors:
                broken.append((source.name, target, heading))
    assert broken == []
