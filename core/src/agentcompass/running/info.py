"""What a run records of its own conditions."""

from __future__ import annotations

import os
import platform
from importlib import metadata

from agentcompass.planning.planner import PlannedRun
from agentcompass.results.conditions import conditions_of
from agentcompass.results.records import FORMAT_VERSION, RunInfo, shapes_of
from agentcompass.running.recorder import now


def run_info(run: PlannedRun, run_id: str, concurrency: int, warnings: list[str]) -> RunInfo:
    versions = {"agentcompass-core": metadata.version("agentcompass-core")}
    for entry, plugin in run.parts:
        versions[entry.distribution] = entry.version
        with entry.answering_for("looking up its libraries"):
            versions |= {name: metadata.version(name) for name in plugin.libraries}
    request = run.parts.stored_request()
    request["execution"]["task_concurrency"] = concurrency
    return RunInfo(
        format_version=FORMAT_VERSION,
        run_id=run_id,
        created_at=now(),
        request=request,
        task_ids=list(dict.fromkeys(job.task.id for job in run.jobs)),
        resource_shapes=shapes_of(run.jobs),
        conditions=conditions_of(run),
        warnings=warnings,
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
