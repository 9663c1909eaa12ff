"""Wait for a command's shell, and learn what it used, which asyncio's own waiting throws away."""

from __future__ import annotations

import asyncio
import os
import resource
import subprocess
import sys

from agentcompass.api import in_thread


async def reap(process: subprocess.Popen[bytes]) -> resource.struct_rusage:
    """It sets `process.returncode`."""
    if (descriptor := _descriptor(process.pid)) is None:
        _, status, used = await in_thread(os.wait4, process.pid, 0)
    else:
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(descriptor, ended.set)
        try:
            await ended.wait()
        finally:
            loop.remove_reader(descriptor)
            os.close(descriptor)
        _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return used


def _descriptor(pid: int) -> int | None:
    try:
        return os.pidfd_open(pid) if sys.platform == "linux" else None
    except (OSError, AttributeError):  # An old kernel, or a Python that was built for one.
        return None
