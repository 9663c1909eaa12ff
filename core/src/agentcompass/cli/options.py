"""The flags that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_LEVEL = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
config_option = click.option(
    "--config", multiple=True, metavar="FILE", help="YAML, JSON or TOML; repeatable, later wins."
)
results_dir_option = click.option(
    "--results-dir", metavar="DIR", help="Where runs are stored.  [default: results]"
)


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _params(name: str, about: str) -> Callable[[F], F]:
    return click.option(f"--{name}-params", multiple=True, metavar="JSON|@FILE", help=about)


shared_options = _together(
    click.option("--task-concurrency", type=int, metavar="N", help="Attempts in flight."),
    click.option(
        "--provider-limit", multiple=True, metavar="P=N", help="Attempts in flight on a provider."
    ),
    click.option(
        "--env-open-qps", multiple=True, metavar="P=QPS", help="Sandboxes opened each second."
    ),
    click.option("--keep-environment", is_flag=True, default=None, help="Leave sandboxes open."),
    config_option,
    results_dir_option,
    click.option("--data-dir", metavar="DIR", help="The cache of data sets."),
    click.option("--run-name", metavar="NAME", help="A folder that groups runs."),
    click.option("--run-id", metavar="ID", help="The run's own folder."),
    click.option("--progress", type=click.Choice(["auto", "plain", "none"])),
    click.option("--log-level", type=_LEVEL, help="For stderr.  [default: warning]"),
    click.option("--file-log-level", type=_LEVEL, help="For log files.  [default: info]"),
    json_option,
)


def request_options(*, required: bool = True) -> Callable[[F], F]:
    return _together(
        click.argument("benchmark", required=required),
        click.argument("harness", required=required),
        click.argument("model", required=False),
        click.option("--env", metavar="ID", help="The provider.  [default: host_process]"),
        _params("env", "The provider's fields, such as limits."),
        _params("benchmark", "The benchmark's fields, such as sample_ids."),
        _params("harness", "The harness's fields."),
        _params("model", "The model's fields, such as temperature."),
        _params("execution", "Deadlines."),
        click.option("--recipe", multiple=True, metavar="ID", help="Adapt the tasks' needs."),
        _params("recipe", "The recipes' fields, each below its id."),
        click.option("--model-base-url", metavar="URL", help="Or set MODEL_BASE_URL."),
        click.option("--model-api-key", metavar="KEY", help="Better: set MODEL_API_KEY."),
        click.option("--model-api-protocol", metavar="ID", help="See: agentcompass list model"),
        click.option("--k", type=int, metavar="N", help="Attempts at each task.  [default: 1]"),
        click.option(
            "--attempt-strategy", type=click.Choice(["avg", "pass"]), help="The mean, or pass@k."
        ),
        shared_options,
    )
