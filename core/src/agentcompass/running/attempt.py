"""The life of one attempt."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import Literal

import msgspec

from agentcompass.api import (
    AttemptError,
    Brief,
    Environment,
    EnvironmentLost,
    EnvironmentRejected,
    Lease,
    ProviderBusy,
    Sandbox,
    SetupFailed,
    Submission,
    VerifierFailed,
    VerifierTimeout,
    log,
    uninterrupted,
)
from agentcompass.planning.components import Components
from agentcompass.planning.plan import COLLECT_SECONDS, Job
from agentcompass.results.records import EnvironmentRecord
from agentcompass.running.coordinator import Coordinator
from agentcompass.running.recorder import Recorder, guarded
from agentcompass.running.rollout import roll_out
from agentcompass.running.watched import WatchedEnvironment

OPEN_SECONDS = 3600  # Long enough to pull a large image.
OPEN_TRIES = 8
CLOSE_SECONDS = 300


class Attempt:
    def __init__(self, job: Job, parts: Components, run: Coordinator) -> None:
        self._task, self._plan, self._variables = job.task, job.plan, job.variables
        self._parts = parts
        self._run = run
        self._record = Recorder(job, run)
        self._opened: dict[str, Environment] = {}

    async def run(self) -> None:
        plan, record = self._plan, self._record
        with record.attempt():
            async with self._lease(plan) as lease:
                with record.phase("setup"):
                    env = await self._open(plan, lease, "task")
                    brief = await self._prepare(env)
                with record.phase("rollout"):
                    await env.enter("rollout")
                    await roll_out(brief, env, self._parts, record)
                with record.phase("collect"):
                    submission = await self._collect(env)
                if plan.verifier is None:
                    with record.phase("verification"):
                        return await self._grade(submission, env)

            async with self._lease(plan.verifier) as lease:
                with record.phase("verification"):
                    env = await self._open(plan.verifier, lease, "verifier")
                    await self._restore(submission, env)
                    return await self._grade(submission, env)

    async def _prepare(self, env: WatchedEnvironment) -> Brief:
        benchmark = self._parts.benchmark
        async with guarded("the task's setup", SetupFailed, self._plan.deadlines.setup):
            brief = await benchmark.prepare(self._task, env)
            solution = benchmark.solution(self._task) if self._parts.harness.uses_solution else None
            return msgspec.structs.replace(brief, solution=solution)

    async def _collect(self, env: WatchedEnvironment) -> Submission:
        if self._plan.verifier:  # Only a verifier in this sandbox could need the agent's services.
            await env.stop_processes()
        async with guarded("collecting the submission", VerifierFailed, COLLECT_SECONDS):
            submission = await self._parts.benchmark.collect(self._task, env)
            self._record.submit(submission)
            return submission

    async def _restore(self, submission: Submission, env: WatchedEnvironment) -> None:
        async with guarded("the verifier's setup", VerifierFailed, self._plan.deadlines.setup):
            await self._parts.benchmark.restore(self._task, submission, env)

    async def _grade(self, submission: Submission, env: WatchedEnvironment) -> None:
        await env.enter("verification")
        seconds = self._plan.deadlines.verification
        async with guarded("the verifier", VerifierFailed, seconds, late=VerifierTimeout):
            grade = await self._parts.benchmark.grade(self._task, submission, env)
            if not 0 <= grade.score <= 1:
                raise VerifierFailed(f"the verifier gave {grade.score}; a score is from 0 to 1")
            self._record.grade(grade)

    @contextlib.asynccontextmanager
    async def _lease(self, sandbox: Sandbox) -> AsyncIterator[Lease]:
        lease = self._run.lease(sandbox)
        try:
            yield lease
        finally:
            await uninterrupted(self._close(lease))

    async def _open(
        self, sandbox: Sandbox, lease: Lease, role: Literal["task", "verifier"]
    ) -> WatchedEnvironment:
        unmasked = msgspec.structs.replace(sandbox, env_variables=self._variables[role])
        opened, seconds = await self._insist_on(unmasked, lease)
        async with guarded("opening the sandbox", EnvironmentRejected):
            env = WatchedEnvironment(opened, sandbox, self._record.note)
        self._opened[lease.name] = opened
        self._record.detail.environments.append(
            EnvironmentRecord(
                role=role,
                name=lease.name,
                workspace=env.workspace,
                image=sandbox.image,
                image_digest=env.image_digest,
                granted=dict(env.granted) if env.granted else None,
                kept=lease.keep,
                entrance=opened.entrance if lease.keep else None,
                open_seconds=round(seconds, 3),
            )
        )
        log.info("opened the sandbox", name=lease.name, workspace=env.workspace)
        return env

    async def _insist_on(self, sandbox: Sandbox, lease: Lease) -> tuple[Environment, float]:
        """The provider's environment, and how long the try that gave it took."""
        tries = 0
        while True:
            await self._run.turn_to_open()
            tries, started = tries + 1, time.monotonic()
            try:
                async with guarded("opening the sandbox", EnvironmentRejected, OPEN_SECONDS):
                    env = await self._parts.provider.hooks.env_open(sandbox=sandbox, lease=lease)
                return env, time.monotonic() - started
            except ProviderBusy as busy:
                if tries == OPEN_TRIES:
                    raise
                log.info(f"opening is tried again: {busy}", progress=True)
                await asyncio.sleep(busy.pause(tries))

    async def _close(self, lease: Lease) -> None:
        async def close() -> None:
            async with guarded("closing the sandbox", EnvironmentLost, CLOSE_SECONDS):
                if lease.keep and lease.name in self._opened:
                    await self._opened[lease.name].detach()
                    return
                await self._parts.provider.hooks.env_close(lease=lease)
            self._run.release(lease)

        # Started before the phase is logged: not even a full disk may leak a sandbox.
        closing = asyncio.ensure_future(close())
        try:
            with self._record.phase("close"):
                await closing
        except AttemptError as error:
            self._record.flag("environment_not_closed")
            log.warning(f"{lease.name} may still be running: {error}")
        finally:
            await asyncio.wait([closing])
