import pytest

from agentcompass.testing import EnvironmentConformance, Servers


class TestDaytona(EnvironmentConformance):
    provider = "daytona"

    @pytest.fixture
    def params(self, daytona):
        return {"image": "test-debian"}

    @pytest.fixture
    def servers(self, daytona, siblings):
        daytona.networked = True
        return Servers(siblings[0].url, siblings[1].url, siblings[0].url)
