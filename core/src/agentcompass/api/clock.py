"""The clock of an agent's deadline, which does not run while the infrastructure holds it up."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar

_current: ContextVar[Clock | None] = ContextVar("clock", default=None)


class Clock:
    def __init__(self) -> None:
        self._started = self._stopped_at = time.monotonic()
        self._stops = 0
        self._excused = 0.0

    @property
    def excused(self) -> float:
        return self._excused + (time.monotonic() - self._stopped_at if self._stops else 0.0)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started - self.excused

    @contextlib.contextmanager
    def in_force(self) -> Iterator[None]:
        """For this asyncio task, and the tasks and threads that it starts."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        if not self._stops:
            self._stopped_at = time.monotonic()
        self._stops += 1
        try:
            yield
        finally:
            self._excused = self.excused if self._stops == 1 else self._excused
            self._stops -= 1

    def excuse(self, seconds: float) -> None:
        self._excused += seconds


def off_the_clock() -> contextlib.AbstractContextManager[None]:
    """The time spent in this block, as on a rate limit, is not charged to the agent's deadline."""
    clock = _current.get()
    return clock.stopped() if clock else contextlib.nullcontext()


def excuse(seconds: float) -> None:
    """Give the agent back the time that a failed call took."""
    if clock := _current.get():
        clock.excuse(seconds)
