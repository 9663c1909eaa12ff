"""Whole runs as `nobody`. For any user but root, all the other tests are unprivileged already."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.fixtures import ROOT, Finished, arguments, need

NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def reachable(path):
    return not subprocess.run([*AS_NOBODY, "test", "-r", path]).returncode


def opening(trees, stash):
    """Mounts that let all users reach these trees, even below a private folder like root's home."""
    hidden = {tree: stash / str(n) for n, tree in enumerate(sorted(trees)) if not reachable(tree)}
    private = {
        next(up for up in (*tree.parents[::-1], tree) if not reachable(up)) for tree in hidden
    }
    for tree, held in hidden.items():
        yield ["mount", "--bind", "-o", "X-mount.mkdir", tree, held]
    for folder in private:
        yield ["mount", "-t", "tmpfs", "tmpfs", folder]
    for tree, held in hidden.items():
        yield ["mount", "--bind", "-o", "X-mount.mkdir", held, tree]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The command as `nobody`. Its mounts are in a namespace of its own, and end with it."""
    need(os.geteuid() == 0, "root, to become another user")
    trees = {ROOT / "core", ROOT / "plugins", Path(sys.prefix), Path(sys.base_prefix)}
    mounts = opening(trees, tmp_path_factory.mktemp("stash"))
    script = " && ".join([*(shlex.join(map(str, mount)) for mount in mounts), 'exec "$@"'])
    program = [sys.executable, "-m", "agentcompass"]
    return ["unshare", "--mount", "sh", "-c", script, "sh", *AS_NOBODY, *program]


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        os.chown(name, NOBODY, NOBODY)
        yield Path(name)


@pytest.fixture
def run(python, home, params):
    def run(benchmark, fields, **flags):
        flags |= {"env": "bubblewrap", "env_params": {"sandbox_root": f"{home}/boxes"} | fields}
        done = subprocess.run(
            [*python, *arguments(["run", benchmark, "oracle", "--json"], flags)],
            env={"HOME": str(home), "PATH": os.environ["PATH"]},
            cwd=home,
            capture_output=True,
            text=True,
        )
        return Finished(done.returncode, done.stdout, done.stderr)

    return run


def scores(home):
    return [json.loads(file.read_text())["score"] for file in home.glob("results/**/detail.json")]


def test_the_starter_tasks_pass(run, home):
    done = run("starter", {})
    assert scores(home) == [1] * 10, done.err
    assert (home / "results").stat().st_uid == NOBODY
    assert not any((home / "boxes").iterdir())


def test_a_root_filesystem_is_writable_and_locked_folders_are_removed(run, home, rootfs):
    own = shutil.copytree(rootfs, home / "rootfs", symlinks=True)
    subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", own], check=True)
    solution = "echo new > /etc/release; mkdir -p a/b; chmod 0 a"
    row = {"id": "t", "instruction": "x", "solution": solution, "verify": "grep new /etc/release"}
    (home / "tasks.jsonl").write_text(json.dumps(row))
    fields = {"rootfs": str(own), "baseline_network_policy": "no-network"}
    done = run("shell_tasks", fields, benchmark_params={"path": "tasks.jsonl"})
    assert scores(home) == [1], done.err
    assert (own / "etc/release").read_text() == "tiny\n"
    assert not any((home / "boxes").iterdir())


def test_a_limit_is_refused_with_its_cure(run, home):
    assert run("starter", {"cpus": 1}).refused("cannot enforce cpus", "Delegate=yes")
    assert not (home / "results").exists()
