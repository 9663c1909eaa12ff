"""Execute runs in the foreground of a terminal: with a progress display, and until a signal."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

from agentcompass.display.progress import progress_display
from agentcompass.running.batch import Batch

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def execute(batch: Batch) -> int:
    """The exit status."""
    try:
        with progress_display(batch.runtime.progress) as display:
            asyncio.run(_until_signalled(batch.execute([display.observe], display.say)))
    except asyncio.CancelledError:
        return 130
    return 0 if all(summary.complete for summary in batch.summaries) else 1


async def _until_signalled(work: Coroutine[Any, Any, Any]) -> Any:
    """The first signal cancels the run, which cleans up. A second one ends the process."""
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
