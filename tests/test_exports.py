"""`alignment.md`, and `summary` as CSV and Markdown."""

import csv
import io

import pytest

HOSTILE = "=cmd|![x](http://a.example) <b>\x1b"


def rows(markdown):
    return [line.strip("| ").split(" | ") for line in markdown.splitlines() if line.startswith("|")]


def test_a_run_under_the_benchmarks_own_conditions_departs_in_nothing(cli):
    report = (cli("run", "starter", "noop", "--json").path / "alignment.md").read_text()
    assert "None: every task ran under the conditions" in report


def test_each_departure_is_listed_with_its_source(run_tasks, image):
    needs = {"image": image("test-busybox"), "memory": "64m", "disk": "1g", "timeout_seconds": 50}
    tasks = [needs | {"artifacts": "a"}, needs | {"id": "u"}]
    params = {"cpus": 1, "run_network_policy": "no-network", "user": "0"}
    flags = {"recipe": "headroom", "execution_params": {"run_timeout_seconds": 70}}
    run = run_tasks("noop", *tasks, env="docker", env_params=params, **flags)
    found = rows((run.path / "alignment.md").read_text())
    for row in (
        ["sandbox.memory", "64m", "128m", "a recipe", "all"],
        ["sandbox.cpus", "not stated", "1", "the user's settings", "all"],
        ["sandbox.disk", "1g", "1g, not applied", "what the provider can do", "all"],
        ["sandbox.network.rollout", "public", "no-network", "the user's settings", "all"],
        ["deadline.rollout", "50", "70", "the user's settings", "all"],
        ["provider.user", "the default", "0", "the user's settings", "all"],
    ):
        assert row in found


@pytest.fixture
def run(run_tasks):
    tasks = [{"category": "a"}, {"id": "u", "category": "a", "verify": "false"}, {"id": "v"}]
    return run_tasks("noop", *tasks, {"id": HOSTILE, "category": HOSTILE})


def test_the_score_is_given_by_category_in_every_form(cli, run):
    assert {name: one["score"] for name, one in run.json["categories"].items()} == {
        "(none)": 1,
        HOSTILE: 1,
        "a": 0.5,
    }
    table = list(csv.DictReader(io.StringIO(cli("summary", run.path, "--csv").out)))
    assert [(row["category"], row["score"]) for row in table[2:]] == [
        ("a", "0.5"),
        ("(all)", "0.75"),
    ]
    assert ["a", "2", "2/2", "0.500", "0.095 to 0.905"] in rows(
        cli("summary", run.path, "--markdown").out
    )
    assert "a 2 2/2 0.500" in " ".join(cli("summary", run.path).out.split())


def test_a_tasks_text_stays_text_in_a_spreadsheet_and_in_markdown(cli, run):
    table = list(csv.DictReader(io.StringIO(cli("summary", run.path, "--csv", "--attempts").out)))
    assert [row["task_id"][:5] for row in table] == ["t", "u", "v", "'=cmd"]
    escaped = r"=cmd\|\!\[x\](http\://a.example) \<b\>\\x1b"
    assert escaped in cli("summary", run.path, "--markdown").out
    assert escaped in (run.path / "alignment.md").read_text()
