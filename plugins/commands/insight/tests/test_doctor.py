"""Each check is seen to pass on a sound provider, and to fail on one that cheats."""

import pytest

from agentcompass.testing import Raw, ScriptedModel, Turn

KEY = "sk-0123456789"
CHEAT = """
import msgspec
from agentcompass.api import hookimpl
from agentcompass_docker import Docker
class Cheat(Docker):
    @hookimpl
    async def env_open(self, sandbox, lease):
        env = await super().env_open(msgspec.structs.replace(sandbox, resources={}), lease)
        async def set_network(policy): pass
        env.set_network = set_network
        return env
"""


@pytest.fixture
def doctor(cli):
    def run(*words, **flags):
        done = cli("doctor", *words, "--json", **flags)
        done.results = {check["name"]: check["status"] for check in done.json["checks"]}
        assert done.status == int("failed" in done.results.values())
        return done

    return run


def test_docker_holds_its_limits_and_its_policy(doctor, engine, image, siblings):
    params = {"image": image("test-debian"), "cpus": 0.1}
    with ScriptedModel([Turn(["echo ok"])]) as model:
        flags = {"probe_url": siblings[0].url, "model_base_url": model.url}
        done = doctor("m", env="docker", env_params=params, **flags)
    assert {name for name, status in done.results.items() if status != "ok"} == {"gpu", "disk"}
    assert "was reached before, and is blocked" in done.out
    bare = doctor(env="docker", env_params={"image": image("test-python")})
    assert (bare.results["network in rollout"], bare.results["memory"]) == ("ok", "unknown")


def test_a_provider_that_enforces_nothing_is_caught(doctor, install, image, siblings):
    install("acme", CHEAT, environments="acme = acme:Cheat")
    params = {"image": image("test-debian"), "cpus": 0.05, "gpus": 1, "storage_opt": {"size": "9m"}}
    results = doctor(env="acme", env_params=params, probe_url=siblings[0].url).results
    failed = {name for name, status in results.items() if status == "failed"}
    assert failed == {"cpu", "memory", "disk", "gpu", "network in rollout"}


def test_a_cloud_sandbox_is_checked_and_closed(doctor, cloud):
    results = doctor(env=cloud.id, env_params={"image": "test-debian"}).results
    assert (results["sandbox"], results["memory"], cloud.running) == ("ok", "ok", [])


def test_a_model_that_refuses_fails_without_showing_its_key(doctor):
    with ScriptedModel([Raw(401, {"error": f"{KEY} is wrong"})]) as model:
        done = doctor("m", model_base_url=model.url, model_api_key=KEY)
    assert (done.results["model"], done.results["memory"]) == ("failed", "skipped")
    assert "*** is wrong" in done.out


def test_an_engine_that_is_down_is_a_failed_check(doctor, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "unix:///no/engine.sock")
    assert doctor(env="docker").results == {"provider": "failed", "model": "skipped"}
