"""The arguments that `run` and `plan` share, and their way to a plan."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from agentcompass.cli.terminal import say

if TYPE_CHECKING:
    from agentcompass.planning.components import Components
    from agentcompass.planning.plan import Job

F = TypeVar("F", bound=Callable[..., Any])

_LEVEL = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
config_option = click.option(
    "--config", multiple=True, metavar="FILE", help="YAML, JSON or TOML; repeatable, later wins."
)
results_dir_option = click.option(
    "--results-dir", metavar="DIR", help="Where runs are stored.  [default: results]"
)


def _params(name: str, about: str) -> Callable[[F], F]:
    return click.option(f"--{name}-params", metavar="JSON|@FILE", help=about)


def request_options(command: F) -> F:
    options = [
        click.argument("benchmark"),
        click.argument("harness"),
        click.argument("model", required=False),
        click.option("--env", metavar="ID", help="The provider.  [default: host_process]"),
        _params("env", "The provider's fields, such as limits."),
        _params("benchmark", "The benchmark's fields, such as sample_ids."),
        _params("harness", "The harness's fields."),
        _params("model", "The model's fields, such as temperature."),
        _params("execution", "Deadlines."),
        click.option("--model-base-url", metavar="URL", help="Or set MODEL_BASE_URL."),
        click.option("--model-api-key", metavar="KEY", help="Better: set MODEL_API_KEY."),
        click.option("--model-api-protocol", metavar="ID", help="See: agentcompass list model"),
        click.option("--task-concurrency", type=int, metavar="N", help="Tasks in flight."),
        config_option,
        results_dir_option,
        click.option("--data-dir", metavar="DIR", help="The cache of data sets."),
        click.option("--run-name", metavar="NAME", help="A folder that groups runs."),
        click.option("--run-id", metavar="ID", help="The run's own folder."),
        click.option("--progress", type=click.Choice(["auto", "plain", "none"])),
        click.option("--log-level", type=_LEVEL, help="For stderr.  [default: warning]"),
        click.option("--file-log-level", type=_LEVEL, help="For log files.  [default: info]"),
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


def plan_from(flags: dict[str, Any]) -> tuple[Components, list[Job]]:
    from agentcompass.api import InputError
    from agentcompass.api.logs import logging_to
    from agentcompass.planning.components import Components
    from agentcompass.planning.config import build_request
    from agentcompass.planning.planner import plan_run
    from agentcompass.planning.secrets import Redactor

    redactor = Redactor()
    try:
        request = build_request(**flags)
        redactor = Redactor.of(request)

        def report(entry: Any) -> None:
            wanted = entry.get("progress") and request.runtime.progress != "none"
            if wanted or entry["level"] in ("warning", "error"):
                say(redactor.text(entry["event"]))

        with logging_to(report):
            parts = Components.build(request)
            return parts, plan_run(parts)
    except InputError as error:
        if error.__cause__ and flags["log_level"] == "debug":
            say(redactor.text("".join(traceback.format_exception(error.__cause__))))
        raise InputError(redactor.text(error.message), error.hint) from None
