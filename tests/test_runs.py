"""The run folder, the commands that read it, and what a user sees."""

import json
import os
import pty
import subprocess
from pathlib import Path

from agentcompass.testing import Raw, ScriptedModel, Turn
from tests.fixtures import COMMAND, arguments, write_tasks

KEY = "sk-very/secret+0123456789"


def test_the_run_folder_follows_the_contract(cli, run_tasks):
    row = {"setup": "echo from setup", "solution": "echo 1 > out", "artifacts": "out"}
    run = run_tasks("oracle", row, {"id": "u", "solution": ":", "verify": "false"}, run_name="n")
    assert run.path.parent == Path("results/n").resolve()

    info = json.loads((run.path / "run_info.json").read_text())
    assert (info["format_version"], info["run_id"]) == (1, run.path.name)
    assert {"agentcompass-core", "agentcompass-host-process"} <= info["versions"].keys()
    assert info["request"]["benchmark"]["params"]["path"] == "tasks.jsonl"

    summary = json.loads((run.path / "summary.json").read_text())
    assert summary == run.json == cli("summary", run.path.name, "--json").json
    assert [summary[key] for key in ("tasks", "scored", "errors", "score")] == [2, 2, 0, 0.5]

    detail = run.detail("t")
    assert list(detail["phases"]) == ["setup", "rollout", "collect", "verification", "close"]
    assert [detail[key] for key in ("attempt", "status", "score", "cause")] == [
        1,
        "scored",
        1,
        None,
    ]
    assert {"peak_memory_bytes", "cpu_seconds"} <= detail["usage"].keys()
    assert "\nfrom setup\n" in run.file("t", "logs/setup.log").read_text()
    assert run.file("t", "submission/out").read_text() == "1\n"
    assert not [
        *Path(os.environ["XDG_STATE_HOME"]).glob("*/leases/*"),
        *Path("workspace").iterdir(),
    ]


def test_plan_opens_nothing_and_matches_the_run(cli):
    words = ("starter", "noop", "--benchmark-params", '{"sample_ids": ["fix-build"]}')
    (planned,) = cli("plan", *words, "--json").json["tasks"]
    assert "Nothing was opened" in cli("plan", *words).out
    assert not list(Path().iterdir())
    assert cli("run", *words, "--json").detail("fix-build")["plan"] == planned["plan"]


def test_the_fingerprint_covers_what_can_change_a_score_and_no_more(cli):
    def fingerprint(model="m", row=None, **flags):
        tasks = write_tasks(row or {})
        words = ("plan", "shell_tasks", "mini_swe_agent", model, "--json")
        plan = cli(*words, env="docker", benchmark_params=tasks, **flags).json["tasks"][0]["plan"]
        return plan["fingerprint"]

    changed = [
        fingerprint(),
        fingerprint("other"),
        fingerprint(row={"verify": "false"}),
        fingerprint(env_params={"memory": "1g"}),
        fingerprint(env_params={"user": "7"}),
        fingerprint(env_params={"run_network_policy": "no-network"}),
        fingerprint(harness_params={"step_limit": 5}),
        fingerprint(model_params={"temperature": 0}),
        fingerprint(execution_params={"timeout_multiplier": 2}),
    ]
    assert len(set(changed)) == len(changed)
    same = {"task_concurrency": 7, "model_base_url": "http://127.0.0.1:9", "model_api_key": KEY}
    assert fingerprint(**same) == changed[0]


def test_config_files_and_flags_merge_key_by_key(cli):
    own = Path(os.environ["XDG_CONFIG_HOME"], "agentcompass/config.yaml")
    own.parent.mkdir(parents=True)
    own.write_text("environments: {docker: {cpus: 1, memory: 1g, pids_limit: 99, shm_size: 1m}}")
    Path("a.toml").write_text("[environments.docker]\r\ncpus = 2\r\nmemory = '2g'", "utf-8-sig")
    Path("b.json").write_text('{"environments": {"docker": {"cpus": 3}}}', "utf-16")
    Path("flag.yaml").write_text("pids_limit: 64")
    words = ("plan", "starter", "noop", "--json", "--config", "a.toml", "--config", "b.json")
    plan = cli(*words, env="docker", env_params="@flag.yaml").json["tasks"][0]["plan"]
    expected = {"cpus": 3, "memory": "2g", "memory_swap": "4g", "pids_limit": 64, "shm_size": "1m"}
    assert plan["resources"] == expected


def test_a_verifier_that_hangs_is_an_error_with_its_own_cause(run_tasks):
    deadline = {"evaluation_timeout_seconds": 1}
    run = run_tasks("noop", {"verify": "sleep 600"}, {"id": "u"}, execution_params=deadline)
    assert (run.status, run.json["causes"]) == (1, {"verifier_timeout": 1})
    assert (run.json["score"], run.json["score_ceiling"]) == (0.5, 1)


def test_no_secret_is_stored_or_shown_even_when_it_is_echoed(run_tasks, monkeypatch):
    monkeypatch.setenv("MODEL_API_KEY", KEY)
    script = [Turn(["env | tee out"], content=KEY), Raw(401, {"error": f"{KEY} is wrong"})]
    variables = {"env_variables": {"DB_PASSWORD": "hunter2-hunter2"}}
    with ScriptedModel(script) as model:
        run = run_tasks("mini_swe_agent", {}, model=model, env_params=variables, log_level="debug")
    assert "*** is wrong" in run.detail("t")["error"]
    assert model.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "DB_PASSWORD=hunter2" in model.requests[1].body["messages"][-1]["content"]
    assert KEY not in model.requests[1].body["messages"][-1]["content"]
    for text in [run.out, run.err, *(path.read_text() for path in run.path.rglob("*.*"))]:
        assert "very/secret" not in text
        assert "hunter2" not in text


def test_a_hostile_id_stays_text(cli):
    ids = ["../../out", "\x1b[2J$(touch ran)", "[bold]A", "a/b", "A/b"]
    run = cli(
        "run",
        "shell_tasks",
        "noop",
        run_id="r",
        benchmark_params=write_tasks(*({"id": id} for id in ids)),
    )
    shown = cli("summary", "r")
    assert (run.status, shown.status) == (0, 0)
    assert len(list(Path("results/r/tasks").glob("*/1/detail.json"))) == len(ids)
    assert "\\x1b[2J" in shown.out
    assert "\x1b" not in run.err + shown.out


def test_plain_progress_and_the_final_table(cli):
    tasks = write_tasks({}, {"id": "u", "setup": "exit 1"})
    run = cli("run", "shell_tasks", "noop", benchmark_params=tasks, run_id="r", task_concurrency=1)
    assert "[1/2] t: scored 1" in run.err
    assert "[2/2] u: error (setup_failed)" in run.err
    assert "2: 1 scored, 1 in error" in run.out
    hint = run.out.rpartition("Next: ")[2]
    assert "exited with status 1" in subprocess.check_output(hint, shell=True, text=True)
    assert cli("run", "shell_tasks", "noop", benchmark_params=tasks, progress="none").err == ""


def test_a_terminal_gets_a_live_display(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    tasks = write_tasks(
        {"id": "[red]slow", "verify": "until [ -e ../../seen ]; do sleep 0.05; done"}
    )
    ours, theirs = pty.openpty()
    words = arguments(["run", "shell_tasks", "noop"], {"benchmark_params": tasks})
    with subprocess.Popen([*COMMAND, *words], stderr=theirs, stdout=subprocess.PIPE) as process:
        os.close(theirs)
        screen = b""
        while b"verification" not in screen:
            screen += os.read(ours, 4096)
        Path("seen").touch()
        assert b"1 scored" in process.stdout.read()
    os.close(ours)
    assert b"[red]slow" in screen
    assert b"0/1" in screen


def test_a_damaged_or_newer_run_is_named(cli, run_tasks):
    run = run_tasks("noop", {}, {"id": "u"})
    run.file("t", "detail.json").write_text("{")
    summary = cli("summary", run.path, "--json")
    assert (summary.status, summary.json["score"], summary.json["unfinished"]) == (1, 0.5, 1)
    assert "detail.json: is damaged" in summary.json["warnings"][0]
    (run.path / "run_info.json").write_text('{"format_version": 99}')
    assert "format version 99" in cli("summary", run.path).err
