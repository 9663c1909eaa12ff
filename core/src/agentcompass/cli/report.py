"""A summary as a compact table: the conditions, the score, and what to do next."""

from __future__ import annotations

import json
import os
import shlex
from collections.abc import Mapping
from typing import Any

from agentcompass.cli.terminal import columns, one_line
from agentcompass.results.reader import Run
from agentcompass.results.summary import Summary

MAX_LISTED = 5
MAX_TASK_ROWS = 50


def describe_resources(resources: Mapping[str, Any], sources: Mapping[str, str]) -> str:
    def text(value: Any) -> str:
        return value if isinstance(value, str) else json.dumps(value)

    values = [f"{name}={text(value)} ({sources[name]})" for name, value in resources.items()]
    return ", ".join(values) or "no limits"


def report(summary: Summary, run: Run, *, just_ran: bool = False) -> str:
    """Right after a run, leave out the warnings and the tasks: its progress showed them."""
    blocks = [columns(_facts(summary))]
    if not just_ran and 0 < summary.tasks - summary.unfinished <= MAX_TASK_ROWS:
        rows = [
            (r.task_id, "error" if r.score is None else f"{r.score:g}", r.cause or "", r.seconds)
            for r in run.attempts()
        ]
        blocks.insert(0, columns([("TASK", "SCORE", "CAUSE", "SECONDS"), *rows]))
    if summary.failures:
        blocks.append(_failures(summary))
    shown = run.info.warnings if just_ran else []
    if warnings := [f"Warning: {text}" for text in summary.warnings if text not in shown]:
        blocks.append("\n".join(warnings))
    if summary.failures:
        first = summary.failures[0]
        logs = _quoted(run.folder(first.task_id, first.attempt) / "logs")
        blocks.append(f"Next: tail -n 20 {logs}/*.log")
    elif just_ran:
        blocks.append(f"Next: agentcompass summary {_quoted(run.path)}")
    return "\n\n".join(blocks)


def _facts(summary: Summary) -> list[tuple[str, str]]:
    low, high = summary.score_interval
    agent = f"{summary.harness} with {summary.model}" if summary.model else summary.harness
    counts = f"{summary.tasks}: {summary.scored} scored, {summary.errors} in error"
    facts = [
        ("Run", summary.run_id),
        ("Benchmark", summary.benchmark),
        ("Agent", agent),
        ("Provider", summary.provider),
    ]
    for shape in summary.resource_shapes[:MAX_LISTED]:
        share = f" for {shape.tasks} of the tasks" if shape.tasks < summary.tasks else ""
        label = "Sandbox" if shape.role == "task" else "Verifier"
        facts.append((label, describe_resources(shape.resources, shape.sources) + share))
    if more := summary.resource_shapes[MAX_LISTED:]:
        facts.append(("", f"and {len(more)} more shapes, in run_info.json"))
    facts += [
        ("Tasks", counts + (f", {summary.unfinished} unfinished" if summary.unfinished else "")),
        ("Score", f"{summary.score:.3f} (95% interval {low:.3f} to {high:.3f})"),
    ]
    if summary.score_ceiling > summary.score:
        facts.append(
            ("", f"unscored attempts count as 0; with them, {summary.score_ceiling:.3f} at most")
        )
    for label, counted in (("Causes", summary.causes), ("Flags", summary.flags)):
        if counted:
            facts.append((label, ", ".join(f"{name} {count}" for name, count in counted.items())))
    if summary.model:
        tokens = summary.tokens
        used = f"{tokens.input:,} in, {tokens.output:,} out" if tokens else "not counted"
        facts.append(("Tokens", f"{used} (calls: {summary.model_calls:,})"))
        facts.append(
            ("Cost", "unknown" if summary.cost_usd is None else f"${summary.cost_usd:.4f}")
        )
    return facts


def _failures(summary: Summary) -> str:
    lines = [
        one_line(f"  {failure.task_id}: {failure.cause or 'interrupted'}: {failure.error}", 500)
        for failure in summary.failures[:MAX_LISTED]
    ]
    if more := summary.failures[MAX_LISTED:]:
        lines.append(f"and {len(more)} more, in summary.json")
    return "\n  ".join(["Errors:", *lines])


def _quoted(path: os.PathLike[str]) -> str:
    return shlex.quote(os.fspath(path))
