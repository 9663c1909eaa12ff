"""`agentcompass config`"""

from __future__ import annotations

import click

from agentcompass.cli.terminal import show, show_json


@click.group()
def config() -> None:
    """Look up the fields that plugins take."""


@config.command()
@click.argument("kind", type=click.Choice(["env", "benchmark", "harness", "model", "settings"]))
@click.argument("id")
@click.option("--json", "as_json", is_flag=True, help="Print the JSON Schema.")
@click.option("--markdown", is_flag=True, help="Print a Markdown table.")
def docs(kind: str, id: str, as_json: bool, markdown: bool) -> None:
    """Show the fields of a plugin, with their types and defaults.

    The kind `settings` has the sections of a config file that core reads: runtime, execution
    and model.
    """
    import msgspec

    from agentcompass import registry
    from agentcompass.api import InputError, nearest
    from agentcompass.cli.schema_docs import as_markdown, as_text
    from agentcompass.planning.config import SECTIONS

    if kind != "settings":
        schema = registry.plugin_class(registry.find(kind, id)).schema()
    elif id in SECTIONS:
        schema = SECTIONS[id]
    else:
        raise InputError(f'there are no settings "{id}". {nearest(id, SECTIONS)}')
    if as_json:
        # msgspec puts the root behind a reference, where few readers look for it.
        document = msgspec.json.schema(schema)
        root = document["$defs"].pop(document.pop("$ref").rpartition("/")[2])
        show_json(root | (document if document["$defs"] else {}))
    else:
        show(as_markdown(schema) if markdown else as_text(id, schema))
