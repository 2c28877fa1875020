"""`detlint confirm`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

import click

from detlint.cli.confirm_project import confirm_findings, confirm_in_project
from detlint.cli.streams import write
from detlint.runtime.confirm import documents, text
from detlint.runtime.confirm.job import DEFAULT_TIMEOUT, NAMED_FLAGS, Input, ModelJob, RegistryJob, Target
from detlint.runtime.confirm.launch import probe_registry

__all__ = ["confirm", "confirm_findings"]


@click.command()
@click.argument("target", required=False)
@click.option("--input", "inputs", multiple=True, metavar="SHAPE[:DTYPE]", help="One for each argument: 2x3x32x32.")
@click.option("--device", type=click.Choice(["auto", "cuda", "cpu"]), default="auto", help="Default: auto.")
@click.option(
    "--flags",
    type=click.Choice(["auto", *NAMED_FLAGS]),
    default="auto",
    help="The determinism settings to judge under. Default: auto, the project's.",
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", help="Default: text.")
@click.option("--repeats", type=click.IntRange(min=2), metavar="N", help="Default: 20 on a GPU, 10 on the CPU.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 10**6),
    default=int(DEFAULT_TIMEOUT),
    metavar="SECONDS",
    help=f"Default: {DEFAULT_TIMEOUT:g}.",
)
@click.option("--registry", is_flag=True, help="Try every row of the operator table on this machine.")
def confirm(
    target: str | None,
    inputs: tuple[str, ...],
    device: str,
    flags: str,
    form: str,
    repeats: int | None,
    timeout: int,
    registry: bool,
) -> None:
    """Trace a model, and say which of its operators vary. Runs the code, and needs torch.

    TARGET is FILE.py:EXPRESSION or package.module:EXPRESSION. The expression gives an nn.Module, a class or factory
    without arguments, or a pair of a module and its example inputs.
    """
    if registry:
        if target or inputs or flags != "auto":
            raise click.UsageError("--registry takes no TARGET, --input or --flags.")
        probed = probe_registry(RegistryJob(device, repeats), timeout)
        output = documents.registry_json(probed) if form == "json" else text.registry_text(probed)
        summary, failed = text.registry_summary(probed), probed.failed
    elif target:
        job = ModelJob(Target.parse(target, Path.cwd()), tuple(map(Input.parse, inputs)), Path.cwd(), device)
        report = confirm_in_project(replace(job, flags=NAMED_FLAGS.get(flags), repeats=repeats), timeout)
        output = documents.model_json(report) if form == "json" else text.model_text(report)
        summary, failed = text.model_summary(report), report.failed
    else:
        raise click.UsageError("Give a TARGET, such as model.py:'Net()', or --registry.")
    write(output, sys.stdout)
    write(summary, sys.stderr)
    if failed:
        raise click.exceptions.Exit(1)
