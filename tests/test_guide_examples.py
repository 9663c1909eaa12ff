"""The general example commands of the user guide. Those on SWE-bench are in test_headline.py."""

import json
from pathlib import Path

import pytest

from agentcompass.testing import ScriptedModel, Turn

GREET = Turn(
    ["echo 'Hello, compass!' > greeting.txt", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
)


@pytest.fixture
def example(cli):
    def run(env, params, image=None):
        config = {"benchmarks": {"starter": {"limit": 1}}, "environments": {env: {"image": image}}}
        Path("config.json").write_text(json.dumps(config))
        with ScriptedModel([GREET]) as model:
            flags = {"model_base_url": model.url, "model_api_key": "", "config": "config.json"}
            words = ("run", "starter", "mini_swe_agent", "m", "--json")
            return cli(*words, env=env, env_params=params, **flags).detail("write-greeting")

    return run


def test_host_process(example, tmp_path):
    detail = example("host_process", {"workspace": str(tmp_path / "disposable")})
    assert (detail["score"], detail["plan"]["workspace"]) == (1, f"{tmp_path}/disposable/workspace")


def test_docker(example, image):
    limits = {"cpus": 2, "memory": "6g", "memory_swap": "6g"}
    detail = example("docker", limits, image("test-debian"))
    assert (detail["score"], detail["plan"]["resources"]) == (1, limits)


def test_a_storage_limit_works_or_names_the_storage_driver(example, image):
    detail = example("docker", {"storage_opt": {"size": "20g"}}, image("test-debian"))
    assert detail["score"] == 1 or "storage driver has no per-container quota" in detail["error"]


def test_daytona(example, daytona):
    size = {"cpu": 2, "memory": 6, "disk": 20}
    assert example("daytona", {"resources": size}, "test-debian")["score"] == 1
    assert daytona.creates[0].items() >= size.items()


def test_modal(example, modal):
    detail = example("modal", {"cpu": 2, "memory": "6g"}, "test-debian")
    assert (detail["score"], detail["plan"]["resources"]) == (1, {"cpu": 2, "memory": 6144})
