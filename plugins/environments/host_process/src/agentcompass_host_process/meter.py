"""Measure an attempt by its tree of processes."""

from __future__ import annotations

import collections
import contextlib
import functools
import os
import resource
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from agentcompass.api import Reading
from agentcompass_host_process.cleanup import processes, tag_of

_MAX_ENTRIES = 1_000_000
_scanning = threading.Lock()


@dataclass
class Account:
    """The CPU time of one command, with all that it started."""

    tag: int
    session: int | None = None
    reaped: float = 0.0
    most: float = 0.0


class Meter:
    _ours = 0
    """The driver's own high-water mark, as it last was."""

    def __init__(self, folder: Path) -> None:
        self.has_processes = False
        """Whether the last look found any."""
        self._folder = folder
        self._accounts: list[Account] = []
        self._memory: int | None = None
        self._peak = 0

    def account(self, tag: int) -> Account:
        self._accounts.append(account := Account(tag))
        return account

    def ended(self, account: Account, used: resource.struct_rusage) -> None:
        account.reaped = used.ru_utime + used.ru_stime
        account.most = max(account.most, account.reaped)
        # A child's high-water mark starts at its parent's, so only one above ours is its own.
        if used.ru_maxrss > Meter._ours:
            Meter._ours = _own_high_water()
        if used.ru_maxrss > Meter._ours:
            unit = 1 if sys.platform == "darwin" else 1024
            self._peak = max(self._peak, used.ru_maxrss * unit)

    def has_strays(self) -> bool:
        """Whether a process has left its command's session. It must not block for long."""
        if not _scanning.acquire(blocking=False):
            return True
        try:
            by_tag = _recent_scan()[1]
        finally:
            _scanning.release()
        return any(account.tag in by_tag for account in self._accounts)

    def look(self, sessions: set[int]) -> None:
        """Count the processes that are there now. `sessions` are those that may have any."""
        with _scanning:
            by_session, by_tag = _recent_scan()
        memory = 0
        for account in list(self._accounts):
            pids = by_tag.get(account.tag, set())
            if account.session and account.session in sessions:
                pids = pids | by_session.get(account.session, set()) | {account.session}
            used = list(map(_used_by, pids))
            seconds = account.reaped + sum(seconds for seconds, _ in used)
            memory += sum(size for _, size in used)
            account.most = max(account.most, seconds)
        self._memory, self._peak = memory or None, max(self._peak, memory)
        self.has_processes = bool(memory)

    def reading(self, disk_bytes: int | None) -> Reading:
        (memory, self._memory), (peak, self._peak) = (self._memory, None), (self._peak, 0)
        return Reading(
            memory_bytes=memory,
            peak_memory_bytes=peak or None,
            cpu_seconds=sum(account.most for account in self._accounts),
            disk_bytes=disk_bytes,
        )

    def disk_bytes(self, most: int = _MAX_ENTRIES) -> int | None:
        """Of the attempt's folder, or None if it has over `most` entries. No link is followed."""
        total, count, folders = 0, 0, [str(self._folder)]
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if (count := count + 1) > most:
                        return None
                    total += entry.stat(follow_symlinks=False).st_blocks * 512
                    folders += [entry.path] * entry.is_dir(follow_symlinks=False)
        return total


def _own_high_water() -> int:
    """In the unit of `ru_maxrss`, which for this process would include its own parent's."""
    with contextlib.suppress(OSError, IndexError):
        return int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split(None, 1)[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _used_by(pid: int) -> tuple[float, int]:
    """CPU seconds and memory. Shared pages are divided among their users, to count once."""
    import psutil

    seconds = 0.0
    with contextlib.suppress(psutil.Error):
        seconds = sum((process := psutil.Process(pid)).cpu_times()[:4])
        with contextlib.suppress(psutil.AccessDenied, AttributeError):
            return seconds, process.memory_full_info().pss
        return seconds, process.memory_info().rss
    return seconds, 0


def _recent_scan() -> tuple[dict[int, set[int]], dict[int, set[int]]]:
    """Hold `_scanning` for it."""
    return _scan(int(time.monotonic() * 5))


@functools.lru_cache(maxsize=1)
def _scan(_fifth_of_a_second: int) -> tuple[dict[int, set[int]], dict[int, set[int]]]:
    """The machine's processes by session and by tag. Attempts that ask together share it."""
    by_session, by_tag = collections.defaultdict(set), collections.defaultdict(set)
    for pid, _ in processes():
        with contextlib.suppress(OSError):
            if session := os.getsid(pid):
                by_session[session].add(pid)
                by_tag[tag_of(pid)].add(pid)
    return by_session, by_tag
