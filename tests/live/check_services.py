"""The conformance suite on the real services. Only `nox -s live` runs this."""

import os

import pytest

from agentcompass.testing import EnvironmentConformance, Servers
from tests.fixtures import need


@pytest.fixture
def isolated():
    """Unlike every other test, these need the developer's own credentials and addresses."""


class Live(EnvironmentConformance):
    @pytest.fixture
    def params(self):
        return {"image": os.environ.get("AGENTCOMPASS_TEST_IMAGE", "python:3.12-slim")}

    @pytest.fixture
    def network_params(self):
        return {"image": os.environ.get("AGENTCOMPASS_TEST_CURL_IMAGE", "buildpack-deps:curl")}

    @pytest.fixture
    def servers(self):
        urls = need(os.environ.get("AGENTCOMPASS_TEST_URLS"), "AGENTCOMPASS_TEST_URLS")
        return Servers(*urls.split())


class TestDaytona(Live):
    provider = "daytona"


class TestModal(Live):
    provider = "modal"
