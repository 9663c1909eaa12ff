from agentcompass_swebench.benchmark import (
    PrivateSweBench,
    SweBench,
    SweBenchLite,
    SweBenchMultilingual,
    SweBenchParams,
    SweBenchVerified,
)

__all__ = [
    "PrivateSweBench",
    "SweBench",
    "SweBenchLite",
    "SweBenchMultilingual",
    "SweBenchParams",
    "SweBenchVerified",
]
