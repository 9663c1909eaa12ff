"""The `docker` provider. Its pure hooks need neither the SDK nor an engine."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agentcompass.api import (
    NO_NETWORK,
    PUBLIC,
    Environment,
    Lease,
    NetworkPolicy,
    Normalized,
    Provider,
    Resources,
    Sandbox,
    Unsupported,
    format_size,
    hookimpl,
)
from agentcompass_docker.params import MIN_MEMORY, RESOURCE_FIELDS, DockerParams, size_in_bytes

if TYPE_CHECKING:
    from agentcompass_docker.containers import Containers


class Docker(Provider):
    params: DockerParams

    libraries = ("docker",)

    _containers: Containers | None = None

    async def start(self) -> None:
        from agentcompass_docker.containers import Containers
        from agentcompass_docker.engine import Engine

        self._containers = Containers(await Engine.connect(), self.params)

    async def stop(self) -> None:
        if self._containers:
            await self._containers.release()

    @hookimpl
    def normalize_resources(self, layer: DockerParams | Resources) -> Normalized:
        if isinstance(layer, Resources):
            return _from_needs(layer)
        fields = {name: getattr(layer, name) for name in RESOURCE_FIELDS}
        fields = {name: value for name, value in fields.items() if value is not None}
        if "cpus" in fields:
            fields["cpus"] = _whole_if_possible(fields["cpus"])
        memory = size_in_bytes(layer.memory)
        return Normalized(fields, {"memory_swap": format_size(2 * memory)} if memory else {})

    @hookimpl
    def network_policy_check(self, policies: Mapping[str, NetworkPolicy]) -> None:
        for phase, policy in policies.items():
            if policy not in (PUBLIC, NO_NETWORK):
                raise Unsupported(
                    f'docker cannot enforce the network policy "{policy.network_mode}" in '
                    f'{phase}: it has "public" and "no-network".'
                )
            if policy == NO_NETWORK and self.params.ports:
                raise Unsupported(f'docker cannot publish "ports" with no network in {phase}.')

    @hookimpl
    async def env_open(self, sandbox: Sandbox, lease: Lease) -> Environment:
        assert self._containers, "the provider was not started"
        return await self._containers.open(sandbox, lease)

    @hookimpl
    async def env_close(self, lease: Lease) -> None:
        assert self._containers, "the provider was not started"
        await self._containers.remove(lease)


def _from_needs(needs: Resources) -> Normalized:
    fields: dict[str, Any] = {}
    warnings = []
    if needs.cpus:
        # Rounded first, or the float nearest to 0.07 would go up to 0.08.
        fields["cpus"] = _whole_if_possible(
            math.ceil(round(needs.cpus.limit * 100, 9)) / 100 or 0.01
        )
    if needs.memory:
        # Swap would let a task use more than it states, and only on hosts that have some.
        size = format_size(max(math.ceil(needs.memory.limit), MIN_MEMORY))
        fields |= {"memory": size, "memory_swap": size}
    if needs.gpus and needs.gpus.limit:
        fields["gpus"] = math.ceil(needs.gpus.limit)
    if needs.disk:
        warnings.append(
            "docker does not take a task's stated disk as a limit, because most storage drivers "
            'refuse one; "storage_opt" sets it'
        )
    return Normalized(fields, warnings=warnings)


def _whole_if_possible(number: float) -> float:
    return int(number) if number == int(number) else number
