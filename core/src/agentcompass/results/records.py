"""The stored records. They admit unknown keys, which a newer release may have written."""

from __future__ import annotations

import collections
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from agentcompass.api import Sandbox, Tokens
from agentcompass.api.provider import Source
from agentcompass.planning.plan import Job, Plan
from agentcompass.results.conditions import Conditions

FORMAT_VERSION = 1


class Shape(msgspec.Struct, frozen=True, kw_only=True):
    """Resources that some sandboxes of a run share."""

    role: Literal["task", "verifier"]
    resources: dict[str, Any]
    sources: dict[str, Source]
    tasks: int
    notes: dict[str, str] = {}
    not_applied: dict[str, Any] = {}

    @classmethod
    def of(cls, role: Any, sandbox: Sandbox) -> Shape:
        shared = ("resources", "sources", "notes", "not_applied")
        return cls(role=role, tasks=1, **{name: getattr(sandbox, name) for name in shared})


def shapes_of(jobs: Iterable[Job]) -> list[Shape]:
    shapes: dict[bytes, Shape] = {}
    counts: collections.Counter[bytes] = collections.Counter()
    for job in jobs:
        for role, sandbox in job.plan.sandboxes.items():
            if job.attempt == 1:
                shape = Shape.of(role, sandbox)
                shapes[key := msgspec.json.encode(shape)] = shape
                counts[key] += 1
    return [msgspec.structs.replace(shape, tasks=counts[key]) for key, shape in shapes.items()]


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int
    run_id: str
    created_at: str
    request: dict[str, Any]
    task_ids: list[str]
    resource_shapes: list[Shape]
    conditions: Conditions
    warnings: list[str]
    versions: dict[str, str]
    machine: dict[str, Any]


class PhaseRecord(msgspec.Struct):
    started_at: str
    seconds: float = 0.0


class EnvironmentRecord(msgspec.Struct, frozen=True, kw_only=True):
    role: Literal["task", "verifier"]
    name: str
    workspace: str
    image: str | None
    image_digest: str | None
    open_seconds: float
    granted: dict[str, Any] | None = None
    kept: bool = False
    entrance: str | None = None


class StoredFile(msgspec.Struct, frozen=True):
    path: str
    """In the sandbox."""
    file: str
    """Below `submission/`."""
    mode: int


class Usage(msgspec.Struct, kw_only=True):
    """What was not measured is None, never zero."""

    peak_memory_bytes: int | None = None
    cpu_seconds: float | None = None
    model_calls: int = 0
    tokens: Tokens | None = Tokens()
    cost_usd: float | None = 0.0

    def add(self, calls: int, tokens: Tokens | None, cost_usd: float | None) -> None:
        """One unknown part makes the total unknown."""
        self.model_calls += calls
        self.tokens = self.tokens and tokens and self.tokens + tokens
        unknown = self.cost_usd is None or cost_usd is None
        self.cost_usd = None if unknown else (self.cost_usd or 0.0) + (cost_usd or 0.0)


class AttemptRecord(msgspec.Struct, kw_only=True):
    """`detail.json`. It starts as an error, and only a grade makes it anything else."""

    task_id: str
    attempt: int
    category: str | None = None
    status: Literal["scored", "error"] = "error"
    score: float | None = None
    rewards: dict[str, float] = {}
    cause: str | None = None
    error: str | None = None
    flags: list[str] = []
    started_at: str
    seconds: float = 0.0
    plan: Plan
    environments: list[EnvironmentRecord] = []
    phases: dict[str, PhaseRecord] = {}
    usage: Usage = msgspec.field(default_factory=Usage)
    submission: list[StoredFile] | None = None
    submission_folders: tuple[str, ...] = ()
    submission_left_out: tuple[str, ...] = ()
    retries: list[dict[str, Any]] = []
