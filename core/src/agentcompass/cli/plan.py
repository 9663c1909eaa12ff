"""`agentcompass plan`"""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from agentcompass.cli.options import plan_from, request_options
from agentcompass.cli.terminal import columns, show, show_json

if TYPE_CHECKING:
    from agentcompass.api import Sandbox
    from agentcompass.planning.plan import Job, Plan


@click.command()
@request_options
def plan(as_json: bool, **flags: Any) -> None:
    """Resolve and check every task, and open nothing.

    Takes the arguments of `run`, and needs no engine and no key.
    """
    from agentcompass.planning.planner import warnings_of
    from agentcompass.planning.secrets import publishable

    parts, jobs = plan_from(flags)
    warnings = warnings_of(parts, jobs)
    if as_json:
        tasks = [{"task_id": job.task.id, "plan": job.plan} for job in jobs]
        show_json({"request": publishable(parts.request), "tasks": tasks, "warnings": warnings})
        return

    groups: dict[tuple[tuple[str, str], ...], list[Job]] = collections.defaultdict(list)
    for job in jobs:
        groups[_shape(job.plan)].append(job)
    blocks = [columns([*_tasks(alike), *shape]) for shape, alike in groups.items()]
    if warnings:
        blocks.append("\n".join(f"Warning: {warning}" for warning in warnings))
    show("\n\n".join([*blocks, 'Nothing was opened. To start, replace "plan" with "run".']))


def _tasks(jobs: Sequence[Job]) -> list[tuple[str, str]]:
    from agentcompass.api import some

    rows = [("Tasks", f"{len(jobs)}: {some((job.task.id for job in jobs), 3)}")]
    plans = [job.plan for job in jobs if job.plan.image]
    images = dict.fromkeys(f"{plan.image} ({plan.image_source})" for plan in plans)
    return [*rows, ("Image", some(images, 1))] if images else rows


def _shape(plan: Plan) -> tuple[tuple[str, str], ...]:
    import msgspec

    from agentcompass.cli.report import describe_resources

    def network(sandbox: Sandbox) -> str:
        return ", ".join(f"{phase} {p.network_mode}" for phase, p in sandbox.network.items())

    deadlines = ", ".join(
        f"{phase} {f'{seconds:g} s' if seconds else 'none'}"
        for phase, seconds in msgspec.structs.asdict(plan.deadlines).items()
    )
    rows = [
        ("Provider", plan.provider),
        ("Workspace", plan.workspace or "the image's"),
        ("Resources", describe_resources(plan.resources, plan.sources)),
        ("Network", network(plan)),
        ("Deadlines", deadlines),
    ]
    if verifier := plan.verifier:
        resources = describe_resources(verifier.resources, verifier.sources)
        return (*rows, ("Verifier", f"fresh: {resources}"), ("", network(verifier)))
    return (*rows, ("Verifier", "reuses the task's sandbox"))
