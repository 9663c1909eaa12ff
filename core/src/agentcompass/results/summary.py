"""A run's score, with its conditions and its uncertainty."""

from __future__ import annotations

import collections
import math
from typing import Any

import msgspec

from agentcompass.api import Tokens
from agentcompass.results.reader import Run
from agentcompass.results.records import Shape, Usage


class Failure(msgspec.Struct, frozen=True):
    """An attempt that ended in an error."""

    task_id: str
    attempt: int
    cause: str | None
    error: str | None


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    run_id: str
    path: str
    benchmark: str
    harness: str
    model: str | None
    provider: str
    resource_shapes: list[Shape]
    tasks: int
    scored: int
    errors: int
    unfinished: int
    score: float
    """The mean over all tasks, with an unscored attempt as 0."""
    score_interval: tuple[float, float]
    """Wilson's 95% interval, with each task as one draw."""
    score_ceiling: float
    """The score if every unscored attempt had scored 1."""
    causes: dict[str, int]
    flags: dict[str, int]
    model_calls: int
    tokens: Tokens | None
    cost_usd: float | None
    failures: list[Failure]
    warnings: list[str]


def wilson_interval(mean: float, count: int, z: float = 1.959964) -> tuple[float, float]:
    """Unlike the normal interval, it keeps a width at 0 and at 1, and stays between them."""
    weight = z * z / count
    centre = (mean + weight / 2) / (1 + weight)
    spread = z * math.sqrt((mean * (1 - mean) + weight / 4) / count) / (1 + weight)
    return max(0.0, min(mean, centre - spread)), min(1.0, max(mean, centre + spread))


def summarize(run: Run) -> Summary:
    scores, failures, usage = [], [], Usage()
    causes: collections.Counter[str] = collections.Counter()
    flags: collections.Counter[str] = collections.Counter()
    digests: dict[str, set[str]] = collections.defaultdict(set)
    for record in run.attempts():
        if record.score is None:
            failures.append(Failure(record.task_id, record.attempt, record.cause, record.error))
        else:
            scores.append(record.score)
        causes.update([record.cause] if record.cause else [])
        flags.update(record.flags)
        usage.add(record.usage.model_calls, record.usage.tokens, record.usage.cost_usd)
        for env in record.environments:
            if env.image and env.image_digest:
                digests[env.image].add(env.image_digest)

    changed = [
        f"the image {image} changed during the run: {', '.join(sorted(seen))}"
        for image, seen in digests.items()
        if len(seen) > 1
    ]
    request: dict[str, Any] = run.info.request
    tasks = len(run.info.task_ids)
    score = math.fsum(scores) / tasks
    return Summary(
        run_id=run.info.run_id,
        path=str(run.path.absolute()),
        benchmark=request["benchmark"]["id"],
        harness=request["harness"]["id"],
        model=request["model"] and request["model"]["id"],
        provider=request["environment"]["id"],
        resource_shapes=run.info.resource_shapes,
        tasks=tasks,
        scored=len(scores),
        errors=len(failures),
        unfinished=tasks - len(scores) - len(failures),
        score=score,
        score_interval=wilson_interval(score, tasks),
        score_ceiling=(math.fsum(scores) + tasks - len(scores)) / tasks,
        causes=dict(causes.most_common()),
        flags=dict(flags.most_common()),
        model_calls=usage.model_calls,
        tokens=usage.tokens,
        cost_usd=usage.cost_usd,
        failures=failures,
        warnings=[*run.info.warnings, *changed, *run.damaged.values()],
    )
