"""The `docker` provider. Its pure hooks need neither the SDK nor an engine."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agentcompass.api import (
    NO_NETWORK,
    Environment,
    InputError,
    Lease,
    NetworkPolicy,
    Normalized,
    Provider,
    Resources,
    Sandbox,
    Size,
    Unsupported,
    format_size,
    hookimpl,
)
from agentcompass_docker.params import MIN_MEMORY, RESOURCE_FIELDS, DockerParams, size_in_bytes
from agentcompass_sandboxes import refuse_allowlists

if TYPE_CHECKING:
    from agentcompass_docker.containers import Containers


class Docker(Provider):
    params: DockerParams

    libraries = ("docker",)

    _containers: Containers | None = None
    _host: Size | None = None

    async def start(self) -> None:
        from agentcompass_docker.containers import Containers
        from agentcompass_docker.engine import Engine

        engine = await Engine.connect()
        self._containers = Containers(engine, self.params)
        self._host = Size(engine.info.get("NCPU"), engine.info.get("MemTotal"))
        if self.params.cpus and self._host.cpus and self.params.cpus > self._host.cpus:
            raise InputError(
                f'"cpus" is {self.params.cpus:g}, and the Docker engine has {self._host.cpus}.',
                hint='Lower "cpus", or use a larger machine.',
            )

    def host(self) -> Size | None:
        return self._host

    def footprint(self, sandbox: Sandbox) -> Size:
        return Size(sandbox.resources.get("cpus"), size_in_bytes(sandbox.resources.get("memory")))

    async def stop(self) -> None:
        if self._containers:
            await self._containers.release()

    @hookimpl
    def normalize_resources(self, layer: DockerParams | Resources) -> Normalized:
        if isinstance(layer, Resources):
            return _from_needs(layer)
        fields = {name: getattr(layer, name) for name in RESOURCE_FIELDS}
        fields = {name: value for name, value in fields.items() if value is not None}
        # What came with a task's or a recipe's limit must not outlive the user's override.
        derived: dict[str, Any] = {}
        if layer.cpus:
            fields["cpus"] = _whole_if_possible(layer.cpus)
            derived["cpu_shares"] = None
        if memory := size_in_bytes(layer.memory):
            derived |= {"memory_swap": format_size(2 * memory), "memory_reservation": None}
        return Normalized(fields, derived)

    @hookimpl
    def network_policy_check(self, policies: Mapping[str, NetworkPolicy]) -> None:
        refuse_allowlists("docker", policies)
        for phase, policy in policies.items():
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
    if needs.cpus:
        # Rounded first, or the float nearest to 0.07 would go up to 0.08.
        hundredths = max(math.ceil(round(needs.cpus.limit * 100, 9)), 1)
        fields["cpus"] = _whole_if_possible(hundredths / 100)
        if needs.cpus.request < needs.cpus.limit:
            fields["cpu_shares"] = min(max(math.ceil(needs.cpus.request * 1024), 2), 262_144)
    if needs.memory:
        # Swap would let a task use more than it states, and only on hosts that have some.
        fields["memory"] = fields["memory_swap"] = _memory(needs.memory.limit)
        if needs.memory.request < needs.memory.limit:
            fields["memory_reservation"] = _memory(needs.memory.request)
    if needs.gpus and needs.gpus.limit:
        fields["gpus"] = math.ceil(needs.gpus.limit)
    if not needs.disk:
        return Normalized(fields)
    warning = (
        "docker does not take a task's stated disk as a limit, because most storage drivers "
        'refuse one; "storage_opt" sets it'
    )
    disk = format_size(math.ceil(needs.disk.limit))
    return Normalized(fields, warnings=[warning], not_applied={"disk": disk})


def _memory(size: float) -> str:
    return format_size(max(math.ceil(size / 2**20) * 2**20, MIN_MEMORY))


def _whole_if_possible(number: float) -> float:
    return int(number) if number == int(number) else number
