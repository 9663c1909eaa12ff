"""However a run is stopped, nothing of it keeps running."""

import json
import secrets
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.fixtures import COMMAND, arguments, eventually, write_tasks


@pytest.fixture(params=["host_process", "docker"])
def running(request):
    """A driver with one task done and one in its rollout, and a function that finds leftovers."""
    run_id, flags = str(secrets.randbelow(10**9)), {}
    engine = None
    if request.param == "docker":
        engine = request.getfixturevalue("engine")
        image = request.getfixturevalue("image")("test-busybox")
        flags = {"env": "docker", "env_params": {"image": image}}
    rows = [{"solution": "true"}, {"id": "u", "solution": f"sleep 600.{run_id} & sleep 600"}]
    flags |= {"benchmark_params": write_tasks(*rows), "run_id": run_id, "task_concurrency": 1}

    def sleepers():
        if engine:
            label = {"label": f"agentcompass.run={run_id}"}
            return engine.api.containers(all=True, filters=label)
        return [
            p
            for p in psutil.process_iter(["cmdline"])
            if f"600.{run_id}" in (p.info["cmdline"] or ())
        ]

    words = arguments(["run", "shell_tasks", "oracle", "--json"], flags)
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE) as driver:
        eventually(lambda: Path(f"results/{run_id}/tasks/u/1/logs/rollout.log").exists())
        eventually(sleepers)
        yield driver, lambda: [*sleepers(), *Path().glob("workspace/*")]
        driver.kill()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_closes_everything_and_keeps_what_was_scored(running, number):
    driver, leftovers = running
    driver.send_signal(number)
    summary = json.loads(driver.communicate(timeout=60)[0])
    assert (driver.returncode, summary["scored"], summary["flags"]) == (130, 1, {"interrupted": 1})
    assert not leftovers()


def test_nothing_outlives_a_killed_driver(cli, running):
    driver, leftovers = running
    driver.kill()
    eventually(lambda: not leftovers())
    summary = cli("summary", next(Path("results").iterdir()), "--json")
    assert (summary.status, summary.json["scored"], summary.json["unfinished"]) == (1, 1, 1)
