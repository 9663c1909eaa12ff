"""Errors, typed by who is at fault: the user, the infrastructure or the agent."""

import difflib
import random
from collections.abc import Iterable
from typing import ClassVar, Literal

Limit = Literal["agent_timeout", "step_limit", "cost_limit", "context_limit"]


class AgentCompassError(Exception):
    """An error whose message is complete, and is shown without a traceback."""


class InputError(AgentCompassError):
    """Bad input, found before anything starts. `hint` says what to do about it."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.message = message.strip()
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class FieldError(InputError):
    """Raised from a schema's `__post_init__`. Core adds the file or flag that set the field."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f'"{field}" {problem}')
        self.args = (field, problem)
        self.field = field


class Unsupported(InputError):
    """A provider cannot do what is asked. Core adds the names of the providers that can."""


class AttemptError(AgentCompassError):
    """The work could not be judged: the attempt ends as an `error` with this class's cause."""

    cause: ClassVar[str]


class ImageUnavailable(AttemptError):
    cause = "image_unavailable"


class EnvironmentRejected(AttemptError):
    cause = "environment_rejected"


class ProviderBusy(EnvironmentRejected):
    """A call may succeed if repeated: a rate limit, or an answer that never came.

    From `env_open`, core repeats the call with the same lease, at the pace of `--env-open-qps`.
    """

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after

    def pause(self, tries: int) -> float:
        """Seconds to wait after so many failed tries. Jitter keeps attempts from marching."""
        backoff = min(2.0 ** (tries - 2), 30) * random.uniform(1, 1.5)
        return backoff if self.retry_after is None else min(max(self.retry_after, 0), 300)


class EnvironmentLost(AttemptError):
    cause = "environment_lost"


class DiedOfMemory(EnvironmentLost):
    """The sandbox's own memory limit ended it. After setup, the attempt scores 0."""


class SetupFailed(AttemptError):
    cause = "setup_failed"


class ModelUnavailable(AttemptError):
    cause = "model_unavailable"


class HarnessCrashed(AttemptError):
    cause = "harness_crashed"


class VerifierTimeout(AttemptError):
    cause = "verifier_timeout"


class VerifierFailed(AttemptError):
    cause = "verifier_failed"


class LimitReached(AgentCompassError):
    """The agent ran into one of its limits. The rollout ends, and what it left is graded."""

    def __init__(self, cause: Limit, message: str) -> None:
        super().__init__(cause, message)
        self.cause = cause
        self.message = message

    def __str__(self) -> str:
        return self.message


class Forfeit(AgentCompassError):
    """The agent left nothing that can be graded. The attempt scores 0 and carries `flag`."""

    def __init__(self, flag: str, message: str) -> None:
        super().__init__(flag, message)
        self.flag = flag
        self.message = message

    def __str__(self) -> str:
        return self.message


def closest(name: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `name` is probably a slip for."""
    folded = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(name.casefold()[:200], folded, n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def nearest(name: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the nearest valid name, or else lists a few."""
    names = list(choices)
    if match := closest(name, names):
        return f'Did you mean "{match}"?'
    if not names:
        return "There are none to choose from."
    return f"Choose from: {some(names, 20)}."


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, and how many are left out."""
    listed = list(names)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest
