import pytest

from agentcompass.testing import EnvironmentConformance


class TestModal(EnvironmentConformance):
    provider = "modal"

    @pytest.fixture
    def params(self, modal):
        return {"image": "test-busybox"}
