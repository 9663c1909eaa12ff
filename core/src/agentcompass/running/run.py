"""The life of one run, or of several under shared limits."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import pluggy

from agentcompass import registry
from agentcompass.api import Event, InputError, RunFinished, RunStarted, log
from agentcompass.api.logs import logging_to
from agentcompass.hookspecs import ObserverHooks
from agentcompass.planning.launch import about_request
from agentcompass.planning.planner import PlannedRun
from agentcompass.results.reader import Run
from agentcompass.results.records import RunInfo
from agentcompass.results.summary import Summary, summarize
from agentcompass.results.writer import RunFolder, StorageError, new_run_paths
from agentcompass.running import sizing
from agentcompass.running.attempt import Attempt
from agentcompass.running.coordinator import Console, Coordinator, Observer
from agentcompass.running.info import run_info
from agentcompass.running.leases import Claim, Owner
from agentcompass.running.limits import Gate, imposing, limits_of


class Batch:
    """Runs that start together. `task_concurrency` bounds them all; each may have a lower one."""

    def __init__(self, runs: Sequence[PlannedRun], task_concurrency: int | None = None) -> None:
        self._runs = runs
        self._shared = task_concurrency
        self.runtime = runs[0].parts.request.runtime
        self._paths = new_run_paths(self.runtime, [run.name for run in runs])
        self._summaries: dict[int, Summary] = {}

    @property
    def summaries(self) -> list[Summary]:
        """Of the runs that began, also after a cancellation."""
        return [self._summaries[index] for index in sorted(self._summaries)]

    async def execute(self, observers: Sequence[Observer], console: Console) -> None:
        """If cancelled, close every sandbox and still sum up."""
        async with contextlib.AsyncExitStack() as stack:
            for run in self._runs:
                await _start(run, stack)
                with about_request(run.name):
                    sizing.refuse_the_impossible(run)
            stack.enter_context(imposing(self.runtime))
            shared, own = self._concurrency()
            infos = list(self._infos(shared, own))
            observers, slots = [*observers, *_plugged_in(console)], Gate(shared)
            owners = [
                stack.enter_context(_owner(*both))
                for both in zip(self._runs, self._paths, strict=True)
            ]
            coordinators = []
            for run, path, info, owner in zip(self._runs, self._paths, infos, owners, strict=True):
                folder = RunFolder(path, run.parts.redactor, info.task_ids)
                folder.write_json("run_info.json", info)
                coordinators.append(
                    Coordinator(folder, run.parts.request, owner, observers, console)
                )
            try:
                async with asyncio.TaskGroup() as group:
                    for index, coordinator in enumerate(coordinators):
                        group.create_task(
                            self._run(index, coordinator, infos[index], own[index], slots)
                        )
            except* StorageError as errors:
                raise _first(errors) from None

    def _concurrency(self) -> tuple[int, list[int]]:
        wishes = [
            run.parts.request.execution.task_concurrency or sizing.default_concurrency(run)
            for run in self._runs
        ]
        shared = self._shared or max(wishes)
        return shared, [min(wish, shared) for wish in wishes]

    def _infos(self, shared: int, own: list[int]) -> Iterator[RunInfo]:
        sized = list(zip(self._runs, own, strict=True))
        for (run, concurrency), path in zip(sized, self._paths, strict=True):
            provider = run.parts.provider.id
            overload = sizing.overload(
                [p for p in sized if p[0].parts.provider.id == provider], shared
            )
            yield run_info(run, path.name, concurrency, [*run.warnings, *filter(None, [overload])])

    async def _run(
        self, index: int, coordinator: Coordinator, info: RunInfo, concurrency: int, slots: Gate
    ) -> None:
        run, folder, path = self._runs[index], coordinator.folder, str(self._paths[index])
        waiting, provider = iter(run.jobs), limits_of(run.parts.provider.id)

        async def work() -> None:
            for job in waiting:
                # The provider's turn first: a run that waits for it must not hold a shared slot.
                async with provider.attempts.turn(), slots.turn():
                    await Attempt(job, run.parts, coordinator).run()

        with logging_to(
            lambda entry: coordinator.write_log(entry, folder, "run.log", run.name or "")
        ):
            log.info("the run started", attempts=len(run.jobs), concurrency=concurrency)
            for warning in info.warnings:
                log.warning(warning)
            coordinator.emit(RunStarted(info.run_id, path, len(run.jobs)))
            try:
                async with asyncio.TaskGroup() as group:
                    for _ in range(min(concurrency, len(run.jobs))):
                        group.create_task(work())
            finally:
                coordinator.emit(RunFinished(info.run_id, path))
                self._summaries[index] = _sum_up(run, folder)


async def _start(run: PlannedRun, stack: contextlib.AsyncExitStack) -> None:
    for entry, plugin in run.parts:
        stack.push_async_callback(plugin.stop)
        try:
            with about_request(run.name), entry.answering_for("starting it"):
                await plugin.start()
        except InputError as error:
            raise InputError(run.parts.redactor.text(error.message), error.hint) from None


def _owner(run: PlannedRun, path: Path) -> contextlib.AbstractContextManager[Owner]:
    provider, params = run.parts.provider, run.parts.stored_request()["environment"]["params"]
    return Owner.new(Claim(provider.id, params, provider.plugin.location(), str(path.absolute())))


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def _sum_up(run: PlannedRun, folder: RunFolder) -> Summary:
    stored = Run(folder.path)
    summary = summarize(stored)
    folder.write_json("summary.json", summary)
    try:
        exports = run.parts.benchmark.export(summary.model or summary.harness, stored.submissions())
    except Exception as error:
        log.error(f"{summary.benchmark} could not export its files: {error!r}", exc_info=True)
        exports = {}
    for name, data in exports.items():
        folder.write_bytes(name, data)
    log.info("the run ended", score=summary.score, scored=summary.scored, errors=summary.errors)
    return summary


def _plugged_in(console: Console) -> Iterator[Observer]:
    for entry in registry.installed("observer"):
        try:
            hooks = registry.bind_hooks(entry, entry.load(), ObserverHooks)
        except InputError as error:
            console(f"Warning: {error.message}")
            continue
        yield functools.partial(_call_hook, hooks)


def _call_hook(hooks: pluggy.HookRelay, event: Event) -> None:
    hooks.on_event(event=event)
