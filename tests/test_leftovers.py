"""`--keep-environment`, `env list` and `env close`, each from a process of its own."""

import os
import secrets
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.fixtures import COMMAND, arguments, eventually, write_tasks


@pytest.fixture(params=["host_process", "docker", "daytona", "modal"])
def where(request, cli):
    if request.param in ("daytona", "modal"):
        request.getfixturevalue(request.param)
    params = (
        {}
        if request.param == "host_process"
        else {"image": request.getfixturevalue("image")("test-debian")}
    )
    yield {"env": request.param, "env_params": params | {"evaluation_environment_mode": "fresh"}}
    cli("env", "close", "--all")


def states(cli, run_id, *words):
    """Other tests' sandboxes may be on the same engine."""
    listed = cli("env", "list", "--json", *words)
    assert listed.status == 0, listed.err
    return [one["state"] for one in listed.json["sandboxes"] if one["run_id"] == run_id]


def keep(cli, where, row=None):
    run_id, tasks = secrets.token_hex(4), write_tasks({"artifacts": "made", **(row or {})})
    words = ("run", "shell_tasks", "noop", "--keep-environment")
    return run_id, cli(*words, benchmark_params=tasks, run_id=run_id, **where)


def test_both_sandboxes_are_kept_found_from_anywhere_and_closed(cli, where, monkeypatch):
    run_id, run = keep(cli, where)
    kept = cli("summary", run_id, "--json").json["kept"]
    assert [one["role"] for one in kept] == ["task", "verifier"]
    assert all(one["entrance"] in run.out for one in kept)
    assert "leaves up to 2 sandboxes open" in run.err

    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert states(cli, run_id) == ["kept", "kept"]
    assert cli("env", "close", kept[0]["name"]).out == f"Closed {kept[0]['name']}\n"
    assert [one["id"] for one in cli("env", "close", run_id, "--json").json["closed"]] == [
        kept[1]["name"]
    ]
    assert states(cli, run_id, "--env", where["env"]) == []
    assert not list(Path(os.environ["XDG_STATE_HOME"]).glob("*/leases/*"))


@pytest.mark.parametrize("where", ["host_process", "docker"], indirect=True)
def test_the_printed_command_enters_the_sandbox(cli, where):
    run_id, _ = keep(cli, where, {"setup": "echo here > made"})
    entrance = cli("summary", run_id, "--json").json["kept"][0]["entrance"]
    command = (
        f"{entrance} && sh" if where["env"] == "host_process" else entrance.replace("-it", "-i")
    )
    assert subprocess.check_output(command, shell=True, input=b"cat made") == b"here\n"


@pytest.mark.parametrize("where", ["host_process"], indirect=True)
def test_a_kept_folders_services_live_until_it_is_closed(cli, where):
    run_id, _ = keep(cli, where, {"verify": "(env -i setsid sleep 600 & echo $! > ../../pid)"})
    service = psutil.Process(int(Path("pid").read_text()))
    assert service.status() != psutil.STATUS_ZOMBIE
    cli("env", "close", run_id)
    assert not psutil.wait_procs([service], timeout=30)[1]


def test_a_kept_sandbox_in_a_cloud_does_not_stop_by_itself(cli, cloud):
    keep(cli, {"env": cloud.id, "env_params": {"image": "test-debian"}})
    (sent,) = cloud.creates
    cli("env", "close", "--all")
    if cloud.id == "daytona":
        assert (sent["autoStopInterval"], sent["autoDeleteInterval"], sent.get("ttlMinutes")) == (
            0,
            -1,
            None,
        )
    else:
        assert (sent.definition.timeout_secs, sent.definition.idle_timeout_secs) == (86_400, 0)


def test_a_live_runs_sandbox_is_spared_until_it_is_orphaned(cli, where):
    run_id, tasks = secrets.token_hex(4), write_tasks({"solution": "sleep 600", "artifacts": "a"})
    words = arguments(
        ["run", "shell_tasks", "oracle"], where | {"benchmark_params": tasks, "run_id": run_id}
    )
    with subprocess.Popen([*COMMAND, *words]) as driver:
        try:
            eventually(Path(f"results/{run_id}/tasks/t/1/logs/rollout.log").exists)
            refused = cli("env", "close", run_id)
            assert (refused.status, "still going" in refused.err) == (2, True)
            assert cli("env", "close", "--all", "--json").json["closed"] == []
            assert states(cli, run_id) == ["live"]
        finally:
            driver.kill()
    is_local = where["env"] in ("host_process", "docker")  # Those go by themselves.
    eventually(lambda: states(cli, run_id) == ([] if is_local else ["orphaned"]))
    assert len(cli("env", "close", "--all", "--json").json["closed"]) == (0 if is_local else 1)
    assert not list(Path(os.environ["XDG_STATE_HOME"]).glob("*/leases/*"))


@pytest.mark.parametrize("where", ["docker", "daytona", "modal"], indirect=True)
def test_another_users_sandbox_is_never_touched_and_ours_is_found_by_label(cli, where, monkeypatch):
    run_id, _ = keep(cli, where)
    only = ("--env", where["env"])
    with monkeypatch.context() as colleague:
        colleague.setenv("XDG_STATE_HOME", str(Path("colleague").absolute()))
        assert states(cli, run_id, *only) == ["foreign"] * 2
        assert "not opened by you" in cli("env", "close", run_id, *only).err
        assert cli("env", "close", "--all", "--json", *only).json["closed"] == []
    for lease in Path(os.environ["XDG_STATE_HOME"]).glob("*/leases/*/*.json"):
        lease.unlink()
    assert len(cli("env", "close", "--all", "--json", *only).json["closed"]) == 2


@pytest.mark.parametrize("where", ["docker"], indirect=True)
def test_leases_outlast_an_engine_that_cannot_be_asked(cli, where, monkeypatch):
    run_id, _ = keep(cli, where)
    with monkeypatch.context() as later:
        later.setenv("DOCKER_HOST", "unix:///no/engine.sock")
        failed = cli("env", "close", "--all")
    assert (failed.status, "could not be asked about 2 of your leases" in failed.err) == (1, True)
    assert states(cli, run_id) == ["kept", "kept"]


def test_bad_input(cli, run_tasks, monkeypatch):
    assert cli("env", "close").refused("IDS or --all")
    assert cli("env", "close", "nothing").refused('no sandbox has the id or run id "nothing"')
    assert cli("env", "list", env="dokcer").refused('Did you mean "docker"?')
    monkeypatch.setenv("XDG_STATE_HOME", "/dev/null/state")
    assert run_tasks("noop", {}).refused("Set XDG_STATE_HOME")
