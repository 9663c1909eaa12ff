import pytest

from agentcompass.testing import EnvironmentConformance


class TestDocker(EnvironmentConformance):
    provider = "docker"

    @pytest.fixture(params=[("test-debian", None), ("test-busybox", "1000:1000")], ids=str)
    def params(self, request, image):
        name, user = request.param
        return {"image": image(name), "user": user}
