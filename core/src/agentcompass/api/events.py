"""What a run tells its observers."""

import msgspec


class Event(msgspec.Struct, frozen=True, tag=True):
    """Later releases may add kinds, so an observer ignores those it does not know."""

    run_id: str


class RunStarted(Event, frozen=True):
    path: str
    attempts: int
    """Those that are to do."""
    kept: int = 0
    """Those that a resumed run has done before."""


class PhaseStarted(Event, frozen=True):
    task_id: str
    attempt: int
    phase: str


class Activity(Event, frozen=True):
    """News from within a phase, such as the progress of an image pull."""

    task_id: str
    attempt: int
    text: str


class AttemptFinished(Event, frozen=True):
    task_id: str
    attempt: int
    status: str
    score: float | None
    cause: str | None
    error: str | None
    flags: list[str]
    seconds: float


class RunFinished(Event, frozen=True):
    path: str
