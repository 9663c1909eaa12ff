from agentcompass_daytona.params import DaytonaParams
from agentcompass_daytona.provider import Daytona

__all__ = ["Daytona", "DaytonaParams"]
