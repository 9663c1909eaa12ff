"""One Docker attempt under three policies, against servers in containers of their own."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.fixtures import COMMAND, need, write_tasks

PIP = "pip install -q --break-system-packages --trusted-host {0} -i http://{0}/simple tiny"
APT = (
    "echo 'deb [trusted=yes] http://{0}/ ./' > /etc/apt/sources.list; "
    "apt-get -qq update && apt-get -qq install tiny && dpkg -s tiny"
)


@pytest.fixture
def run(cli, engine, image, siblings):
    """Run with the driver where it is on a user's machine: beside the engine's bridge.

    It gets a hosts file of its own, so that allowlists can hold names.
    """
    need(
        os.geteuid() == 0 and subprocess.run(["unshare", "-m", "true"]).returncode == 0,
        "root, for namespaces",
    )
    Path("hosts").write_text(
        f"{siblings[0].address} files.corp.example\n{siblings[1].address} other.example\n"
    )
    anchor = engine.containers.run(
        image("test-busybox"), "sleep 3600", network_mode="host", detach=True
    )
    anchor.reload()
    enter = (
        f'mount --bind hosts /etc/hosts && exec nsenter -n -t {anchor.attrs["State"]["Pid"]} "$@"'
    )
    command = ["unshare", "-m", "sh", "-c", enter, "sh", *COMMAND]

    def run(row, **policies):
        tasks, params = write_tasks(row), {"image": image("test-debian"), **policies}
        words = ("run", "shell_tasks", "oracle", "--json")
        run = cli(*words, command=command, env="docker", benchmark_params=tasks, env_params=params)
        logs = "".join(path.read_text() for path in run.file("t", "logs").iterdir())
        assert (run.json["score"], "solution_failed" in run.json["flags"]) == (1, False), logs
        return run

    yield run
    anchor.remove(force=True)


def script(*steps):
    return " &&\n".join(f"{{ {step}; }}" for step in steps)


def unreachable(url):
    return f"! curl -fsS -m 10 {url} && ! curl -fsS -m 10 --noproxy '*' {url}"


@pytest.mark.parametrize("reverse", [False, True])
def test_install_then_only_the_allowed_server_then_nothing(run, siblings, reverse):
    allowed, other = siblings
    installs = script(PIP.format(other.address), "python3 -m tiny")
    only_allowed = script(
        f"curl -fsS {allowed.url}",
        unreachable(other.url),
        f"! curl --noproxy '*' -m 10 {allowed.url}",
    )
    nothing = script(
        unreachable(allowed.url),
        unreachable(other.url),
        "[ $(grep -c : /proc/net/dev) = $(grep -cE ' (lo|sit0|tunl0|ip6tnl0):' /proc/net/dev) ]",
        "[ $(wc -l < /proc/net/route) -le 1 ]",  # No route, so no DNS and no host either.
    )
    first, last = ((nothing, "no-network"), (installs, "public"))[:: 1 if reverse else -1]
    finished = run(
        {"setup": first[0], "solution": only_allowed, "verify": last[0]},
        baseline_network_policy=first[1],
        run_network_policy={"network_mode": "allowlist", "allowed_hosts": [allowed.address]},
        evaluation_network_policy=last[1],
    )
    log = finished.file("t", "logs/rollout.log").read_text()
    assert f"not on the allowlist destination='{other.address}:80'" in log
    assert finished.json["flags"] == {"network_refused": 1}


@pytest.mark.parametrize("entries", ["files.corp.example:80", "*.corp.example, {address}/32"])
def test_pip_git_curl_and_apt_work_through_an_allowlist(run, siblings, entries):
    host = "files.corp.example"
    verify = script(
        PIP.format(host),
        APT.format(host),
        f"git clone -q http://{host}/repo.git",
        f"curl -fsS --proxytunnel http://{host}/Packages",
        unreachable("http://other.example/"),
    )
    policy = "allowlist: " + entries.format(address=siblings[0].address)
    run({"solution": "true", "verify": verify, "evaluation_network_policy": policy})


def test_a_fresh_verifier_has_its_own_policy(run, siblings):
    row = {"solution": script(unreachable(siblings[0].url)), "artifacts": "none"}
    row |= {"verify": f"curl -fsS {siblings[0].url}", "baseline_network_policy": "No network"}
    run(row | {"evaluation_network_policy": "public"}, evaluation_environment_mode="fresh")
