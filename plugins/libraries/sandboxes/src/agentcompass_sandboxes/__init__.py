from agentcompass_sandboxes import scripts
from agentcompass_sandboxes.aliases import one_of
from agentcompass_sandboxes.fleet import Fleet, Service
from agentcompass_sandboxes.link import Link
from agentcompass_sandboxes.policies import labels_of, refuse_allowlists

__all__ = ["Fleet", "Link", "Service", "labels_of", "one_of", "refuse_allowlists", "scripts"]
