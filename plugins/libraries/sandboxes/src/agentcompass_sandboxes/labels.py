"""A lease as the labels of a sandbox, from which any process can make the lease again."""

from collections.abc import Mapping

from agentcompass.api import Lease

MANAGED = {"agentcompass.managed": "true"}


def labels_of(lease: Lease) -> dict[str, str]:
    return MANAGED | {
        "agentcompass.run": lease.run_id,
        "agentcompass.owner": lease.owner,
        "agentcompass.lease": lease.name,
        "agentcompass.keep": str(lease.keep).lower(),
    }


def lease_of(labels: Mapping[str, str], provider: str) -> Lease:
    return Lease(
        name=labels.get("agentcompass.lease", ""),
        owner=labels.get("agentcompass.owner", ""),
        run_id=labels.get("agentcompass.run", ""),
        provider=provider,
        workspace=None,
        keep=labels.get("agentcompass.keep") == "true",
    )
