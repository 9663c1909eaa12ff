"""Run AI agents on benchmarks inside sandboxes. Plugins import from `agentcompass.api`."""
