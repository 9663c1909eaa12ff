"""Kill an attempt's processes and delete its folder.

The watchdog runs this file as a script, with a root folder and a lease owner, so it imports
nothing of AgentCompass.
"""

from __future__ import annotations

import contextlib
import os
import resource
import shutil
import signal
import stat
import sys
import time
import zlib
from collections.abc import Set
from pathlib import Path

_RLIMIT_LOCKS = 10
_LEAST_TAG = 2**61

Processes = Set[tuple[int, int]]

MARKER = "AGENTCOMPASS_COMMAND"
"""Every command has this variable, and its value starts with the name of the lease."""


def tags(owner: str, lease: str | None = None, command: int | None = None) -> range:
    """The numbers that stand for one command, for all of a lease's, or for all of an owner's.

    A daemon can drop its variables, its session and its parent, but it keeps its limits. So each
    command also gets its number as its limit on file locks, which Linux stores and never enforces.
    """
    first = _LEAST_TAG | (zlib.crc32(owner.encode()) % 2**25) << 36
    if lease is None:
        return range(first, first + 2**36)
    first += int(lease.rpartition("-")[2]) % 2**20 << 16
    if command is None:
        return range(first, first + 2**16)
    return range(first + command % 2**16, first + command % 2**16 + 1)


def kill_tree(
    mark: str, tagged: range, sessions: Set[int], strangers: Processes = frozenset()
) -> None:
    """Kill the processes that carry `mark` or a tag or are in `sessions`, and their descendants.

    `strangers` ran before any of them, and are not looked at.
    """
    doomed: set[int] = set()
    # Stopped first, so that none can fork or lose its parent while the rest are looked for.
    while found := _members(mark, tagged, sessions, doomed, strangers):
        _signal(found, signal.SIGSTOP)
        doomed |= found
    _signal(doomed, signal.SIGKILL)
    deadline = time.monotonic() + 2
    while (doomed := set(filter(_alive, doomed))) and time.monotonic() < deadline:
        time.sleep(0.005)


def processes() -> set[tuple[int, int]]:
    """Each id, with a number that tells it from a later process that gets the same id."""
    if sys.platform != "linux":
        import psutil

        return {(pid, time.monotonic_ns()) for pid in psutil.pids()}
    with os.scandir("/proc") as entries:
        return {(int(entry.name), entry.inode()) for entry in entries if entry.name.isdigit()}


def _members(
    mark: str, tagged: range, sessions: Set[int], known: Set[int], strangers: Processes
) -> set[int]:
    found = set()
    kin = (0, os.getsid(0))  # The kernel's threads, and the driver's own.
    for pid in {pid for pid, _ in processes() - strangers} - known - {os.getpid()}:
        with contextlib.suppress(OSError):
            if (session := os.getsid(pid)) in kin:
                continue
            tag = tag_of(pid)
            if (
                session in sessions
                or tag in tagged
                or session in known
                or ((known or tag < _LEAST_TAG) and _is_marked(pid, mark, tag, known))
            ):
                found.add(pid)
    return found


def _is_marked(pid: int, mark: str, tag: int, parents: Set[int]) -> bool:
    import psutil  # Most sandboxes close without it.

    with contextlib.suppress(psutil.Error):
        process = psutil.Process(pid)
        if parents and process.ppid() in parents:
            return True
        # Variables are slow to read, and a process with another's tag has another's too.
        return tag < _LEAST_TAG and process.environ().get(MARKER, "").startswith(mark)
    return False


def tag_of(pid: int) -> int:
    with contextlib.suppress(PermissionError):
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0] if sys.platform == "linux" else 0
    return 0


def _signal(pids: Set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _alive(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def remove(folder: Path, tagged: range, sessions: Set[int], strangers: Processes) -> None:
    # Moved aside first: a command that is killed here then finds its sandbox gone, and says so.
    aside = folder.with_name(f"{folder.name}.closing")
    with contextlib.suppress(OSError):
        folder.rename(aside)
    kill_tree(f"{folder.name}/", tagged, sessions, strangers)
    _delete(aside)
    _delete(folder)
    _delete(scratch_of(folder))


def scratch_of(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.scratch")


def _delete(path: Path) -> None:
    if path.is_symlink() or path.is_file():
        path.unlink()
    elif path.exists():
        try:
            shutil.rmtree(path)
        except PermissionError:
            _unlock(path)
            shutil.rmtree(path)


def _unlock(folder: Path) -> None:
    folder.chmod(stat.S_IRWXU)
    for entry in folder.iterdir():
        if not entry.is_symlink() and entry.is_dir():
            _unlock(entry)


if __name__ == "__main__":
    root, owner = sys.argv[1:]
    kill_tree(f"{owner}-", tags(owner), set())
    for left in Path(root).glob(f"{owner}-*"):
        _delete(left)
