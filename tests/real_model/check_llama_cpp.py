"""A real server and a real model. `nox -s real_model` runs this; the other sessions do not."""

import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.fixtures import eventually, write_tasks

PROTOCOLS = {
    "openai-chat": "max_tokens",
    "openai-responses": "max_output_tokens",
    "anthropic": "max_tokens",
}


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "4096", "--parallel", "1"]
    command = ["llama-server", "--model", os.environ["GGUF_MODEL"], "--jinja", *options]

    def ready():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200
        except OSError:
            return False

    with subprocess.Popen(command) as server:
        try:
            eventually(ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


@pytest.mark.parametrize("stream", [False, True])
def test_starter_finishes_with_trajectories_and_token_counts(cli, url, stream):
    run = cli(
        *("run", "starter", "mini_swe_agent", "smollm2", "--json"),
        model_base_url=url,
        model_params={"max_tokens": 24, "temperature": 0, "stream": stream},
        harness_params={"step_limit": 3},
        benchmark_params={"limit": 2},
    )
    assert (run.status, run.json["scored"]) == (0, 2)
    replies = run.steps("write-greeting", "reply")
    assert all(reply["message"]["content"] and reply["tokens"]["input"] > 500 for reply in replies)
    used = run.detail("write-greeting")["usage"]["tokens"]["output"]
    assert used == sum(reply["tokens"]["output"] for reply in replies) > 0


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_each_protocol_completes_questions_and_a_conversation_with_tools(
    cli, url, protocol, stream
):
    Path("quiz.csv").write_text("question,answer\nWhat is the capital of France?,Paris\n")
    params = {PROTOCOLS[protocol]: 24, "temperature": 0, "stream": stream}
    flags = {"model_base_url": url, "model_api_protocol": protocol, "model_params": params}
    quiz = {"path": "quiz.csv", "grader": "pattern", "pattern": "Paris"}
    asked = cli("run", "qa", "openai_chat", "smollm2", "--json", benchmark_params=quiz, **flags)
    assert (asked.json["score"], asked.json["tokens"]["output"] > 0) == (1, True), asked.err
    words = ("run", "starter", "mini_swe_agent", "smollm2", "--json")
    run = cli(*words, harness_params={"step_limit": 2}, benchmark_params={"limit": 1}, **flags)
    assert (run.status, run.json["model_calls"], run.json["failed_model_calls"]) == (0, 2, 0)
    assert run.json["tokens"]["input"] > run.json["tokens"]["cached_input"] > 500


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_prompt_that_does_not_fit_is_recognised(cli, url, protocol):
    tasks = write_tasks({"instruction": "many words " * 5000, "verify": "false"})
    words = ("run", "shell_tasks", "mini_swe_agent", "smollm2", "--json")
    run = cli(*words, model_base_url=url, model_api_protocol=protocol, benchmark_params=tasks)
    assert "the very first prompt does not fit" in run.detail("t")["error"]
