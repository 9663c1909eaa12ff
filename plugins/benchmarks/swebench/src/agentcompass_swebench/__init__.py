from agentcompass_swebench.benchmark import SweBench, SweBenchParams, SweBenchVerified

__all__ = ["SweBench", "SweBenchParams", "SweBenchVerified"]
