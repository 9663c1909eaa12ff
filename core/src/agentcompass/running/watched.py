"""The environment as a benchmark gets it: the provider's, with core looking on."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentcompass.api import (
    MAX_FILE,
    Command,
    Environment,
    EnvironmentLost,
    EnvironmentRejected,
    ExecResult,
    NetworkPolicy,
    Sandbox,
    log,
)
from agentcompass.running.recorder import guarded

T = TypeVar("T")

SWITCH_SECONDS = 120


class WatchedEnvironment(Environment):
    def __init__(self, inner: Environment, sandbox: Sandbox, note: Callable[[str], None]) -> None:
        self.workspace = inner.workspace
        self.image_digest = inner.image_digest
        self.isolated = inner.isolated
        self.granted = inner.granted
        self.loss: EnvironmentLost | None = None
        self._inner = inner
        self._policies = sandbox.network
        self._policy = sandbox.network["setup"]
        self._note = note

    async def enter(self, phase: str) -> None:
        """Put the network policy of `phase` in force."""
        policy: NetworkPolicy = self._policies[phase]
        if policy != self._policy:
            async with guarded("switching the network", EnvironmentRejected, SWITCH_SECONDS):
                await self._inner.set_network(policy)
            self._policy = policy
            log.info("switched the network", policy=str(policy))

    async def execute(self, command: Command) -> ExecResult:
        result = await self._watch(self._inner.execute(command))
        if result.oom_killed:
            self._note("out_of_memory")
        return result

    async def read(self, path: str, *, max_bytes: int = MAX_FILE) -> bytes:
        return await self._watch(self._inner.read(path, max_bytes=max_bytes))

    async def write(self, path: str, data: bytes, *, executable: bool = False) -> None:
        await self._watch(self._inner.write(path, data, executable=executable))

    async def stop_processes(self) -> None:
        async with guarded("stopping the agent's processes", EnvironmentLost, SWITCH_SECONDS):
            await self._inner.stop_processes()

    async def _watch(self, call: Awaitable[T]) -> T:
        try:
            return await call
        except EnvironmentLost as error:
            self.loss = error
            raise
