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
    """A script that solves a task, and the files that it expects in the sandbox."""

    script: str
    files: dict[str, File] = {}


class Brief(msgspec.Struct, frozen=True):
    """All that a harness learns of a task."""

    instruction: str
    kind: TaskKind = "terminal"
    solution: Solution | None = None
    """Set by core, and only for a harness with `uses_solution`."""


class Harness(Plugin):
    uses_model: ClassVar[bool] = True

    uses_solution: ClassVar[bool] = False
    """If so, the brief holds the reference solution, and a task without one is refused."""

    def check(self, kind: TaskKind, priced: bool) -> Sequence[str]:
        """Refuse a kind of task with an `InputError`, or return warnings for its plans.

        `priced` says whether the model's price is known.
        """
        return ()

    @abstractmethod
    async def run(self, brief: Brief, env: Environment, model: Chat) -> Sequence[str] | None:
        """Work until done. Core records every model call and command in the trajectory.

        Raise `LimitReached` at a limit of the harness's own, and let the errors of `env` and
        `model` pass. At the rollout's deadline this is cancelled. What it returns become
        the attempt's flags: labels for what a reader of the score should look into.
        """
