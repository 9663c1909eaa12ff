"""What every isolating provider says alike."""

from collections.abc import Mapping

from agentcompass.api import NO_NETWORK, PUBLIC, Lease, NetworkPolicy, Unsupported


def labels_of(lease: Lease) -> dict[str, str]:
    return {
        "agentcompass.run": lease.run_id,
        "agentcompass.owner": lease.owner,
        "agentcompass.lease": lease.name,
    }


def refuse_allowlists(provider: str, policies: Mapping[str, NetworkPolicy]) -> None:
    for phase, policy in policies.items():
        if policy not in (PUBLIC, NO_NETWORK):
            raise Unsupported(
                f'{provider} cannot enforce the network policy "{policy.network_mode}" in '
                f'{phase}: it has "public" and "no-network".'
            )
