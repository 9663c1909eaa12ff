from agentcompass.testing import EnvironmentConformance


class TestHostProcess(EnvironmentConformance):
    provider = "host_process"
