"""Limits on cost, tokens and time."""

import json
import shlex
from pathlib import Path

import pytest

from agentcompass.testing import Raw, ScriptedModel, Turn
from tests.fixtures import SUBMIT, write_tasks

PRICE = {"price": {"input": 1000, "output": 0}}  # Ten cents a call.
ENDLESS = [Turn(["touch f"])]


@pytest.mark.parametrize(
    ("budget", "flags"),
    [({"attempt_cost_usd": 0.25}, {}), ({"attempt_tokens": 330}, {"token_limit": 1})],
)
def test_an_attempt_is_graded_at_its_budget(run_tasks, budget, flags):
    with ScriptedModel(ENDLESS) as model:
        options = {"model": model, "model_params": PRICE, "execution_params": budget}
        run = run_tasks("mini_swe_agent", {"verify": "test -e f"}, **options)
    assert (run.status, run.json["score"], len(model.requests)) == (0, 1, 3)
    assert (run.json["causes"], run.json["flags"]) == ({"cost_limit": 1}, flags)


def test_an_attempts_budget_is_a_condition_and_a_runs_is_not(cli):
    def fingerprint(**budget):
        plan = cli("plan", "starter", "mini_swe_agent", "m", "--json", execution_params=budget)
        return plan.json["tasks"][0]["plan"]["fingerprint"]

    assert fingerprint() == fingerprint(run_tokens=9) != fingerprint(attempt_tokens=9)


@pytest.mark.parametrize("budget", [{"run_cost_usd": 0.25}, {"run_tokens": 330}])
def test_a_run_stops_at_its_budget_which_counts_across_resumptions(cli, run_tasks, budget):
    with ScriptedModel([Turn(["true"]), SUBMIT]) as model:
        options = {"model_params": PRICE, "execution_params": budget, "task_concurrency": 1}
        run = run_tasks("mini_swe_agent", {}, {"id": "u"}, model=model, **options)
        assert (run.status, run.json["stopped"]["reason"]) == (1, "budget")
        assert (run.json["scored"], run.json["causes"], len(model.requests)) == (1, {}, 3)
        assert cli("summary", run.path, "--json").json == run.json

        assert (cli("run", reuse=run.path).status, len(model.requests)) == (1, 3)
        resumed = cli(*shlex.split(run.err.partition("Resume: agentcompass ")[2]), "--json")
    assert (resumed.status, resumed.json["cost_usd"]) == (0, pytest.approx(0.5))


def test_a_budget_that_is_reached_by_the_last_call_stops_nothing(run_tasks):
    with ScriptedModel([SUBMIT]) as model:
        run = run_tasks("mini_swe_agent", {}, model=model, execution_params={"run_tokens": 1})
    assert (run.status, run.json["stopped"]) == (0, None)


def test_a_limit_that_cannot_be_enforced_says_so(run_tasks):
    call = {"function": {"name": "bash", "arguments": json.dumps({"command": SUBMIT.commands[0]})}}
    with ScriptedModel([Raw(200, {"choices": [{"message": {"tool_calls": [call]}}]})]) as model:
        budgets = {"run_cost_usd": 1, "attempt_tokens": 5}
        run = run_tasks("mini_swe_agent", {}, model=model, execution_params=budgets)
    assert '"run_cost_usd" cannot be enforced, as the model\'s price is unknown' in run.err
    assert '"attempt_tokens" cannot be enforced: the endpoint does not count' in run.err
    assert (run.json["cost_usd"], run.json["flags"]) == (None, {"budget_not_enforced": 1})


def test_a_known_model_has_its_list_price_and_the_users_price_wins(cli):
    with ScriptedModel([SUBMIT]) as model:
        words = ("run", "shell_tasks", "mini_swe_agent", "gpt-4o-2024-08-06", "--json")
        flags = {"benchmark_params": write_tasks({}), "model_base_url": model.url}
        listed, given = cli(*words, **flags), cli(*words, model_params=PRICE, **flags)
    assert listed.json["cost_usd"] == pytest.approx(100 * 2.5e-6 + 10 * 10e-6)
    assert ("genai-prices" in listed.json["price_source"], "unknown" in listed.err) == (True, False)
    assert given.json["cost_usd"] == pytest.approx(0.1)


def test_timeout_seconds_stops_the_run_ready_to_resume(cli, run_tasks):
    row = {"solution": "until [ -e ../../go ]; do sleep 0.05; done"}
    run = run_tasks("oracle", row, timeout_seconds=1)
    assert (run.status, run.json["stopped"]["reason"]) == (1, "timeout")
    assert not list(Path().glob("workspace/*"))
    Path("go").touch()
    assert cli("run", "--json", reuse=run.path).json["score"] == 1
