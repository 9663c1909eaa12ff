"""`agentcompass run`"""

from __future__ import annotations

from typing import Any

import click

from agentcompass.cli.options import request_options
from agentcompass.display.terminal import say, show, show_json


@click.command()
@request_options()
@click.pass_context
def run(ctx: click.Context, /, as_json: bool, **flags: Any) -> None:
    """Evaluate a harness, and its model, on a benchmark.

    Exit status: 0 every attempt was scored, 1 some ended in an error, 2 bad input and nothing
    started, 130 interrupted.
    """
    from agentcompass.cli.foreground import execute
    from agentcompass.display.report import report
    from agentcompass.planning.config import build_request
    from agentcompass.planning.planner import plan_run
    from agentcompass.running.batch import Batch

    batch = Batch([plan_run(build_request(**flags), say)])
    status = execute(batch)
    for summary in batch.summaries:
        if as_json:
            show_json(summary)
        else:
            show(report(summary, just_ran=True))
    ctx.exit(status)
