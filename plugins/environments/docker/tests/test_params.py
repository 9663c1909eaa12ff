import pytest

from agentcompass.api import InputError, validate
from agentcompass_docker import DockerParams
from tests.fixtures import write_tasks


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"memory": "6 gigs"}, '"memory" is "6 gigs", which is not a size'),
        ({"memory": 6}, 'did you mean "6g"'),
        ({"memory": "512"}, 'or "512m"'),
        ({"memory": True}, '"memory" is not valid'),
        ({"memory": -1}, "leave the field out"),
        ({"memory_swap": "1g"}, 'needs "memory"'),
        ({"memory": "2g", "memory_swap": "1g"}, 'write "2g" for no swap'),
        ({"cpus": 0}, '"cpus" is not valid'),
        ({"cpus": float("inf")}, '"cpus" is not valid'),
        ({"cpu": 2}, 'It calls that "cpus"'),
        ({"memroy": "6g"}, 'Did you mean "memory"'),
        ({"storage_opt": {"size": "20"}}, '"storage_opt" is 20'),
        ({"gpus": "many"}, 'Write "all", a count'),
        ({"gpus": "devise=0"}, 'Did you mean "device"'),
        ({"gpus": "count=1,device=0"}, "Keep one"),
        ({"mounts": ["a:b"]}, "ABSOLUTE"),
        ({"ports": ["70000"]}, "from 1 to 65535"),
        ({"devices": ["fuse"]}, "/dev/NAME"),
        ({"cap_add": ["SYS_PTRAC"]}, 'Did you mean "SYS_PTRACE"'),
        ({"pids_limit": 0}, "16 or more"),
        ({"env_variables": {"A B": "c"}}, 'the name "A B"'),
    ],
)
def test_a_bad_value_is_refused_with_its_cure(params, words):
    with pytest.raises(InputError) as raised:
        validate(params, DockerParams, subject="docker", origin="--env-params")
    assert raised.value.message.startswith("--env-params: ")
    assert words in raised.value.message


@pytest.mark.parametrize(
    ("user", "resources", "sources"),
    [
        ({}, {"cpus": 0.34, "memory": "1g", "memory_swap": "1g"}, "task task task"),
        (
            {"memory": "6g"},
            {"cpus": 0.34, "memory": "6g", "memory_swap": "12g"},
            "task user default",
        ),
        ({"cpus": 2.0}, {"cpus": 2, "memory": "1g", "memory_swap": "1g"}, "user task task"),
    ],
)
def test_the_plan_needs_no_engine_and_shows_each_source(cli, monkeypatch, user, resources, sources):
    monkeypatch.setenv("DOCKER_HOST", "unix:///no/engine.sock")
    tasks = write_tasks({"cpus": 0.333, "memory": "1 GiB"})
    words = ("plan", "shell_tasks", "noop", "--json")
    (task,) = cli(*words, env="docker", env_params=user, benchmark_params=tasks).json["tasks"]
    assert task["plan"]["resources"] == resources
    assert task["plan"]["sources"] == dict(zip(resources, sources.split(), strict=True))


def test_an_engine_that_is_not_running_is_bad_input(run_tasks, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "unix:///no/engine.sock")
    assert run_tasks("noop", {}, env="docker").refused("not running", "/no/engine.sock")
