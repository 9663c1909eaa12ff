"""Start runs together, under shared limits. A single run is a batch of one."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Iterator, Sequence

import pluggy

from agentcompass import registry
from agentcompass.api import Event, InputError
from agentcompass.hookspecs import ObserverHooks
from agentcompass.planning.launch import about_request
from agentcompass.planning.planner import PlannedRun
from agentcompass.results.summary import Summary
from agentcompass.results.writer import StorageError, new_run_paths
from agentcompass.running import sizing
from agentcompass.running.coordinator import Console, Observer
from agentcompass.running.limits import Gate, imposing
from agentcompass.running.run import ActiveRun


class Batch:
    """`task_concurrency` bounds all the runs together; each may have a lower one."""

    def __init__(self, runs: Sequence[PlannedRun], task_concurrency: int | None = None) -> None:
        self.runtime = runs[0].parts.request.runtime
        self._planned = runs
        self._task_concurrency = task_concurrency
        self._paths = new_run_paths(self.runtime, [run.name for run in runs])
        self._active: list[ActiveRun] = []

    @property
    def summaries(self) -> list[Summary]:
        """Of the runs that began, also after a cancellation."""
        return [run.summary for run in self._active if run.summary]

    async def execute(self, observers: Sequence[Observer], console: Console) -> None:
        """No folder is made until every run is ready. If cancelled, close everything and sum up."""
        async with contextlib.AsyncExitStack() as stack:
            for planned in self._planned:
                await _start(planned, stack)
            shared, allowances = sizing.share_out(self._planned, self._task_concurrency)
            for planned, path, allowance in zip(
                self._planned, self._paths, allowances, strict=True
            ):
                self._active.append(stack.enter_context(ActiveRun(planned, path, allowance)))

            stack.enter_context(imposing(self.runtime))
            observers, slots = [*observers, *_plugged_in(console)], Gate(shared)
            coordinators = [run.create_folder(observers, console) for run in self._active]
            try:
                async with asyncio.TaskGroup() as group:
                    for run, coordinator in zip(self._active, coordinators, strict=True):
                        group.create_task(run.execute(coordinator, slots))
            except* StorageError as errors:
                raise _first(errors) from None


async def _start(run: PlannedRun, stack: contextlib.AsyncExitStack) -> None:
    try:
        with about_request(run.name):
            for entry, plugin in run.parts:
                stack.push_async_callback(plugin.stop)
                with entry.answering_for("starting it"):
                    await plugin.start()
            sizing.refuse_the_impossible(run)
    except InputError as error:
        raise InputError(run.parts.redactor.text(error.message), error.hint) from None


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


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
