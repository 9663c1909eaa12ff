"""The conformance suite on the real services. Only `nox -s live` runs this."""

import os

import pytest

from agentcompass.testing import EnvironmentConformance


@pytest.fixture
def isolated():
    """Unlike every other test, these need the developer's own credentials and addresses."""


class Live(EnvironmentConformance):
    @pytest.fixture
    def params(self):
        return {"image": os.environ.get("AGENTCOMPASS_TEST_IMAGE", "python:3.12-slim")}


class TestDaytona(Live):
    provider = "daytona"


class TestModal(Live):
    provider = "modal"
