from agentcompass_humaneval.benchmark import HumanEval, HumanEvalParams

__all__ = ["HumanEval", "HumanEvalParams"]
