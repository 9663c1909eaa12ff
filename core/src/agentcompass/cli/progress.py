"""Show a run's progress on stderr: live on a terminal, and as plain lines elsewhere."""

from __future__ import annotations

import contextlib
import datetime
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from agentcompass.api import Activity, AttemptFinished, Event, PhaseStarted, RunStarted
from agentcompass.cli import terminal
from agentcompass.cli.terminal import one_line, printable

if TYPE_CHECKING:
    from rich.console import RenderableType

MAX_ROWS = 12


class Silent:
    def observe(self, event: Event) -> None:
        pass

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # A closed terminal or pipe must not end the run.
            terminal.say(text)


class Plain(Silent):
    def __init__(self) -> None:
        self.total = self.finished = 0

    def observe(self, event: Event) -> None:
        match event:
            case RunStarted():
                self.total = event.attempts
                self.say(f"Run {event.run_id}: {event.attempts} to do, saving to {event.path}")
            case Activity():
                self.say(one_line(f"{event.task_id}: {event.text}"))
            case AttemptFinished():
                self.finished += 1
                self.say(f"[{self.finished}/{self.total}] {_outcome(event)}")


class Live(Silent):
    def __init__(self) -> None:
        import rich.console
        import rich.live

        self._total = self._scored = self._errors = 0
        self._points = 0.0
        self._started = time.monotonic()
        self._active: dict[tuple[str, int], tuple[str, float]] = {}
        console = rich.console.Console(stderr=True, markup=False, highlight=False, emoji=False)
        self.live = rich.live.Live(
            console=console, get_renderable=self._render, transient=True, redirect_stdout=False
        )

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self.live.console.print(printable(text), soft_wrap=True)

    def observe(self, event: Event) -> None:
        match event:
            case RunStarted():
                self._total, self._started = event.attempts, time.monotonic()
                self.say(f"Run {event.run_id}: saving to {event.path}")
                self.live.start(refresh=True)
            case PhaseStarted():
                self._active[event.task_id, event.attempt] = (event.phase, time.monotonic())
            case Activity() if (key := (event.task_id, event.attempt)) in self._active:
                self._active[key] = (event.text, self._active[key][1])
            case AttemptFinished():
                self._active.pop((event.task_id, event.attempt), None)
                if event.score is None:
                    self._errors += 1
                    self.say(_outcome(event))
                else:
                    self._scored += 1
                    self._points += event.score

    def _render(self) -> RenderableType:
        from rich.console import Group
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        done = self._scored + self._errors
        status = Text(f"{done}/{self._total}  {_since(self._started)}")
        if done:
            status.append(f"  score so far {self._points / done:.3f}")
        if self._errors:
            status.append(f"  errors {self._errors}", style="red")
        head = Table.grid(padding=(0, 2))
        head.add_row(ProgressBar(self._total, done, width=30), status)

        rows = Table.grid(padding=(0, 2))
        for _ in range(3):
            rows.add_column(no_wrap=True, overflow="ellipsis")
        active = list(self._active.items())  # This runs in rich's thread.
        for (task_id, _), (doing, since) in active[:MAX_ROWS]:
            name, doing = (printable(one_line(text, 70)) for text in (task_id, doing))
            rows.add_row(Text(name), Text(_since(since), "dim"), Text(doing, "cyan"))
        if len(active) > MAX_ROWS:
            rows.add_row(Text(f"and {len(active) - MAX_ROWS} more", "dim"))
        return Group(head, rows)


def _since(moment: float) -> str:
    return str(datetime.timedelta(seconds=int(time.monotonic() - moment)))


def _outcome(event: AttemptFinished) -> str:
    result = "error" if event.score is None else f"scored {event.score:g}"
    cause = f" ({event.cause})" if event.cause else ""
    reason = f": {event.error}" if event.error else ""
    return one_line(f"{event.task_id}: {result}{cause} in {event.seconds:.1f} s{reason}")


@contextlib.contextmanager
def progress_display(mode: str) -> Iterator[Silent]:
    if mode == "auto" and sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        display = Live()
        try:
            yield display
        finally:
            with contextlib.suppress(OSError):
                display.live.stop()
    else:
        yield Silent() if mode == "none" else Plain()
