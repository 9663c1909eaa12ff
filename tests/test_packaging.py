"""Install as users do, into new environments, and run outside the checkout."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fixtures import ROOT

UV = [sys.executable, "-m", "uv", "--quiet"]


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the files that a commit would hold now."""
    folder = tmp_path_factory.mktemp("clone")
    for name in call("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email="]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "copy"]):
        call(*git, *words, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheels(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    call(*UV, "build", "--all-packages", "--wheel", "--out-dir", folder, cwd=clone)
    found = {
        path.name.split("-")[0].removeprefix("agentcompass_"): path for path in folder.glob("*.whl")
    }
    del found["suite"]  # It holds no code, only the paths of the checkout.
    return found


def install(*wheels):
    call(*UV, "venv", "--python", sys.executable, "venv")
    call(*UV, "pip", "install", "--python", "venv", *wheels)
    listed = call(*UV, "pip", "list", "--python", "venv", "--format", "json")
    return {package["name"] for package in json.loads(listed)}


def test_every_wheel_installs_and_every_plugin_loads(cli, wheels):
    assert "agentcompass" not in install(*wheels.values())
    command = ["venv/bin/agentcompass"]
    assert cli("run", "starter", "oracle", "--json", command=command).json["score"] == 1
    plugins = cli("list", "--json", command=command).json
    assert [plugin["id"] for plugin in plugins] == [p["id"] for p in cli("list", "--json").json]
    assert cli("view", *Path("results").iterdir(), output="r.html", command=command).status == 0
    for plugin in filter(lambda plugin: plugin["kind"] != "command", plugins):
        assert cli("config", "docs", plugin["kind"], plugin["id"], command=command).status == 0


def test_core_with_three_plugins_needs_no_sdk(cli, wheels):
    chosen = ("core", "host_process", "baselines", "shell_tasks", "tables")
    installed = install(*(wheels[name] for name in chosen))
    assert not installed & {"docker", "modal", "daytona", "daytona-sdk", "aiohttp", "pyarrow"}
    Path("t.csv").write_text("id,instruction,solution,verify\na,Make f.,touch f,test -e f\n")
    words = ("run", "shell_tasks", "oracle", "--json")
    run = cli(*words, benchmark_params={"path": "t.csv"}, command=["venv/bin/agentcompass"])
    assert run.json["score"] == 1


def test_pip_installs_from_a_git_url(cli, clone, wheels):
    """uv, which is much the quicker, first puts in the build tool and others' libraries."""
    ours = {
        name for name in install("pip", "hatchling", *wheels.values()) if "agentcompass" in name
    }
    call(*UV, "pip", "uninstall", "--python", "venv", *ours)
    quickly = ("--quiet", "--no-compile", "--no-build-isolation")
    call("venv/bin/pip", "install", *quickly, f"git+{clone.as_uri()}")
    run = cli("run", "starter", "oracle", "--json", command=["venv/bin/agentcompass"])
    assert run.json["score"] == 1
