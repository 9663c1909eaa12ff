"""`agentcompass compare`"""

from __future__ import annotations

import collections
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import click
import msgspec

from agentcompass.api import some
from agentcompass.commands import (
    Difference,
    Run,
    columns,
    config_option,
    differences,
    json_option,
    narrowed,
    open_run,
    results_dir_option,
    show,
    show_json,
    summarize,
    task_score,
)

RESOURCE_FAILURES = ("out_of_memory", "disk_full", "agent_timeout", "gpu_invisible")
_MAX_SHOWN = 20


class Flip(msgspec.Struct, frozen=True):
    task_id: str
    before: float
    after: float
    resource_failures: list[str]
    """Those of the run that did worse."""
    unscored: list[str]
    """Why attempts of that run have no score, if some have none."""


class Pair(msgspec.Struct, frozen=True, kw_only=True):
    """A run against the first, on the tasks that both have."""

    run_id: str
    against: str
    tasks: int
    difference: float | None
    interval: tuple[float, float] | None
    flips: list[Flip]


class _Task(NamedTuple):
    score: float
    failures: list[str]
    unscored: list[str]
    digests: set[str]


def paired_interval(changes: Sequence[float], z: float = 1.959964) -> tuple[float, float]:
    """Bonett and Price's 95% interval, which adds one win and one loss so as to keep a width."""
    padded = [*changes, 1.0, -1.0]
    centre = statistics.fmean(padded)
    spread = z * statistics.pstdev(padded) / math.sqrt(len(padded))
    return max(centre - spread, -1.0), min(centre + spread, 1.0)


@click.command()
@click.argument("runs", nargs=-1, required=True, metavar="RUN RUN...")
@click.option("--allow-differences", is_flag=True, help="Exit 0 even if not like for like.")
@results_dir_option
@config_option
@json_option
@click.pass_context
def compare(
    ctx: click.Context,
    /,
    runs: tuple[str, ...],
    allow_differences: bool,
    as_json: bool,
    **place: Any,
) -> None:
    """Compare the conditions and the scores of runs, each against the first.

    Model and harness may differ. If any other condition does, the runs are not like for like, and
    the exit status is 1.
    """
    if len(runs) < 2:
        raise click.UsageError("Give at least two runs.")
    stored = [open_run(run, **place) for run in runs]
    ids = [run.info.run_id for run in stored]
    names = ids if len(set(ids)) == len(ids) else list(runs)
    tasks = [_tasks(run) for run in stored]
    found = _differences(stored, tasks)
    blockers = [
        one.name for one in found if not (one.is_of_the_agent or one.name.startswith("version."))
    ]
    pairs = [_pair(names[0], tasks[0], *other) for other in zip(names[1:], tasks[1:], strict=True)]
    summaries = [summarize(run) for run in stored]
    if as_json:
        keys = ("tasks", "scored", "errors", "unfinished", "score", "score_interval", "recovery_of")
        scores = [
            {"run_id": name, **{key: getattr(summary, key) for key in keys}}
            for name, summary in zip(names, summaries, strict=True)
        ]
        document = {"differences": found, "like_for_like": not blockers, "not_alike_in": blockers}
        show_json(document | {"runs": scores, "pairs": pairs})
    else:
        rows = [("CONDITION", *names), *((one.name, *one.values) for one in found)]
        blocks = [columns(rows) if found else "No condition differs."]
        if blockers:
            blocks.append(
                f"These runs are not like for like: they differ in {some(blockers, 8)}. A gap in "
                "their scores need not come from the model or the harness."
                + " --allow-differences accepts that."
                * (not allow_differences)
            )
        table = [
            (
                name,
                f"{one.score:.3f}",
                _span(one.score_interval, ".3f"),
                f"{one.scored}/{one.attempts}",
            )
            for name, one in zip(names, summaries, strict=True)
        ]
        blocks.append(columns([("RUN", "SCORE", "95% INTERVAL", "SCORED"), *table]))
        show("\n\n".join([*blocks, *map(_text, pairs)]))
    ctx.exit(1 if blockers and not allow_differences else 0)


def _tasks(run: Run) -> dict[str, _Task]:
    records = collections.defaultdict(list)
    for record in run.attempts():
        records[record.task_id].append(record)
    tasks = {}
    for id in run.info.task_ids:
        own = records[id]
        marks = {mark for record in own for mark in (record.cause, *record.flags)}
        unscored = [record.cause or "interrupted" for record in own if record.score is None]
        tasks[id] = _Task(
            task_score(run, [record.score for record in own if record.score is not None]),
            [mark for mark in RESOURCE_FAILURES if mark in marks],
            list(dict.fromkeys(unscored + ["unfinished"] * (len(own) < run.k))),
            {env.image_digest for one in own for env in one.environments if env.image_digest},
        )
    return tasks


def _differences(runs: Sequence[Run], tasks: Sequence[dict[str, _Task]]) -> list[Difference]:
    """Of the tasks that all have, so that a smaller set does not pass for other limits."""
    shared = [id for id in tasks[0] if all(id in own for own in tasks)]
    infos = [run.info for run in runs]
    sets = [one for one in differences(infos) if one.name == "tasks"]
    found = sets + differences(
        [narrowed(run, shared) for run in runs] if sets and shared else infos
    )
    found = list({one.name: one for one in found}.values())
    if all(one.name != "image" for one in found):
        found += _changed_images(shared, tasks)
    for name in infos[0].versions:
        versions = [info.versions.get(name) for info in infos]
        if None not in versions and len(set(versions)) > 1:
            found.append(Difference(f"version.{name}", list(map(str, versions))))
    return found


def _changed_images(shared: list[str], tasks: Sequence[dict[str, _Task]]) -> Iterator[Difference]:
    for id in shared:
        digests = [", ".join(sorted(one[:19] for one in own[id].digests)) for own in tasks]
        if all(digests) and len(set(digests)) > 1:
            yield Difference("image.digest", digests)
            return


def _pair(against: str, first: dict[str, _Task], name: str, other: dict[str, _Task]) -> Pair:
    shared = [id for id in first if id in other]
    changes = [other[id].score - first[id].score for id in shared]
    flips = []
    for id, change in zip(shared, changes, strict=True):
        if change:
            worse = first[id] if change > 0 else other[id]
            flips.append(Flip(id, first[id].score, other[id].score, worse.failures, worse.unscored))
    return Pair(
        run_id=name,
        against=against,
        tasks=len(shared),
        difference=statistics.fmean(changes) if shared else None,
        interval=paired_interval(changes) if shared else None,
        flips=flips,
    )


def _text(pair: Pair) -> str:
    heading = f"{pair.run_id} against {pair.against}"
    if pair.interval is None:
        return f"{heading}: they have no task in common."
    flips, (low, high) = pair.flips, pair.interval
    verdict = ", which includes 0" * (low <= 0 <= high)
    better = sum(flip.after > flip.before for flip in flips)
    lines = [
        f"{heading}, on {pair.tasks} shared task{'s' * (pair.tasks != 1)}: {pair.difference:+.3f} "
        f"(95% interval {_span(pair.interval, '+.3f')}{verdict})",
        f"Flipped: {better} better, {len(flips) - better} worse. With a resource failure in the "
        f"worse run: {sum(bool(flip.resource_failures) for flip in flips)}. Unscored there: "
        f"{sum(bool(flip.unscored) for flip in flips)}.",
    ]
    marked = sorted(flips, key=lambda flip: not (flip.resource_failures or flip.unscored))
    rows = [
        (
            one.task_id,
            f"{one.before:.3g} -> {one.after:.3g}",
            ", ".join(one.resource_failures + one.unscored),
        )
        for one in marked[:_MAX_SHOWN]
    ]
    lines += [f"  {line}" for line in columns(rows).splitlines()]
    if more := flips[_MAX_SHOWN:]:
        lines.append(f"  and {len(more)} more, with --json")
    return "\n".join(lines)


def _span(interval: tuple[float, float], form: str) -> str:
    return " to ".join(format(bound, form) for bound in interval)
