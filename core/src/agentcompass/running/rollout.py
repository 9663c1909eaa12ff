"""The rollout: let the harness work, stop it for good, and decide whose fault an early end was."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence

from agentcompass.api import (
    Brief,
    HarnessCrashed,
    LimitReached,
    ModelUnavailable,
    log,
    uninterrupted,
)
from agentcompass.planning.components import Components
from agentcompass.running.agent import LentChat, LentEnvironment, Loan
from agentcompass.running.recorder import Recorder, guarded
from agentcompass.running.trajectory import RecordedChat, Trajectory
from agentcompass.running.watched import WatchedEnvironment

UNWIND_SECONDS = 2


async def roll_out(
    brief: Brief, env: WatchedEnvironment, parts: Components, record: Recorder
) -> None:
    seconds, trajectory, loan = record.detail.plan.deadlines.rollout, Trajectory(), Loan()
    chat = RecordedChat(parts.model, trajectory, record.detail.usage)

    async def work() -> Sequence[str] | None:
        async with guarded("the harness", HarnessCrashed):
            lent = LentEnvironment(env, loan, trajectory)
            return await parts.harness.run(brief, lent, LentChat(chat, loan))

    # A task of its own, so that a harness that swallows its cancellation cannot hold the attempt.
    agent = asyncio.create_task(work())
    try:
        finished, _ = await asyncio.wait([agent], timeout=seconds)
    finally:
        await uninterrupted(_stop(agent, loan))
        record.folder.write_json("trajectory.json", trajectory)

    # A harness that swallows or disguises a fault must not turn it into a score.
    if fault := env.loss or chat.failure:
        raise fault
    try:
        if not finished:
            _blame_a_silent_model(chat, seconds or 0, record)
            raise LimitReached("agent_timeout", f"the harness did not finish within {seconds:g} s")
        for flag in agent.result() or ():
            record.flag(flag)
    except LimitReached as limit:
        log.info("the agent reached a limit", cause=limit.cause, reason=str(limit))
        record.note(limit.cause)
    except asyncio.CancelledError:
        raise HarnessCrashed("the harness cancelled itself") from None


async def _stop(agent: asyncio.Task[Sequence[str] | None], loan: Loan) -> None:
    agent.cancel()
    await loan.recall()
    agent.add_done_callback(lambda task: task.cancelled() or task.exception())  # Marks it as seen.
    if not (await asyncio.wait([agent], timeout=UNWIND_SECONDS))[0]:
        log.warning("the harness ignores its cancellation; it can reach no sandbox and no model")


def _blame_a_silent_model(chat: RecordedChat, deadline: float, record: Recorder) -> None:
    silence = chat.unanswered_seconds
    stalled = silence > max(deadline / 10, 3 * chat.slowest_reply)
    if chat.never_answered or (stalled and silence > deadline / 2):
        raise ModelUnavailable(
            f"the model gave no reply in the last {silence:.0f} s of the rollout's {deadline:g}"
        )
    if stalled:
        record.flag("model_stalled")
