"""`agentcompass run`"""

from __future__ import annotations

import signal
from collections.abc import Coroutine
from typing import Any

import click

from agentcompass.cli.options import plan_from, request_options
from agentcompass.cli.terminal import show, show_json

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@click.command()
@request_options
@click.pass_context
def run(ctx: click.Context, /, as_json: bool, **flags: Any) -> None:
    """Evaluate a harness, and its model, on a benchmark.

    Exit status: 0 every attempt was scored, 1 some ended in an error, 2 bad input and nothing
    started, 130 interrupted.
    """
    import asyncio

    from agentcompass.cli.progress import progress_display
    from agentcompass.cli.report import report
    from agentcompass.results.reader import Run
    from agentcompass.results.summary import summarize
    from agentcompass.results.writer import new_run_path
    from agentcompass.running.run import execute

    parts, jobs = plan_from(flags)
    path = new_run_path(parts.request.runtime)
    try:
        with progress_display(parts.request.runtime.progress) as display:
            work = execute(parts, jobs, path, observers=[display.observe], console=display.say)
            summary = asyncio.run(_until_signalled(work))
        status = 0 if summary.errors + summary.unfinished == 0 else 1
    except asyncio.CancelledError:
        if not path.exists():
            ctx.exit(130)
        summary, status = summarize(Run(path)), 130

    if as_json:
        show_json(summary)
    else:
        show(report(summary, Run(path), just_ran=True))
    ctx.exit(status)


async def _until_signalled(work: Coroutine[Any, Any, Any]) -> Any:
    """The first signal cancels the run, which cleans up. A second one ends the process."""
    import asyncio

    loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)
    # A signal that was ignored, as SIGHUP is under `nohup`, stays ignored.
    handled = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def stop() -> None:
        task.cancel()
        for number in handled:
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in handled:
        loop.add_signal_handler(number, stop)
    return await task
