from agentcompass_docker.params import DockerParams
from agentcompass_docker.provider import Docker

__all__ = ["Docker", "DockerParams"]
