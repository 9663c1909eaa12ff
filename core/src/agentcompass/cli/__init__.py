"""The `agentcompass` command. Each command imports what it needs only when it runs."""

from __future__ import annotations

from typing import Any

import click

from agentcompass.cli.config import config
from agentcompass.cli.env import env
from agentcompass.cli.launch import launch
from agentcompass.cli.list import list_
from agentcompass.cli.plan import plan
from agentcompass.cli.recover import recover
from agentcompass.cli.regrade import regrade
from agentcompass.cli.run import run
from agentcompass.cli.summary import summary
from agentcompass.display.terminal import say

EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except Exception as error:
            from agentcompass.api import AgentCompassError, InputError

            if not isinstance(error, AgentCompassError):
                raise
            say(f"Error: {error}")
            ctx.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="agentcompass-core", prog_name="agentcompass")
def main() -> None:
    """Run AI agents on benchmarks inside sandboxes.

    \b
    A first run, which needs no model and no Docker:
      agentcompass run starter oracle
    """


for _command in (config, env, launch, list_, plan, recover, regrade, run, summary):
    main.add_command(_command)
