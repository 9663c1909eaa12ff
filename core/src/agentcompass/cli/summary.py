"""`agentcompass summary`"""

from __future__ import annotations

import click

from agentcompass.cli.options import config_option, json_option, results_dir_option
from agentcompass.display.terminal import show, show_json


@click.command()
@click.argument("run")
@results_dir_option
@config_option
@json_option
@click.pass_context
def summary(
    ctx: click.Context, run: str, results_dir: str | None, config: tuple[str, ...], as_json: bool
) -> None:
    """Show the score of a finished or running run.

    RUN is a run folder, or a run id under --results-dir. The exit status is 1 unless every
    attempt is scored.
    """
    from pathlib import Path

    from agentcompass.display.report import report
    from agentcompass.planning.config import build_runtime
    from agentcompass.results.reader import find_run
    from agentcompass.results.summary import summarize

    runtime = build_runtime(config, results_dir=results_dir)
    stored = find_run(run, Path(runtime.results_dir).expanduser())
    result = summarize(stored)
    if as_json:
        show_json(result)
    else:
        show(report(result))
    ctx.exit(0 if result.complete else 1)
