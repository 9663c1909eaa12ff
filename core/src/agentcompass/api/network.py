"""What a sandbox may reach, phase by phase."""

from typing import Annotated, Literal

from msgspec import Meta

from agentcompass.api.params import Params


class NetworkPolicy(Params, frozen=True, omit_defaults=True):
    network_mode: Annotated[
        Literal["public", "no-network", "allowlist"], Meta(description="What may be reached.")
    ]
    allowed_hosts: Annotated[
        tuple[str, ...], Meta(description="The destinations of an allowlist.")
    ] = ()

    def __post_init__(self) -> None:
        if bool(self.allowed_hosts) != (self.network_mode == "allowlist"):
            raise ValueError('An "allowlist" needs "allowed_hosts", and no other mode takes them')


PUBLIC = NetworkPolicy("public")
NO_NETWORK = NetworkPolicy("no-network")
