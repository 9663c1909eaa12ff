from agentcompass_endpoints.bodies import Count, decode, events, malformed, paid
from agentcompass_endpoints.model import HttpModel, HttpModelParams
from agentcompass_endpoints.refusals import refusal

__all__ = [
    "Count",
    "HttpModel",
    "HttpModelParams",
    "decode",
    "events",
    "malformed",
    "paid",
    "refusal",
]
