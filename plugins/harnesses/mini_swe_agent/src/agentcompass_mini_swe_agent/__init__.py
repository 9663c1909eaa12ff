from agentcompass_mini_swe_agent.harness import MiniSweAgent, MiniSweAgentParams

__all__ = ["MiniSweAgent", "MiniSweAgentParams"]
