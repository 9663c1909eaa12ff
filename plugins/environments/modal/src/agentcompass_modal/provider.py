"""The `modal` provider. Its pure hooks need neither the SDK nor a token."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

from agentcompass.api import (
    Environment,
    Lease,
    NetworkPolicy,
    Normalized,
    Provider,
    Resources,
    Sandbox,
    format_size,
    hookimpl,
)
from agentcompass_modal import amounts
from agentcompass_modal.params import ModalParams
from agentcompass_sandboxes import Fleet, refuse_allowlists


class Modal(Provider):
    params: ModalParams

    libraries = ("modal",)

    _fleet: Fleet | None = None

    def secrets(self) -> list[str]:
        return [os.environ.get(name, "") for name in ("MODAL_TOKEN_ID", "MODAL_TOKEN_SECRET")]

    async def start(self) -> None:
        from agentcompass_modal.service import ModalService

        service = await ModalService.connect(self.params)
        self._fleet = Fleet(service, min(self.params.idle_timeout / 3, 300))

    async def stop(self) -> None:
        if self._fleet:
            self._fleet.release()

    @hookimpl
    def normalize_resources(self, layer: ModalParams | Resources) -> Normalized:
        fields = _from_needs(layer) if isinstance(layer, Resources) else layer.canonical()
        notes = {
            name: "request and limit" if isinstance(value, list) else "a request, not a limit"
            for name, value in fields.items()
            if name != "gpu"
        }
        if not (isinstance(layer, Resources) and layer.disk):
            return Normalized(fields, notes=notes)
        warning = "modal cannot set the size of the disk that a task states"
        disk = {"disk": format_size(math.ceil(layer.disk.limit))}
        return Normalized(fields, notes=notes, warnings=[warning], not_applied=disk)

    @hookimpl
    def network_policy_check(self, policies: Mapping[str, NetworkPolicy]) -> None:
        refuse_allowlists("modal", policies)

    @hookimpl
    async def env_open(self, sandbox: Sandbox, lease: Lease) -> Environment:
        assert self._fleet, "the provider was not started"
        return await self._fleet.open(sandbox, lease)

    @hookimpl
    async def env_close(self, lease: Lease) -> None:
        assert self._fleet, "the provider was not started"
        await self._fleet.close(lease)


def _from_needs(needs: Resources) -> dict[str, Any]:
    """A single value would only be a request, so a task's limit becomes a pair."""
    fields: dict[str, Any] = {}
    if needs.cpus:
        pair = (needs.cpus.request, needs.cpus.limit)
        fields["cpu"] = [amounts.in_thousandths(max(n, amounts.MIN_CORES)) for n in pair]
    if needs.memory:
        pair = (needs.memory.request, needs.memory.limit)
        fields["memory"] = [max(math.ceil(n / 2**20), amounts.MIN_MEMORY_MIB) for n in pair]
    if needs.gpus and needs.gpus.limit:
        fields["gpu"] = amounts.gpus("gpus", math.ceil(needs.gpus.limit))
    return fields
