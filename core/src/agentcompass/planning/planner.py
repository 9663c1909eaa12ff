"""Plan every task, and refuse whatever can be refused before anything is paid for."""

from __future__ import annotations

import collections
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from agentcompass import registry
from agentcompass.api import EnvironmentParams, InputError, Needs, Sandbox, Task, some
from agentcompass.api.validation import fields_of
from agentcompass.planning.components import Components
from agentcompass.planning.plan import Deadlines, Job, Plan, conditions, digest
from agentcompass.planning.sandboxes import resolve_sandbox
from agentcompass.planning.secrets import publishable
from agentcompass.planning.selection import load_tasks

SETUP_SECONDS = 1800
VERIFICATION_SECONDS = 600


def plan_run(parts: Components) -> list[Job]:
    planner = _Planner(parts)
    # With no needs of a task in the way, a refusal here is plainly about the user's params.
    planner.sandbox(Needs(default_image="any"), ("setup", "rollout"))
    jobs, refused = [], []
    for task in load_tasks(parts):
        try:
            jobs.append(Job(task, planner.plan(task)))
        except InputError as error:
            refused.append((task.id, error))
    if refused:
        (id, first), others = refused[0], [id for id, _ in refused[1:]]
        also = f"\nAlso refused: {some(others)}." if others else ""
        raise InputError(f'task "{id}": {first.message}{also}', first.hint)
    return jobs


def warnings_of(parts: Components, jobs: Sequence[Job]) -> list[str]:
    """Each distinct warning once, with the tasks it concerns unless that is all of them."""
    tasks: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for job in jobs:
        for warning in job.plan.warnings:
            tasks[warning][job.task.id] = None
    total = len({job.task.id for job in jobs})
    warnings = [
        warning if len(ids) == total else f"{warning} ({some(ids, 3)})"
        for warning, ids in tasks.items()
    ]
    if parts.model and not parts.provider.plugin.isolated:
        warnings.append(
            f"{parts.provider.id} runs the model's commands on this machine, with your files and "
            "your network. For a model that you do not trust, choose an --env that isolates."
        )
    return warnings


class _Planner:
    def __init__(self, parts: Components) -> None:
        request = parts.request
        self._parts = parts
        self._sandboxes: dict[bytes, tuple[Sandbox, list[str]]] = {}
        chosen = [request.benchmark, request.harness, request.model and request.model.id]
        self._shared = publishable([*chosen, request.protocol], conditions_only=True)
        self._options = publishable(request.environment.params, conditions_only=True)

    def plan(self, task: Task[Any]) -> Plan:
        parts = self._parts
        mode = parts.provider.plugin.params.evaluation_environment_mode
        mode = mode or parts.benchmark.verifier_mode
        if mode == "reuse":
            sandbox, warnings = self.sandbox(task.needs, ("setup", "rollout", "verification"))
            verifier = None
        elif task.regradable:
            sandbox, warnings = self.sandbox(task.needs, ("setup", "rollout"))
            needs = task.verifier_needs or task.needs
            verifier, more = self.sandbox(needs, ("setup", "verification"))
            warnings = warnings + more
        else:
            raise InputError(
                'it names no submission (no "artifacts") for a fresh verifier to receive.',
                hint='Name one, or set "evaluation_environment_mode" to "reuse".',
            )
        deadlines = self._deadlines(task)
        return Plan(
            **msgspec.structs.asdict(sandbox),
            deadlines=deadlines,
            evaluation_environment_mode=mode,
            verifier=verifier,
            regradable=verifier is not None,
            warnings=tuple(dict.fromkeys([*warnings, *self._check_harness(task)])),
            fingerprint=self._fingerprint(task, sandbox, verifier, deadlines),
        )

    def sandbox(self, needs: Needs, phases: Sequence[str]) -> tuple[Sandbox, list[str]]:
        key = msgspec.json.encode([needs, phases])
        if key not in self._sandboxes:
            with registry.find("env", self._parts.provider.id).answering_for("planning"):
                self._sandboxes[key] = resolve_sandbox(self._parts.provider, needs, phases)
        return self._sandboxes[key]

    def _check_harness(self, task: Task[Any]) -> Iterable[str]:
        parts, id = self._parts, self._parts.request.harness.id
        if parts.harness.uses_solution and parts.benchmark.solution(task) is None:
            raise InputError(
                f"it has no reference solution for {id} to run.",
                hint='Give it a "solution", or leave it out with "sample_ids".',
            )
        with registry.find("harness", id).answering_for("planning"):
            return parts.harness.check(task.kind, bool(parts.model and parts.model.params.price))

    def _deadlines(self, task: Task[Any]) -> Deadlines:
        user = self._parts.request.execution
        factor = user.timeout_multiplier
        rollout = user.run_timeout_seconds or task.run_timeout_seconds
        verification = user.evaluation_timeout_seconds or task.evaluation_timeout_seconds
        return Deadlines(
            setup=factor * (user.setup_timeout_seconds or SETUP_SECONDS),
            rollout=rollout and factor * rollout,
            verification=factor * (verification or VERIFICATION_SECONDS),
        )

    def _fingerprint(
        self, task: Task[Any], sandbox: Sandbox, verifier: Sandbox | None, deadlines: Deadlines
    ) -> str:
        # Resources, image, network and mode count as resolved, however they were written.
        resolved = {*sandbox.resources, *fields_of(EnvironmentParams)}
        options = {name: value for name, value in self._options.items() if name not in resolved}
        provider = [sandbox.provider, options, conditions(sandbox), conditions(verifier)]
        return digest([self._shared, task, provider, deadlines])
