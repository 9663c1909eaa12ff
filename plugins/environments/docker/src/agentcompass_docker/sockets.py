"""Hand the SDK's attached streams over to asyncio."""

from __future__ import annotations

import contextlib
import select
import socket
import threading
from typing import Any

_CHUNK = 2**16


def plain_socket(origin: Any) -> socket.socket:
    """Take over an attached stream. One under TLS or SSH is carried by a thread."""
    inner = getattr(origin, "_sock", origin)
    if isinstance(inner, socket.socket) and not hasattr(inner, "pending"):
        taken = socket.socket(fileno=socket.dup(inner.fileno()))
        _close(origin, inner)
        return taken
    ours, theirs = socket.socketpair()
    threading.Thread(target=_carry, args=(origin, inner, theirs), daemon=True).start()
    return ours


def _carry(origin: Any, remote: Any, local: socket.socket) -> None:
    # One thread for both ways, as a TLS socket must not be used from two.
    with contextlib.suppress(OSError), local:
        remote.settimeout(None)
        while True:
            buffered = getattr(remote, "pending", lambda: 0)()
            ready = [remote] if buffered else select.select([remote, local], [], [])[0]
            source, target = (local, remote) if local in ready else (remote, local)
            if not (data := source.recv(_CHUNK)):
                break
            target.sendall(data)
    _close(origin, remote)


def _close(origin: Any, inner: Any) -> None:
    with contextlib.suppress(OSError, ValueError):
        if response := getattr(origin, "_response", None):
            response.close()
        inner.close()
