import os
import shlex
from pathlib import Path

import pytest

from agentcompass.testing import ScriptedModel, Turn
from tests.fixtures import FRESH, SUBMIT

HOLD = "python3 -c 'bytearray(b\"x\") * {}_000_000'"


def test_the_advice_covers_the_peaks_and_its_flags_run_without_a_warning(cli, run_tasks, image):
    row = {"image": image("test-debian"), "verify": HOLD.format(400), "artifacts": "a"}
    price = {"price": {"input": 1000, "output": 0}}
    with ScriptedModel([Turn([HOLD.format(100)]), SUBMIT]) as model:
        flags = {"model": model, "env": "docker", "env_params": FRESH, "model_params": price}
        pilot = run_tasks("mini_swe_agent", row, **flags)
    advice = cli("capacity", pilot.path, "--json", tasks=500).json
    peaks = {role: own["memory_bytes"]["value"] / 1e6 for role, own in advice["peaks"].items()}
    assert peaks == pytest.approx({"task": 104, "verifier": 404}, rel=0.1)
    assert (advice["env_params"]["memory"], advice["sandboxes_per_attempt"]) == ("640m", 1)
    assert advice["task_concurrency"] == int(os.cpu_count() / advice["limits"]["cpus"])
    assert advice["expected_cost_usd"] == pytest.approx(100)
    seconds = pilot.detail("t")["seconds"]
    assert advice["expected_seconds"] == pytest.approx(500 * seconds / advice["task_concurrency"])

    words = (
        "run",
        "shell_tasks",
        "noop",
        "--json",
        "--env",
        "docker",
        *shlex.split(advice["flags"]),
    )
    full = cli(*words, benchmark_params={"path": "tasks.jsonl"})
    assert (full.json["score"], full.json["warnings"]) == (1, [])


def test_a_clipped_peak_is_said_to_be_and_its_limit_doubles(cli, run_tasks, image):
    row = {"image": image("test-debian"), "memory": "256m", "solution": HOLD.format(900)}
    pilot = run_tasks("oracle", row, env="docker")
    shown = cli("capacity", pilot.path).out
    assert "was clipped by its limit of 256 MiB" in shown
    assert '"memory": "512m"' in shown


def test_a_quota_counts_the_verifiers_overlap_and_the_providers_rounding(cli, run_tasks, daytona):
    row = {"image": "test-debian", "artifacts": "a"}
    pilot = run_tasks("noop", row, env="daytona", env_params=FRESH)
    words = ("capacity", pilot.path, "--json", "--tasks", "500")
    advice = cli(*words, "--quota", "cpus=100, Memory=40 GiB", "--quota", "disk=1t").json
    assert advice["env_params"] == {"resources": {"cpu": 1, "memory": 1}}
    assert (advice["task_concurrency"], advice["bound_by"]) == (20, "memory")
    assert "--provider-limit daytona=20" in advice["flags"]
    assert "no quota bounds" in " ".join(cli(*words).json["warnings"])


def test_a_run_without_sandboxes_has_no_limits_and_no_provider_to_differ_in(cli, engine):
    Path("q.csv").write_text("question,answer\nWhy?,So\n")
    words = ("run", "qa", "oracle", "--json", "--benchmark-params", '{"path": "q.csv"}')
    runs = [cli(*words, env=env).path for env in ("host_process", "docker")]
    shown = cli("capacity", runs[0], quota="cpus=100").out
    assert ("opens no sandbox" in shown, "Limits" in shown, "Warning" in shown) == (
        True,
        False,
        False,
    )
    assert cli("compare", *runs).status == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"quota": "cpu=4"}, 'Did you mean "cpus"'),
        ({"quota": "memory=4"}, "not a size"),
        ({"quota": "sandboxes=-1"}, "a whole number"),
        ({"headroom": "nan"}, "--headroom"),
        ({}, "no scored attempt"),
    ],
)
def test_bad_input(cli, run_tasks, flags, words):
    refused = cli("capacity", run_tasks("noop", {"setup": "false"}, max_retries=0).path, **flags)
    assert (refused.status, words in refused.err) == (2, True)
