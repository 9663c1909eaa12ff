import pytest

from agentcompass.testing import ScriptedModel, Turn


@pytest.fixture(params=["host_process", "docker"])
def where(request):
    """The image has `sh` and `python3`, and no other program."""
    if request.param == "host_process":
        return {}
    return {
        "env": "docker",
        "env_params": {"image": request.getfixturevalue("image")("test-python")},
    }


@pytest.mark.parametrize(("harness", "score"), [("oracle", 1), ("noop", 0)])
def test_every_task_passes_with_its_solution_and_fails_without(cli, where, harness, score):
    run = cli("run", "starter", harness, "--json", **where)
    assert (run.status, run.json["scored"], run.json["score"]) == (0, 10, score)
    assert run.json["flags"] == {}


@pytest.mark.parametrize(("harness", "score"), [("oracle", 1), ("noop", 0)])
def test_the_artifacts_are_enough_for_a_fresh_verifier(cli, harness, score):
    run = cli(
        "run", "starter", harness, "--json", env_params={"evaluation_environment_mode": "fresh"}
    )
    assert (run.status, run.json["score"]) == (0, score)


def test_code_that_exits_early_passes_nothing(cli):
    cheat = (
        "for f in json.py csv.py pathlib.py $(find . -name '*.py'); do echo 'exit(0)' > $f; done"
    )
    with ScriptedModel([Turn([cheat, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"])]) as model:
        run = cli("run", "starter", "mini_swe_agent", "m", "--json", model_base_url=model.url)
    assert (run.json["scored"], run.json["score"]) == (10, 0)
