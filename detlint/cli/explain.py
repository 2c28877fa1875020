"""`detlint explain`."""

from __future__ import annotations

import sys

import click

from detlint.catalogue.rules import rules
from detlint.cli.streams import wants_colour, write
from detlint.config.codes import EVERY_RULE, code_prefix
from detlint.errors import DetlintError


@click.command()
@click.argument("code", required=False)
def explain(code: str | None) -> None:
    """Show a rule's page, or list the rules.

    CODE is a code such as DET301, a rule's name, or the start of several codes.
    """
    try:
        prefix = code_prefix(code or EVERY_RULE)
    except ValueError as error:
        raise DetlintError(f"{error} (`detlint explain` lists the rules)") from error
    if prefix in rules():
        _show_page(rules()[prefix].page())
        return
    listed = [rule for rule in rules().values() if rule.code.startswith(prefix)]
    width = max(len(rule.name) for rule in listed)
    write("".join(f"{r.code}  {r.severity:<7}  {r.name:<{width}}  {r.summary}\n" for r in listed), sys.stdout)


def _show_page(page: str) -> None:
    if wants_colour("auto", sys.stdout):
        from rich.console import Console
        from rich.markdown import Markdown

        console = Console(force_terminal=True)
        with console.capture() as capture:
            console.print(Markdown(page, code_theme="ansi_dark"), width=min(console.width, 110))
        page = capture.get()
    write(page, sys.stdout)
