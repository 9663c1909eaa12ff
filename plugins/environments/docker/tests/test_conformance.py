import pytest

from agentcompass.testing import EnvironmentConformance, Servers


class TestDocker(EnvironmentConformance):
    provider = "docker"

    @pytest.fixture(params=[("test-debian", None), ("test-busybox", "1000:1000")], ids=str)
    def params(self, request, image):
        name, user = request.param
        return {"image": image(name), "user": user}

    @pytest.fixture
    def network_params(self, image):
        return {"image": image("test-debian")}

    @pytest.fixture
    def servers(self, siblings, loopback_servers):
        """An allowlist connects from the driver, which may not see the engine's bridge."""
        return Servers(siblings[0].url, *loopback_servers)
