"""Build a request from config files, variables and flags."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from agentcompass import registry
from agentcompass.api import Harness, InputError, Params, nearest
from agentcompass.api.errors import closest
from agentcompass.api.validation import UnknownField, fields_of
from agentcompass.planning.layers import Layer, Layers, params_layer, read_mapping
from agentcompass.planning.request import Choice, Execution, ModelAccess, RunRequest, Runtime

T = TypeVar("T")

DEFAULT_PROVIDER = "host_process"

SECTIONS: dict[str, type[Params]] = {
    "runtime": Runtime,
    "execution": Execution,
    "model": ModelAccess,
}
_PLUGIN_SECTIONS = {
    "benchmark": "benchmarks",
    "harness": "harnesses",
    "env": "environments",
    "model": "models",
}
_VARIABLES = {"MODEL_BASE_URL": "base_url", "MODEL_API_KEY": "api_key"}


def build_request(
    benchmark: str,
    harness: str,
    model: str | None = None,
    *,
    env: str | None = None,
    config: Iterable[str | Path] = (),
    **flags: Any,
) -> RunRequest:
    """`flags` are the flags of `run` in snake case. One that is None is not given."""
    ids = {"benchmark": benchmark, "harness": harness, "env": env or DEFAULT_PROVIDER}
    classes = {kind: registry.plugin_class(registry.find(kind, id)) for kind, id in ids.items()}
    stack = [*_file_layers(config), *_variable_layers(), *_flag_layers(flags, ids)]
    if model:
        stack.append(Layer.at("MODEL", ("model", "id"), model))

    access = protocol = None
    assert issubclass(classes["harness"], Harness)
    if classes["harness"].uses_model:
        access, protocol = _model(stack, harness, flags.get("model_params"))
    layers = Layers(stack)
    return RunRequest(
        benchmark=_choice(layers, "benchmark", benchmark),
        harness=_choice(layers, "harness", harness),
        environment=_provider_choice(layers, ids["env"]),
        model=access,
        protocol=protocol,
        execution=_section(layers, "execution", Execution),
        runtime=_section(layers, "runtime", Runtime),
    )


def build_runtime(config: Iterable[str | Path] = (), **flags: Any) -> Runtime:
    """Only the runtime settings, for commands that read runs."""
    return _section(Layers([*_file_layers(config), *_flag_layers(flags, {})]), "runtime", Runtime)


def _file_layers(paths: Iterable[str | Path]) -> Iterator[Layer]:
    home = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
    own = home / "agentcompass" / "config.yaml"
    for path in [own] * own.is_file() + [Path(path).expanduser() for path in paths]:
        layer = Layer(str(path), read_mapping(path))
        _check_headings(layer)
        yield layer


def _check_headings(layer: Layer) -> None:
    """A misspelt heading would drop all that is below it, limits included, without a word."""
    known = [*SECTIONS, *_PLUGIN_SECTIONS.values()]
    for heading in layer.values:
        if heading not in known:
            raise InputError(
                f'{layer.origin}: there is no section "{heading}". {nearest(heading, known)}'
            )
    for kind, section in _PLUGIN_SECTIONS.items():
        entries, installed = layer.values.get(section), registry.ids(kind)
        for id, params in entries.items() if isinstance(entries, Mapping) else ():
            if not isinstance(params, Mapping | None):
                raise InputError(
                    f'{layer.origin}: "{section}.{id}" must be a mapping of fields.',
                    hint=f'Fields go below an id: "{section}: {{ID: {{{id}: ...}}}}".',
                )
            # Any other unknown id may be a plugin that only a colleague has installed.
            if id not in installed and (meant := closest(id, installed, cutoff=0.8)):
                raise InputError(
                    f'{layer.origin}: "{section}" names "{id}", which is not installed. '
                    f'Did you mean "{meant}"?'
                )


def _variable_layers() -> Iterator[Layer]:
    for name, field in _VARIABLES.items():
        if value := os.environ.get(name):
            yield Layer.at(name, ("model", field), value)


def _flag_layers(flags: Mapping[str, Any], ids: Mapping[str, str]) -> Iterator[Layer]:
    sections = {f"{kind}_params": [_PLUGIN_SECTIONS[kind], id] for kind, id in ids.items()}
    sections["execution_params"] = ["execution"]
    for name, path in sections.items():
        if flags.get(name) is not None:
            yield params_layer(_flag(name), path, flags[name])
    for section, schema in SECTIONS.items():
        for field in fields_of(schema):
            name = f"model_{field}" if section == "model" else field
            if flags.get(name) not in (None, ""):  # The latter as `--model-api-key "$UNSET"` gives.
                yield Layer.at(_flag(name), (section, field), flags[name])


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _section(layers: Layers, name: str, schema: type[T]) -> T:
    hint = f"See: agentcompass config docs settings {name}"
    return layers.convert((name,), schema, name, "--config", hint)


def _choice(layers: Layers, kind: str, id: str) -> Choice:
    schema = registry.plugin_class(registry.find(kind, id)).schema()
    hint = f"See: agentcompass config docs {kind} {id}"
    path = (_PLUGIN_SECTIONS[kind], id)
    return Choice(id, layers.convert(path, schema, id, f"--{kind}-params", hint))


def _provider_choice(layers: Layers, id: str) -> Choice:
    try:
        return _choice(layers, "env", id)
    except UnknownField as error:
        others = [
            f"--env {entry.id}"
            for entry, provider in registry.working("env")
            if entry.id != id and error.field in fields_of(provider.schema())
        ]
        if not others:
            raise
        takers = f'"{error.field}" is taken by: {", ".join(others)}.'
        raise InputError(error.message, f"{takers}\n{error.hint}") from None


def _model(stack: list[Layer], harness: str, params: Any) -> tuple[ModelAccess, Choice]:
    access = _section(Layers(stack), "model", ModelAccess)
    if not access.id:
        raise InputError(
            f"{harness} needs a model, and MODEL is missing or empty.",
            hint=f"Name it after the harness: agentcompass run BENCHMARK {harness} MODEL",
        )
    protocol = access.api_protocol or registry.default("model")
    if protocol is None:
        raise InputError(
            f"--model-api-protocol: is needed. {nearest('', registry.ids('model'))}",
            hint="Install a model plugin if there is none.",
        )
    if params is not None:
        stack = [*stack, params_layer("--model-params", ("models", protocol), params)]
    return access, _choice(Layers(stack), "model", protocol)
