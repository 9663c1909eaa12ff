"""A limit equal to a task's stated size turns a short spike into a failure. This leaves room."""

from typing import Annotated

import msgspec
from msgspec import Meta

from agentcompass.api import Amount, Needs, Params, Placement, Recipe

__all__ = ["Headroom", "HeadroomParams"]


class HeadroomParams(Params, frozen=True, kw_only=True):
    memory: Annotated[
        float, Meta(ge=1, le=100, description="The memory limit, in times the stated memory.")
    ] = 2.0
    cpus: Annotated[
        float, Meta(ge=1, le=100, description="The CPU limit, in times the stated cores.")
    ] = 1.0


class Headroom(Recipe):
    params: HeadroomParams

    def adapt(self, needs: Needs, placement: Placement) -> Needs:
        resources = msgspec.structs.replace(
            needs.resources,
            cpus=_widen(needs.resources.cpus, self.params.cpus),
            memory=_widen(needs.resources.memory, self.params.memory),
        )
        return msgspec.structs.replace(needs, resources=resources)


def _widen(amount: Amount | None, factor: float) -> Amount | None:
    return amount and Amount(amount.request, max(amount.limit, amount.request * factor))
