"""A network policy in Daytona's three settings, which exclude each other."""

from __future__ import annotations

from typing import Any

from agentcompass.api import NO_NETWORK, NetworkPolicy, Unsupported

MAX_RANGES = 10


def settings(policy: NetworkPolicy) -> dict[str, Any]:
    """Raise `Unsupported` for a list that Daytona could only take by allowing more than it says."""
    if not policy.destinations:
        return {"network_block_all": policy == NO_NETWORK}
    hosts = [destination.host for destination in policy.destinations]
    names = [host for host in hosts if isinstance(host, str)]
    for destination in policy.destinations:
        if destination.port or ":" in str(destination.host):
            raise Unsupported(f'daytona cannot allow "{destination}": it has no ports and no IPv6.')
    if names and len(names) < len(hosts):
        raise Unsupported("daytona cannot allow both names and addresses in one allowlist.")
    if not names and len(hosts) > MAX_RANGES:
        raise Unsupported(f"daytona cannot allow more than {MAX_RANGES} addresses and ranges.")
    return {"domain_allow_list" if names else "network_allow_list": ",".join(map(str, hosts))}
