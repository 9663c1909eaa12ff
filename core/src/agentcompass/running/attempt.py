"""The life of one attempt."""

from __future__ import annotations

import msgspec

from agentcompass.api import (
    Brief,
    SetupFailed,
    Submission,
    VerifierFailed,
    VerifierTimeout,
)
from agentcompass.planning.components import Components
from agentcompass.planning.plan import COLLECT_SECONDS, Job
from agentcompass.running.coordinator import Coordinator
from agentcompass.running.recorder import Recorder, guarded
from agentcompass.running.rollout import roll_out
from agentcompass.running.sandboxes import Sandboxes
from agentcompass.running.watched import WatchedEnvironment


class Attempt:
    def __init__(self, job: Job, parts: Components, run: Coordinator) -> None:
        self._task, self._plan = job.task, job.plan
        self._parts = parts
        self._record = Recorder(job, run)
        self._sandboxes = Sandboxes(job, parts.provider, run, self._record)

    async def run(self) -> None:
        plan, record = self._plan, self._record
        with record.attempt():
            async with self._sandboxes.lease(plan) as lease:
                with record.phase("setup"):
                    env = await self._sandboxes.open(plan, lease, "task")
                    brief = await self._prepare(env)
                with record.phase("rollout"):
                    await env.enter("rollout")
                    await roll_out(brief, env, self._parts, record)
                with record.phase("collect"):
                    submission = await self._collect(env)
                if plan.verifier is None:
                    with record.phase("verification"):
                        return await self._grade(submission, env)

            async with self._sandboxes.lease(plan.verifier) as lease:
                with record.phase("verification"):
                    env = await self._sandboxes.open(plan.verifier, lease, "verifier")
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
            if (
                grade.score < 1
                and ("verification", "network_unreachable") in self._record.logged_flags
            ):
                raise VerifierFailed("a host on the verifier's allowlist could not be reached")
            self._record.grade(grade)
