"""The fault test. `nox -s faults` runs it at length."""

import os
import time
from pathlib import Path

import pytest

from agentcompass import load_run, summary
from tests.faults.engines import OwnEngine
from tests.faults.storm import KEY, InACloud, OnDocker, Storm
from tests.fixtures import eventually

SHORT = (12, 3)
LONG = {"docker": (1000, 50), "daytona": (200, 10), "modal": (200, 10)}
"""Attempts and kills."""
SEED = int(os.environ.get("STORM_SEED", "5"))


@pytest.fixture(params=["docker", "daytona", "modal"])
def place(request, engine, image):
    if request.param == "docker":
        with OwnEngine(engine, [image("test-busybox")]) as own:
            yield OnDocker(own)
    else:
        stand_in = request.getfixturevalue(request.param)
        stand_in.id = request.param
        yield InACloud(stand_in)


def scores(path):
    return [(record.task_id, record.score, record.cause) for record in load_run(path).attempts()]


def test_a_run_comes_through_every_fault_with_the_same_score(place):
    attempts, kills = LONG[place.id] if os.environ.get("STORM_LONG") else SHORT
    storm, started = Storm(attempts, kills, SEED), time.monotonic()
    calm = storm.calm()
    path = storm.rage(place)
    result = summary(path)
    print(
        f"\n{place.id}: {dict(storm.counts)}, {result.retries} retries, "
        f"{result.rollouts_restarted} rollouts restarted, score {result.score}, slowest stop "
        f"{storm.slowest_stop:.1f} s, slowest clean-up {storm.slowest_clean_up:.1f} s, "
        f"{time.monotonic() - started:.0f} s in all"
    )
    assert scores(path) == scores(calm)
    assert (result.scored, result.score) == (attempts, summary(calm).score)
    assert 0 < result.score < 1
    assert len(list(path.glob("tasks/*/*/detail.json"))) == attempts
    assert not [*path.glob("tasks/*/*/pending.json"), *path.rglob("*.partial.jsonl")]
    assert storm.paid_twice == []
    assert all(storm.counts[name] for name in ("kills", "restarts", "model faults"))
    assert result.rollouts_restarted

    assert not place.sandboxes()
    assert not list(Path(os.environ["XDG_STATE_HOME"]).glob("*/leases/*/*.json"))
    eventually(lambda: not storm.processes())
    files = [Path("driver.log"), *filter(Path.is_file, path.rglob("*"))]
    assert not [file for file in files if KEY.encode() in file.read_bytes()]
    assert "Traceback" not in Path("driver.log").read_text()
