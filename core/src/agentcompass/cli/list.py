"""`agentcompass list`"""

from __future__ import annotations

import click

from agentcompass.cli.options import json_option
from agentcompass.display.terminal import columns, show, show_json

KINDS = ("benchmark", "harness", "env", "model", "recipe", "command")


@click.command("list")
@click.argument("kind", type=click.Choice(KINDS), required=False)
@json_option
def list_(kind: str | None, as_json: bool) -> None:
    """Show the installed plugins, and import none."""
    from agentcompass import registry

    entries = [entry for one in ([kind] if kind else KINDS) for entry in registry.installed(one)]
    if as_json:
        show_json(entries)
    elif entries:
        rows = [(e.kind, e.id, f"{e.distribution} {e.version}", e.description) for e in entries]
        show(columns([("KIND", "ID", "DISTRIBUTION", "ABOUT"), *rows]))
    else:
        show(f"No {kind or 'plugin'} is installed.")
