"""What an agent can and cannot do to its own grade."""

from pathlib import Path

import pytest

from agentcompass import load_run, run_evaluation
from agentcompass.api import Forfeit, download
from agentcompass.testing import Rig, ScriptedModel, Turn
from tests.fixtures import FRESH, SUBMIT, write_tasks


@pytest.fixture(params=["docker", "daytona", "modal"])
def evaluate(request, image):
    if request.param != "docker":
        request.getfixturevalue(request.param)

    def run(script, row, mode):
        params = {"image": image("test-debian"), "evaluation_environment_mode": mode}
        with ScriptedModel(script) as model:
            result = run_evaluation(
                "shell_tasks",
                "mini_swe_agent",
                "m",
                model_base_url=model.url,
                environment=request.param,
                environment_params=params,
                benchmark_params=write_tasks(row | {"artifacts": "answer"}),
            )
        assert result.complete, result.failures
        return result.score, model.requests

    return run


@pytest.mark.parametrize(
    ("cheat", "verify"),
    [
        (
            "echo 'exit 0' > /usr/local/bin/python3; chmod +x /usr/local/bin/python3",
            "python3 -c 'open(\"answer\")'",
        ),
        ("echo 1 > /tmp/reward", "[ ! -e answer ] || echo 1 > /tmp/reward; grep 1 /tmp/reward"),
    ],
    ids=["runner", "reward"],
)
def test_what_an_agent_plants_fools_only_a_verifier_in_its_own_sandbox(evaluate, cheat, verify):
    scores = [
        evaluate([Turn([cheat]), SUBMIT], {"verify": verify}, mode)[0]
        for mode in ("reuse", "fresh")
    ]
    assert scores == [1, 0]


def test_work_past_the_deadline_gains_nothing(evaluate):
    """A service waits for the collection, which a planted shell announces and holds up."""
    late = "until [ -e collecting ]; do sleep 0.01; done; touch answer"
    stall = "echo 'touch collecting; sleep 2; exec /bin/bash \"$@\"' > /usr/local/bin/bash"
    stall += "; chmod +x /usr/local/bin/bash"
    script = [Turn([f"(env -i setsid sh -c '{late}' &); ({late}) &", f"{stall}; sleep 600"])]
    assert evaluate(script, {"verify": "test -e answer", "timeout_seconds": 5}, "fresh")[0] == 0


def test_a_service_stays_up_for_a_reused_sandbox_and_a_running_command_does_not(evaluate):
    beat = "while :; do echo >> {0}; sleep 0.05; done"
    script = [Turn([f"({beat.format('service')}) &", f"({beat.format('command')}) & wait"])]
    verify = "a=$(wc -c < service) b=$(wc -c < command); sleep 1; "
    verify += "[ $a -lt $(wc -c < service) -a $b = $(wc -c < command) ]"
    assert evaluate(script, {"verify": verify, "timeout_seconds": 5}, "reuse")[0] == 1


def test_the_agent_finds_no_hidden_test_answer_or_setup(evaluate):
    row = {name: f": hidden-{name}" for name in ("setup", "solution", "verify")}
    places = "/workspace /tmp /var/tmp /root /dev/shm /proc/[0-9]*/{cmdline,environ}"
    look = f"grep -rasl 'hidden-[sv]' {places}; echo done"
    _, requests = evaluate([Turn([look]), SUBMIT], row, "reuse")
    assert '"output": "done\\n"' in requests[1].body["messages"][-1]["content"]


def test_the_verifier_has_its_own_size_and_opens_after_the_task_closes(run_tasks, daytona):
    row = {
        "memory": "1g",
        "verifier_memory": "3g",
        "verifier_image": "test-busybox",
        "artifacts": "a",
    }
    run = run_tasks("noop", row | {"image": "test-debian"}, env="daytona", env_params=FRESH)
    sent = [
        (create["memory"], create["buildInfo"]["dockerfileContent"]) for create in daytona.creates
    ]
    assert sent == [(1, "FROM test-debian\n"), (3, "FROM test-busybox\n")]
    assert (run.status, daytona.most_running) == (0, 1)


STUBBORN = """
import asyncio
from agentcompass.api import Harness
class Mine(Harness):
    uses_model = False
    async def run(self, brief, env, model):
        beat = "while :; do echo >> beats; sleep 0.05; done"
        self.stray = asyncio.ensure_future(env.exec(beat))
        await env.exec("until [ -s beats ]; do sleep 0.05; done")
        for _ in range(3 * (brief.instruction == "stubborn")):
            try:
                await env.exec(beat)
            except asyncio.CancelledError:
                pass
"""


def test_a_harness_cannot_keep_commands_running_into_the_verification(run_tasks, install):
    install("acme", STUBBORN, harnesses="acme = acme:Mine")
    row = {"verify": "a=$(wc -c < beats); sleep 1; [ $a = $(wc -c < beats) ]", "timeout_seconds": 2}
    run = run_tasks("acme", row, row | {"id": "u", "instruction": "stubborn"})
    assert (run.json["score"], run.json["causes"]) == (1, {"agent_timeout": 1})


@pytest.fixture(params=["host_process", "docker", "daytona"])
def where(request):
    if request.param == "host_process":
        return request.param, {}
    if request.param == "daytona":
        request.getfixturevalue("daytona")
    return request.param, {"image": request.getfixturevalue("image")("test-debian")}


def test_links_and_devices_stay_behind_and_odd_names_stay_inside(where):
    make = "ln -s /etc/passwd file; ln -s / folder; ln -s . loop; mkfifo pipe; touch ..a '. .'"
    deep = "mkdir -p $(printf 'd/%.0s' $(seq 150))"
    tasks = write_tasks({"solution": f"mkdir out; cd out; {make}; {deep}", "artifacts": "out"})
    options = {"environment": where[0], "environment_params": where[1], "benchmark_params": tasks}
    result = run_evaluation("shell_tasks", "oracle", **options)
    (record,) = load_run(result.path).attempts()
    assert (sorted(file.path for file in record.submission), record.flags) == (
        ["out/. .", "out/..a"],
        ["submission_incomplete"],
    )
    stored = list(Path(result.path, "tasks/t/1/submission").rglob("*"))
    assert (len(stored), any(path.is_symlink() for path in stored)) == (3, False)


@pytest.mark.parametrize(
    "script", ["truncate -s 1T a", "seq 200 | xargs touch", "seq 200 | xargs mkdir"]
)
def test_huge_or_countless_files_are_a_forfeit(where, script):
    with Rig(*where) as rig:
        box = rig.open()
        assert box.exec(script).ok
        with pytest.raises(Forfeit) as raised:
            rig.run(download(box.env, ["."], max_files=100))
    assert raised.value.flag == "submission_too_large"


def test_many_files_take_few_calls(run_tasks, daytona):
    row = {"solution": "mkdir out; cd out; seq 3000 | xargs touch", "artifacts": "out"}
    row |= {"verify": "[ $(ls out | wc -l) = 3000 ]", "image": "test-debian"}
    assert run_tasks("oracle", row, env="daytona", env_params=FRESH).json["score"] == 1
    assert sum(len(machine.calls) for machine in daytona.machines.values()) < 50


@pytest.mark.parametrize("name", ["test-debian", "test-python"])
def test_absolute_artifacts_reach_a_fresh_verifier_with_or_without_tar(run_tasks, image, name):
    row = {"solution": "for n in 1 2 3; do echo $n > /srv/$n; done", "artifacts": "/srv"}
    row |= {"verify": "[ -s /srv/1 -a -s /srv/3 -a ! -e /srv/old ]", "image": image(name)}
    if name == "test-debian":
        row |= {"setup": "touch /srv/old", "solution": row["solution"] + "; rm /srv/old"}
    assert run_tasks("oracle", row, env="docker", env_params=FRESH).json["score"] == 1


def test_a_forged_listing_cannot_name_files_outside_the_artifacts(image):
    forged = (
        r"printf 'file ../etc/passwd\0file /etc/passwd\0file out/../../etc/passwd\0file out/a\0'"
    )
    with Rig("docker", {"image": image("test-debian")}) as rig:
        box = rig.open()
        box.write("out/a", b"mine")
        box.write("/usr/bin/bash", f"#!/bin/sh\n{forged}".encode(), executable=True)
        assert list(rig.run(download(box.env, ["out"])).files) == ["out/a"]
