"""A harness: the agent that drives a model through a task."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import msgspec

from agentcompass.api.environment import Environment
from agentcompass.api.model import Chat
from agentcompass.api.plugin import Plugin
from agentcompass.api.submission import File
from agentcompass.api.task import TaskKind


class Solution(msgspec.Struct, frozen=True):
    """A script that solves a task with the files that it expects, or the answer to a question."""

    script: str = ""
    files: dict[str, File] = {}
    answer: str = ""


class Answer(msgspec.Struct, frozen=True):
    """What a harness returns for a question."""

    text: str
    flags: tuple[str, ...] = ()


class Brief(msgspec.Struct, frozen=True):
    """All that a harness learns of a task."""

    instruction: str
    kind: TaskKind = "terminal"
    solution: Solution | None = None
    """Set by core, and only for a harness with `uses_solution`."""


class Harness(Plugin):
    kinds: ClassVar[Sequence[TaskKind]] = ("terminal", "repository")
    """Of the tasks that it can work on. The plan refuses the others."""

    answers_in_a_sandbox: ClassVar[bool] = True
    """If not, none is opened for a question, and every method of its `env` raises."""

    uses_model: ClassVar[bool] = True

    uses_solution: ClassVar[bool] = False
    """If so, the brief holds the reference solution, and a task without one is refused."""

    def check(self, kind: TaskKind, priced: bool) -> Sequence[str]:
        """Refuse a kind of task with an `InputError`, or return warnings for its plans.

        `priced` says whether the model's price is known.
        """
        return ()

    @abstractmethod
    async def run(
        self, brief: Brief, env: Environment, model: Chat
    ) -> Answer | Sequence[str] | None:
        """Work until done. Core records every model call and command in the trajectory.

        Raise `LimitReached` at a limit of the harness's own, and let the errors of `env` and
        `model` pass. At the rollout's deadline this is cancelled. It returns the
        `Answer` to a question, or else flags: labels for what a reader of the score should see.
        """
