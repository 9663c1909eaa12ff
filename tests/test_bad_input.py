"""Exit status 2 before anything starts, with the cause and the nearest valid name."""

import shlex
from pathlib import Path

import pytest

STARTER = "run starter oracle"
AGENT = "run starter mini_swe_agent"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run startr oracle", 'Did you mean "starter"?'),
        ("run starter mini-swe-agent m", 'Did you mean "mini_swe_agent"?'),
        (f"{STARTER} --env dokcer", 'Did you mean "docker"?'),
        (f"""{STARTER} --benchmark-params '{{"limt": 1}}'""", 'Did you mean "limit"?'),
        (f"""{STARTER} --benchmark-params '{{"limit": 0}}'""", '--benchmark-params: "limit"'),
        (f"""{STARTER} --benchmark-params '{{"sample_ids": ["fix-medain"]}}'""", '"fix-median"?'),
        (f"""{STARTER} --benchmark-params '{{"sample_ids": []}}'""", "nothing to run"),
        (f"""{STARTER} --harness-params '{{"steps": 1}}'""", 'oracle has no field "steps"'),
        (f"{STARTER} --env-params {{cpus:2}}", "--env-params: is not valid JSON"),
        (f"{STARTER} --env-params []", "--env-params: is not a JSON object"),
        (f"{STARTER} --env-params @none.json", "none.json: cannot be read"),
        (f"""{STARTER} --env docker --env-params '{{"memory": "6 gigs"}}'""", "not a size"),
        (f"{STARTER} --task-concurrency 0", '--task-concurrency: "task_concurrency"'),
        (f"{STARTER} --run-id ../up", '--run-id: "run_id" is "../up"'),
        (f"{STARTER} --config none.yaml", "none.yaml: cannot be read"),
        (f"{STARTER} --results-dir /dev/null/x", "--results-dir: cannot create"),
        ("run shell_tasks oracle", '--benchmark-params: shell_tasks needs the field "path"'),
        ("run shell_tasks oracle --benchmark-params t.yaml", '{"path": "t.yaml"}'),
        (f"""{STARTER} --env docker --env-params '{{"image": "a b"}}'""", "names no image"),
        (AGENT, "needs a model"),
        (f"{AGENT} m", "--model-base-url: is needed"),
        (f"{AGENT} m --model-api-protocol openai", 'Did you mean "openai-chat"?'),
        (f"""{AGENT} m --model-params '{{"top_k": 1}}'""", 'Put it in "extra_body"'),
        (f"{AGENT} m --model-api-key '${{NO_SUCH_KEY}}'", "NO_SUCH_KEY}, which is not set"),
        (f"{STARTER} --provider-limit dokcer=2", '--provider-limit: no env "dokcer"'),
        (f"{STARTER} --env-open-qps ec2=2", '--env-open-qps: no env "ec2"'),
        (f"{STARTER} --provider-limit 2", "Write PROVIDER=NUMBER"),
        (f"{STARTER} --provider-limit docker=0", '--provider-limit: "provider_limits"'),
        (f"{STARTER} --provider-limit docker=1.5", '--provider-limit: "provider_limits"'),
        (f"{STARTER} --env-open-qps modal=0", '--env-open-qps: "env_open_qps"'),
        (f"{STARTER} --env-open-qps modal=inf", "Write a finite number"),
        (f"{STARTER} --k 0", '--k: "attempts.k"'),
        (f"{STARTER} --recipe hedroom", 'Did you mean "headroom"?'),
        (f"""{STARTER} --recipe headroom --recipe-params '{{"memory": 2}}'""", "below an id"),
        (f"{STARTER} --env daytona", "Set DAYTONA_API_KEY"),
        (f"{STARTER} --env modal", "modal token new"),
        ("summary nothing", "neither a run folder nor a run id"),
        ("config docs env dockr", 'Did you mean "docker"?'),
    ],
)
def test_a_bad_command_line(cli, line, words):
    assert cli(*shlex.split(line)).refused(words)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("enviroments: {}", 'Did you mean "environments"?'),
        ("environments: {dokcer: {cpus: 1}}", 'Did you mean "docker"?'),
        ("environments: {cpus: 1}", "Fields go below an id"),
        ("execution: {task_concurrency: many}", '"task_concurrency" is not valid'),
        ("execution: 3", "expected a mapping"),
        ("runtime: {progress: plane}", 'Did you mean "plain"?'),
        ("execution: {task_concurrency: ${N}}", "Put it in quotes"),
        ("runtime: {task_concurrency: 3}", 'It goes below "execution"'),
        ("- a", "must hold a mapping"),
        ("a: [", "not valid YAML"),
    ],
)
def test_a_bad_config_file(cli, text, words):
    Path("my.yaml").write_text(text)
    assert cli(*STARTER.split(), config="my.yaml").refused("my.yaml: ", words)


def test_a_run_is_never_overwritten(run_tasks):
    first = run_tasks("noop", {}, run_id="mine")
    before = first.file("t", "detail.json").read_bytes()
    second = run_tasks("noop", {"verify": "false"}, run_id="mine")
    assert (second.status, '"mine" exists already' in second.err) == (2, True)
    assert first.file("t", "detail.json").read_bytes() == before
