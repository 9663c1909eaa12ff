"""Tell from evidence whether a disk is full, and whether the sandbox's own files filled it."""

from __future__ import annotations

from typing import Literal

from agentcompass.api import Environment, ExecResult

_COMPLAINTS = (b"No space left on device", b"Disk quota exceeded", b"ENOSPC", b"or disk is full")
_SECONDS = 120

# Prints "own" or "shared" for the first place that has under 1 MiB or no inode left. Files count as
# the sandbox's own if they are at least half of what the disk holds.
_PROBE = r"""
for place in $places; do
  set -- $(df -Pk "$place" | { read -r _; read -r _ rest; echo "$rest"; })
  used=$2 free=$3 top=$5 unit=k
  [ -n "$free" ] || continue
  if [ "$free" -ge 1024 ]; then
    set -- $(df -Pi "$place" | { read -r _; read -r _ rest; echo "$rest"; })
    [ "$1" -gt 0 ] && [ "$3" -lt 8 ] || continue
    used=$2 unit=-inodes
  fi
  [ -n "$isolated" ] || top=$place
  set -- $(du -sx -$unit "$top")
  if [ $((2 * ${1:-0})) -ge "$used" ]; then echo own; else echo shared; fi
  exit
done 2>/dev/null
"""


def complains_of_space(result: ExecResult) -> bool:
    return any(words in result.stdout or words in result.stderr for words in _COMPLAINTS)


async def full_disk(env: Environment) -> Literal["own", "shared"] | None:
    """None if there is room, or the sandbox lacks `df`."""
    places = {"places": ". / /tmp /var/tmp", "isolated": "1"} if env.isolated else {"places": "."}
    result = await env.exec(_PROBE, env={"isolated": "", **places}, timeout=_SECONDS)
    return (
        "own" if result.stdout == b"own\n" else "shared" if result.stdout == b"shared\n" else None
    )
