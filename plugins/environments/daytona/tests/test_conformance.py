import pytest

from agentcompass.testing import EnvironmentConformance


class TestDaytona(EnvironmentConformance):
    provider = "daytona"

    @pytest.fixture
    def params(self, daytona):
        return {"image": "test-debian"}
