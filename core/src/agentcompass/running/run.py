"""The life of one run."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import platform
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

import pluggy

from agentcompass import registry
from agentcompass.api import Event, InputError, RunFinished, RunStarted, log
from agentcompass.api.logs import logging_to
from agentcompass.hookspecs import ObserverHooks
from agentcompass.planning.components import Components
from agentcompass.planning.plan import Job
from agentcompass.planning.planner import warnings_of
from agentcompass.planning.secrets import Redactor, publishable
from agentcompass.results.reader import Run
from agentcompass.results.records import FORMAT_VERSION, RunInfo, shapes_of
from agentcompass.results.summary import Summary, summarize
from agentcompass.results.writer import RunFolder, StorageError
from agentcompass.running.attempt import Attempt
from agentcompass.running.coordinator import Console, Coordinator, Observer
from agentcompass.running.recorder import now


async def execute(
    parts: Components,
    jobs: Sequence[Job],
    path: Path,
    *,
    observers: Sequence[Observer] = (),
    console: Console,
) -> Summary:
    """Run the jobs into a new folder. If cancelled, close every sandbox and still sum up."""
    request = parts.request
    async with contextlib.AsyncExitStack() as stack:
        for entry, plugin in parts:
            stack.push_async_callback(plugin.stop)
            with entry.answering_for("starting it"):
                await plugin.start()

        info = _run_info(parts, jobs, path)
        folder = RunFolder(path, Redactor.of(request), info.task_ids)
        folder.write_json("run_info.json", info)
        run = Coordinator(folder, request.runtime, [*observers, *_plugged_in(console)], console)
        stack.enter_context(logging_to(lambda entry: run.write_log(entry, folder, "run.log", "")))
        log.info("the run started", attempts=len(jobs))
        for warning in info.warnings:
            log.warning(warning)
        run.emit(RunStarted(info.run_id, str(path), len(jobs)))
        try:
            await _schedule(jobs, parts, run)
        finally:
            run.emit(RunFinished(info.run_id, str(path)))
            summary = _sum_up(parts, folder)
        return summary


async def _schedule(jobs: Sequence[Job], parts: Components, run: Coordinator) -> None:
    waiting = iter(jobs)

    async def work() -> None:
        for job in waiting:
            await Attempt(job, parts, run).run()

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(parts.request.execution.task_concurrency, len(jobs))):
                group.create_task(work())
    except* StorageError as errors:
        raise errors.exceptions[0] from None


def _sum_up(parts: Components, folder: RunFolder) -> Summary:
    stored = Run(folder.path)
    summary = summarize(stored)
    folder.write_json("summary.json", summary)
    try:
        exports = parts.benchmark.export(summary.model or summary.harness, stored.submissions())
    except Exception as error:
        log.error(f"{summary.benchmark} could not export its files: {error!r}", exc_info=True)
        exports = {}
    for name, data in exports.items():
        folder.write_bytes(name, data)
    log.info("the run ended", score=summary.score, scored=summary.scored, errors=summary.errors)
    return summary


def _run_info(parts: Components, jobs: Sequence[Job], path: Path) -> RunInfo:
    versions = {"agentcompass-core": metadata.version("agentcompass-core")}
    for entry, plugin in parts:
        versions[entry.distribution] = entry.version
        with entry.answering_for("looking up its libraries"):
            versions |= {name: metadata.version(name) for name in plugin.libraries}
    return RunInfo(
        format_version=FORMAT_VERSION,
        run_id=path.name,
        created_at=now(),
        request=publishable(parts.request),
        task_ids=list(dict.fromkeys(job.task.id for job in jobs)),
        resource_shapes=shapes_of(jobs),
        warnings=warnings_of(parts, jobs),
        versions=versions,
        machine={
            "system": platform.system(),
            "release": platform.release(),
            "architecture": platform.machine(),
            "python": platform.python_version(),
            "cpus": os.cpu_count(),
            "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
        },
    )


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
