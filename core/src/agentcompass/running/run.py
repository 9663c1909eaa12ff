"""The life of one run."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from agentcompass.api import RunFinished, RunStarted, log
from agentcompass.api.logs import logging_to
from agentcompass.planning.planner import PlannedRun
from agentcompass.results.reader import Run
from agentcompass.results.summary import Summary, summarize
from agentcompass.results.writer import RunFolder
from agentcompass.running.attempt import Attempt
from agentcompass.running.coordinator import Console, Coordinator, Observer
from agentcompass.running.info import run_info
from agentcompass.running.leases import Claim, Owner
from agentcompass.running.limits import Gate, limits_of
from agentcompass.running.sizing import Allowance


class ActiveRun:
    """A run whose plugins have started. Within its `with` block it owns its leases."""

    def __init__(self, planned: PlannedRun, path: Path, allowance: Allowance) -> None:
        self.summary: Summary | None = None
        self._planned = planned
        self._path = path
        self._concurrency = allowance.concurrency
        warnings = [*planned.warnings, *allowance.warnings]
        self._info = run_info(planned, path.name, allowance.concurrency, warnings)
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        provider, params = self._planned.parts.provider, self._info.request["environment"]["params"]
        claim = Claim(provider.id, params, provider.plugin.location(), str(self._path.absolute()))
        self._owner = self._stack.enter_context(Owner.new(claim))
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def create_folder(self, observers: Sequence[Observer], console: Console) -> Coordinator:
        parts = self._planned.parts
        folder = RunFolder(self._path, parts.redactor, self._info.task_ids)
        folder.write_json("run_info.json", self._info)
        return Coordinator(folder, parts.request, self._owner, observers, console)

    async def execute(self, run: Coordinator, slots: Gate) -> None:
        """`slots` is shared with the other runs of the batch."""
        count, label = len(self._planned.jobs), self._planned.name or ""
        sink = functools.partial(run.write_log, folder=run.folder, name="run.log", label=label)
        with logging_to(sink):
            log.info("the run started", attempts=count, concurrency=self._concurrency)
            for warning in self._info.warnings:
                log.warning(warning)
            run.emit(RunStarted(run.run_id, str(self._path), count))
            try:
                await self._schedule(run, slots)
            finally:
                run.emit(RunFinished(run.run_id, str(self._path)))
                self.summary = _sum_up(self._planned, run.folder)

    async def _schedule(self, run: Coordinator, slots: Gate) -> None:
        parts, jobs = self._planned.parts, self._planned.jobs
        waiting, provider = iter(jobs), limits_of(parts.provider.id)

        async def work() -> None:
            for job in waiting:
                # The provider's turn first: a run that waits for it must not hold a shared slot.
                async with provider.attempts.turn(), slots.turn():
                    await Attempt(job, parts, run).run()

        async with asyncio.TaskGroup() as group:
            for _ in range(min(self._concurrency, len(jobs))):
                group.create_task(work())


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
