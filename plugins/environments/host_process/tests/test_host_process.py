import os
import subprocess
from pathlib import Path

import psutil
import pytest

from agentcompass.testing import Rig

ALLOWLIST = {"network_mode": "allowlist", "allowed_hosts": ["a.example"]}


def git(*words):
    identity = ["-c", "user.name=test", "-c", "user.email="]
    subprocess.run(["git", *identity, *words], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("params", "root"),
    [
        ({}, "workspace"),
        ({"workspace": "my disk"}, "my disk/workspace"),
        ({"workspace": "a", "default_workspace_root": "../b/"}, "b"),
    ],
)
def test_an_attempt_has_its_own_folder_and_only_that_is_deleted(params, root):
    Path(root).mkdir(parents=True)
    Path(root, "mine").write_text("kept")
    with Rig("host_process", params) as rig:
        box = rig.open()
        assert Path(box.env.workspace).parent == Path(root).resolve()
        assert box.exec("ln -s .. up; mkdir -p a/b; touch a/b/c; chmod 0 a/b a").ok
    assert [path.name for path in Path(root).iterdir()] == ["mine"]


def test_git_cannot_reach_the_checkout_around_the_folder():
    Path("work.txt").write_text("committed")
    git("init")
    git("add", "work.txt")
    git("commit", "-m", "base")
    Path("work.txt").write_text("uncommitted")
    with Rig("host_process", {}) as rig:
        result = rig.open().exec("git reset --hard; cd ..; git reset --hard")
    assert result.text.count("not a git repository") == 2
    assert Path("work.txt").read_text() == "uncommitted"


def test_commands_get_no_secret_of_the_driver(monkeypatch):
    for name in ("MODEL_API_KEY", "ODDLY_NAMED", "GIT_DIR"):
        monkeypatch.setenv(name, "hush-hush")
    monkeypatch.setenv("https_proxy", "http://me:hush-hush@127.0.0.1:9")
    with Rig("host_process", {"env_variables": {"CHOSEN": 1}}) as rig:
        variables = rig.open().exec("env").text
    assert "hush" not in variables
    assert "CHOSEN=1\n" in variables
    assert f"PATH={os.environ['PATH']}\n" in variables


def test_closing_ends_every_service():
    with Rig("host_process", {}) as rig:
        script = (
            "sleep 600 & echo $!; setsid sleep 600 & echo $!; (env -i setsid sleep 600 & echo $!)"
        )
        services = [psutil.Process(int(pid)) for pid in rig.open().exec(script).stdout.split()]
    assert not psutil.wait_procs(services, timeout=30)[1]


def test_an_agent_that_deletes_its_workspace_is_scored(run_tasks):
    run = run_tasks("oracle", {"solution": 'rm -rf "$PWD"', "verify": "test -e f"})
    assert (run.status, run.json["score"]) == (0, 0)


@pytest.mark.parametrize(
    ("row", "params", "words"),
    [
        ({}, {"memory": "6g"}, "cannot enforce limits"),
        ({}, {"cpus": 2}, "cannot enforce limits"),
        ({}, {"image": "x"}, "cannot run an image"),
        ({}, {"run_network_policy": "no-network"}, '"no-network" in rollout'),
        ({}, {"evaluation_network_policy": "no-network"}, '"no-network" in verification'),
        ({}, {"baseline_network_policy": ALLOWLIST}, '"allowlist" in setup'),
        ({"run_network_policy": "no-network"}, {}, 'task "t": host_process cannot enforce'),
        ({"image": "x"}, {}, 'task "t": host_process cannot run an image'),
        ({"gpus": 1}, {}, "GPU"),
    ],
)
def test_what_it_cannot_do_is_refused_with_the_providers_that_can(run_tasks, row, params, words):
    assert run_tasks("noop", row, env_params=params).refused(words, "--env docker")


def test_a_tasks_stated_size_is_only_a_warning(run_tasks):
    run = run_tasks("noop", {"cpus": 2, "memory": "1g"}, {"id": "u", "cpus": 1})
    assert (run.status, run.detail("t")["plan"]["resources"]) == (0, {})
    assert run.err.count("does not enforce a task's stated cpus") == 1
    assert "stated memory (t)" in run.err
    assert "model's commands" not in run.err


def test_a_workspace_that_is_a_file_is_refused(run_tasks):
    assert run_tasks("noop", {}, env_params={"workspace": "tasks.jsonl"}).refused("not a folder")
