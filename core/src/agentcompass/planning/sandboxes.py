"""Resolve a task's needs and the user's params into one sandbox, field by field."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from agentcompass import registry
from agentcompass.api import (
    PUBLIC,
    EnvironmentParams,
    InputError,
    Needs,
    NetworkPolicy,
    Normalized,
    Sandbox,
    Unsupported,
    validate,
)
from agentcompass.api.provider import Source
from agentcompass.api.validation import fields_of
from agentcompass.planning.components import BoundProvider
from agentcompass.planning.request import Choice
from agentcompass.planning.secrets import publishable


def resolve_sandbox(
    provider: BoundProvider, needs: Needs, phases: Sequence[str]
) -> tuple[Sandbox, list[str]]:
    """The sandbox, and warnings of what it will not enforce."""
    try:
        return _resolve(provider, needs, phases)
    except Unsupported as error:
        able = [f"--env {id}" for id in _able_providers(provider, needs, phases)]
        hint = f"Providers that can: {', '.join(able)}." if able else "No installed provider can."
        raise InputError(error.message, f"{error.hint}\n{hint}" if error.hint else hint) from None


def variables(needs: Needs, params: EnvironmentParams) -> dict[str, str]:
    return needs.env_variables | {name: str(value) for name, value in params.env_variables.items()}


def _resolve(
    provider: BoundProvider, needs: Needs, phases: Sequence[str]
) -> tuple[Sandbox, list[str]]:
    params = provider.plugin.params
    image, image_source = _image(provider, needs)
    network = {phase: _policy(params, needs, phase) for phase in phases}
    warnings = list(provider.hooks.network_policy_check(policies=network) or ())

    resources: dict[str, Any] = {}
    sources: dict[str, Source] = {}
    layers: list[tuple[Source, object]] = [("task", needs.resources), ("user", params)]
    for source, layer in layers:
        normalized: Normalized = provider.hooks.normalize_resources(layer=layer) or Normalized()
        resources |= normalized.derived | normalized.fields
        sources |= dict.fromkeys(normalized.derived, "default")
        sources |= dict.fromkeys(normalized.fields, source)
        warnings += normalized.warnings
    validate(resources, type(params), subject=provider.id, origin="the task's resources")

    sandbox = Sandbox(
        provider=provider.id,
        image=image,
        image_source=image_source,
        workspace=provider.plugin.workspace(needs),
        resources=resources,
        sources=sources,
        env_variables=publishable(variables(needs, params)),
        network=network,
    )
    return sandbox, warnings


def _image(provider: BoundProvider, needs: Needs) -> tuple[str | None, Source | None]:
    chosen = provider.plugin.params.image
    if not provider.plugin.uses_images:
        if chosen:
            raise Unsupported(f'{provider.id} cannot run an image, and "image" is "{chosen}".')
        if needs.image:
            raise Unsupported(f'{provider.id} cannot run an image, and "{needs.image}" is needed.')
        return None, None
    if chosen:
        return chosen, "user"
    if needs.image:
        return needs.image, "task"
    if needs.default_image:
        return needs.default_image, "default"
    raise InputError(
        f"{provider.id} needs an image, and the benchmark names none.",
        hint="""Give one: --env-params '{"image": "NAME"}'""",
    )


def _policy(params: EnvironmentParams, needs: Needs, phase: str) -> NetworkPolicy:
    own = {"rollout": params.run_network_policy, "verification": params.evaluation_network_policy}
    policy = (
        own.get(phase)
        or params.baseline_network_policy
        or needs.network.get(phase)
        or needs.network.get("setup")
        or PUBLIC
    )
    return NetworkPolicy(policy) if isinstance(policy, str) else policy


def _able_providers(refuser: BoundProvider, needs: Needs, phases: Sequence[str]) -> Iterable[str]:
    """Put the same question to every other installed provider."""
    shared = {name: getattr(refuser.plugin.params, name) for name in fields_of(EnvironmentParams)}
    needs = msgspec.structs.replace(needs, default_image=needs.default_image or "any")
    for entry, plugin in registry.working("env"):
        if entry.id == refuser.id:
            continue
        try:
            with entry.answering_for("planning"):
                other = BoundProvider.build(Choice(entry.id, plugin.schema()(**shared)))
                _resolve(other, needs, phases)
        except InputError:
            continue
        yield entry.id
