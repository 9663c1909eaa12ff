"""What the clouds say alike of their network policies."""

import itertools
from collections.abc import Mapping

from agentcompass.api import NetworkPolicy


def open_connections_warning(provider: str, policies: Mapping[str, NetworkPolicy]) -> list[str]:
    return [
        f"{provider} does not promise to cut connections that are open when {phase} begins"
        for (_, before), (phase, after) in itertools.pairwise(policies.items())
        if not before.within(after)
    ]
