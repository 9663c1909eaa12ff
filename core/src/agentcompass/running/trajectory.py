"""Record a rollout from outside the harness, so that every harness gives the same trajectory."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence

import msgspec

from agentcompass.api import (
    CappedOutput,
    Command,
    ExecResult,
    HarnessCrashed,
    LimitReached,
    Message,
    Model,
    ModelUnavailable,
    Reply,
    Tokens,
    Tool,
    log,
)
from agentcompass.results.records import Usage
from agentcompass.running.recorder import guarded

MAX_STORED_OUTPUT = 64 * 2**10


class MessageStep(msgspec.Struct, tag="message"):
    message: Message


class ReplyStep(msgspec.Struct, tag="reply"):
    message: Message
    finish_reason: str | None
    tokens: Tokens | None
    cost_usd: float | None
    seconds: float


class RewindStep(msgspec.Struct, tag="rewind"):
    """The harness dropped all but the first `kept` messages from the conversation."""

    kept: int


class CommandStep(msgspec.Struct, tag="command"):
    """Without an exit code, the command was still running when the rollout ended."""

    script: str
    exit_code: int | None = None
    output: str = ""
    timed_out: bool = False
    truncated: bool = False
    oom_killed: bool = False
    seconds: float | None = None

    def finish(self, result: ExecResult, seconds: float) -> None:
        output = CappedOutput(MAX_STORED_OUTPUT)
        output.write(result.stdout + result.stderr)
        self.exit_code, self.seconds = result.exit_code, round(seconds, 3)
        self.output = output.getvalue().decode(errors="replace")
        self.timed_out, self.oom_killed = result.timed_out, result.oom_killed
        self.truncated = result.truncated or output.truncated


class Trajectory(msgspec.Struct):
    """Each message stands once, so the file grows in step with the conversation."""

    tools: list[Tool] = []
    steps: list[MessageStep | ReplyStep | RewindStep | CommandStep] = []

    def start(self, command: Command) -> CommandStep:
        step = CommandStep(command.script.decode(errors="replace"))
        self.steps.append(step)
        return step


class RecordedChat:
    """The model of one attempt. Every call passes through here."""

    def __init__(self, model: Model | None, trajectory: Trajectory, usage: Usage) -> None:
        self._model = model
        self._trajectory = trajectory
        self._usage = usage
        self._conversation: list[Message] = []
        self.failure: ModelUnavailable | None = None
        """Why the latest call failed, if it did."""
        self.unanswered_seconds = 0.0
        """How long the call had taken that was cancelled, if one was."""

    @property
    def never_answered(self) -> bool:
        return bool(self._conversation) and not self._usage.model_calls

    @property
    def slowest_reply(self) -> float:
        replies = (step for step in self._trajectory.steps if isinstance(step, ReplyStep))
        return max((reply.seconds for reply in replies), default=0.0)

    async def complete(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        if self._model is None:
            raise HarnessCrashed("the harness called a model, but declares `uses_model = False`")
        self._record_input(messages, tools)
        started = time.monotonic()
        try:
            async with guarded("the model plugin", ModelUnavailable):
                reply = await self._model.complete(messages, tools)
        except ModelUnavailable as error:
            self.failure = error
            raise
        except LimitReached as limit:
            if not self.never_answered:
                raise
            # The agent has written nothing yet, so this is how the model is served or called.
            self.failure = ModelUnavailable(
                f"the very first prompt does not fit: {str(limit).rstrip('.')}. Lower "
                '"max_tokens" in --model-params, or serve a longer context.'
            )
            raise self.failure from None
        except asyncio.CancelledError:
            self.unanswered_seconds = time.monotonic() - started
            raise
        self.failure = None
        seconds = round(time.monotonic() - started, 3)
        price = self._model.params.price
        if price and reply.tokens:
            reply = msgspec.structs.replace(reply, cost_usd=price.of(reply.tokens))
        self._usage.add(1, reply.tokens, reply.cost_usd)
        self._conversation.append(reply.message)
        self._trajectory.steps.append(
            ReplyStep(reply.message, reply.finish_reason, reply.tokens, reply.cost_usd, seconds)
        )
        log.info("the model replied", seconds=seconds, finish_reason=reply.finish_reason)
        return reply

    def _record_input(self, messages: Sequence[Message], tools: Sequence[Tool]) -> None:
        trajectory, kept = self._trajectory, 0
        for old, new in zip(self._conversation, messages, strict=False):
            if old != new:
                break
            kept += 1
        if kept < len(self._conversation):
            trajectory.steps.append(RewindStep(kept))
        trajectory.steps += map(MessageStep, messages[kept:])
        trajectory.tools += [tool for tool in tools if tool not in trajectory.tools]
        self._conversation = list(messages)
