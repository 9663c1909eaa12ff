from pathlib import Path

import pytest

from agentcompass.api import Amount, InputError
from agentcompass_shell_tasks import read_tasks
from tests.fixtures import FRESH, write_tasks


def tasks_of(*rows):
    return list(read_tasks(Path(write_tasks(*rows)["path"]), "slim"))


def test_a_spreadsheet_gives_the_same_task_as_json():
    row = {"id": "007", "verify": "a\r\nb", "cpus": 1.5, "memory": "2g", "gpus": 0}
    (task,) = tasks_of(row | {"artifacts": ["out", "b"], "timeout_seconds": 60})
    Path("t.csv").write_bytes(
        b"ID;Instruction;Verify;CPUs;Memory;Artifacts;Timeout seconds;_owner\r\n"
        b'007;Do it.;"a\r\nb";1,5;2 GiB;out/, ./b;60;me\r\n'
    )
    assert list(read_tasks(Path("t.csv"), "slim")) == [task]
    assert (task.id, task.data.verify, task.run_timeout_seconds) == ("007", "a\nb", 60)
    assert task.needs.resources.memory == Amount(2**31, 2**31)
    assert task.needs.resources.gpus is None


def test_the_command_true_survives_a_spreadsheet():
    assert tasks_of({"verify": "TRUE"}) == tasks_of({"verify": "true"})


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"id": "t"}, '"id" is "t", as in line 1'),
        ({"verify": " "}, 'needs the field "verify"'),
        ({"soluton": "x"}, 'Did you mean "solution"'),
        ({"memory": 512}, '"memory" is "512", which is not a size'),
        ({"disk": "2 gigs"}, '"disk" is "2 gigs"'),
        ({"cpus": 0}, '"cpus" is 0'),
        ({"cpus": True}, '"cpus" is "true"'),
        ({"gpus": 0.5}, "whole number"),
        ({"timeout_seconds": "1,800"}, "Write 1800 or 1.8"),
        ({"artifacts": ["../x"]}, 'without ".."'),
        ({"artifacts": "*.py"}, "Name its folder"),
        ({"setup": ["a"]}, '"setup" is not valid: expected text'),
    ],
)
def test_a_bad_row_is_named_with_its_field(row, words):
    with pytest.raises(InputError, match=r"^tasks\.jsonl: line 2: ") as raised:
        tasks_of({}, {"id": "other"} | row)
    assert words in raised.value.message


def test_only_status_zero_scores_and_a_failed_setup_is_an_error(run_tasks):
    run = run_tasks(
        "oracle",
        {"id": "pass", "setup": "echo a > f", "solution": "echo b >> f", "verify": "grep b f"},
        {"id": "fail", "solution": "exit 1", "verify": "exit 2"},
        {"id": "broken", "setup": "echo no such file; exit 3", "solution": "true"},
    )
    assert [run.detail(id)["score"] for id in ("pass", "fail", "broken")] == [1, 0, None]
    assert run.detail("fail")["flags"] == ["solution_failed"]
    assert run.detail("broken")["error"] == "the setup script exited with status 3: no such file"
    assert (run.status, run.json["score"], run.json["causes"]) == (1, 1 / 3, {"setup_failed": 1})


@pytest.mark.parametrize("artifact", ["out", "."])
def test_a_fresh_verifier_gets_the_setup_and_the_artifacts_alone(run_tasks, artifact):
    row = {
        "setup": "mkdir out; touch out/deleted given",
        "solution": "rm out/deleted; echo 'exit 0' > out/tool; chmod +x out/tool; touch planted",
        "verify": "out/tool && [ -e given ] && [ ! -e out/deleted ] && "
        + ("[ -e planted ]" if artifact == "." else "[ ! -e planted ]"),
        "artifacts": [artifact],
    }
    run = run_tasks("oracle", row, env_params=FRESH)
    assert run.json["score"] == 1
    assert run.file("t", "submission/out/tool").read_text() == "exit 0\n"


def test_a_zero_that_may_be_the_scripts_own_fault_is_flagged(run_tasks):
    rows = [
        {"id": id, "verify": script} for id, script in enumerate(["if :; then", "pytestx", "false"])
    ]
    assert run_tasks("noop", *rows).json["flags"] == {"verifier_suspect": 2}


def test_a_submission_that_is_not_stored_whole_is_flagged(run_tasks):
    row = {"solution": "echo $DB_PASS > $DB_PASS; ln -s plain link", "artifacts": "."}
    run = run_tasks("oracle", row, env_params={"env_variables": {"DB_PASS": "open-sesame"}})
    assert run.detail("t")["flags"] == ["submission_incomplete", "submission_masked"]
    (stored,) = run.file("t", "submission").iterdir()
    assert (stored.read_text(), "sesame" in stored.name) == ("***\n", False)


def test_what_cannot_run_is_refused(run_tasks):
    assert run_tasks("noop", {}, env_params=FRESH).refused('task "t"', "artifacts")
    assert run_tasks("oracle", {}).refused('task "t"', "no reference solution")
    assert run_tasks("noop").refused("tasks.jsonl: holds no task")
