from agentcompass_host_process.provider import HostProcess, HostProcessParams

__all__ = ["HostProcess", "HostProcessParams"]
