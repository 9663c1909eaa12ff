"""The little that a service must offer of one sandbox."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from agentcompass.api import EnvironmentLost, NetworkPolicy, ProviderBusy, log, off_the_clock

T = TypeVar("T")

MAX_LINE = 60_000
CALL_SECONDS = 90
TRIES = 10


class Link(ABC):
    """Each call may be made twice, so a provider need not know whether a failed one took effect.

    It raises `ProviderBusy` for a failure that may pass, and `EnvironmentLost` if the sandbox is
    gone.
    """

    granted: Mapping[str, Any] | None = None
    entrance: str | None = None

    @abstractmethod
    async def call(self, line: str) -> str:
        """Run up to `MAX_LINE` ASCII characters in any shell, and return what they print.

        The line ends within a minute, and leaves nothing behind that holds its output.
        """

    @abstractmethod
    async def put(self, path: str, data: bytes) -> None:
        """Write a file with a plain name into a folder that exists."""

    @abstractmethod
    async def set_network(self, policy: NetworkPolicy) -> None: ...

    @abstractmethod
    async def delete(self) -> None:
        """A sandbox that is gone already counts as deleted."""

    async def detach(self) -> None:  # noqa: B027
        """Release what this process holds of a sandbox that is kept."""


async def patiently(call: Callable[[], Awaitable[T]], seconds: float = CALL_SECONDS) -> T:
    """Repeat a call while the service is busy. No single try may hang."""
    tries = 0
    while True:
        tries += 1
        try:
            async with asyncio.timeout(seconds):
                return await call()
        except TimeoutError:
            busy = ProviderBusy(f"the service did not answer within {seconds:g} s")
        except ProviderBusy as error:
            busy = error
        if tries == TRIES:
            raise EnvironmentLost(f"the sandbox is out of reach: {busy}")
        log.info(f"a call is tried again: {busy}")
        with off_the_clock():
            await asyncio.sleep(busy.pause(tries))
