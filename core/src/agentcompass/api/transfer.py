"""Move files and folders out of a sandbox and into one, on any provider."""

from __future__ import annotations

import errno
import posixpath
import shlex
from collections.abc import Iterable, Mapping

import msgspec

from agentcompass.api.environment import Environment
from agentcompass.api.errors import Forfeit
from agentcompass.api.logs import log

MAX_FILES = 10_000
MAX_SUBMISSION = 64 * 2**20

# Shell builtins only, so that it works in any image.
_LIST = r"""
list() {
  if [ -L "$1" ]; then kind=skip
  elif [ -d "$1" ]; then kind=folder
  elif [ ! -e "$1" ]; then return 0
  elif [ ! -f "$1" ] || [ ! -r "$1" ]; then kind=skip
  elif [ -x "$1" ]; then kind=program
  else kind=file
  fi
  [ "$2" -le 100 ] || kind=skip
  printf '%s %s\0' "$kind" "$1"
  count=$((count + 1))
  [ "$count" -le "$most" ] || exit 0
  [ $kind = folder ] || return 0
  for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do list "$entry" $(($2 + 1)); done
}
count=0
"""


class File(msgspec.Struct, frozen=True):
    data: bytes
    executable: bool = False


async def download(
    env: Environment,
    paths: Iterable[str],
    *,
    max_files: int = MAX_FILES,
    max_bytes: int = MAX_SUBMISSION,
) -> dict[str, File]:
    """The regular files at or below `paths`, each under the path that leads to it.

    A missing path adds nothing. Links, devices, names that are not UTF-8 and what lies over 100
    folders deep are left out with a warning and a flag. Past either limit this raises `Forfeit`.
    """
    roots = [posixpath.normpath(path) for path in paths]
    calls = "".join(f"list {shlex.quote(root)} 0\n" for root in roots)
    listing = await env.exec(f"{_LIST}most={max_files}\n{calls}", max_output=max_files * 1000)
    if not listing.ok:
        raise Forfeit("submission_unreadable", f"listing the submission {listing.describe()}")
    entries = listing.stdout.split(b"\0")[:-1]
    if listing.truncated or len(entries) > max_files:
        raise Forfeit(
            "submission_too_large", f"the submission has over {max_files} files and folders"
        )

    files = {}
    room = max_bytes
    for entry in entries:
        kind, _, name = entry.partition(b" ")
        path = posixpath.normpath(name.decode(errors="replace"))
        if kind == b"folder":
            continue
        if kind == b"skip" or "\ufffd" in path or not any(_holds(root, path) for root in roots):
            _leave_out(path, "not a plain, readable file")
            continue
        try:
            files[path] = File(await env.read(path, max_bytes=room), kind == b"program")
        except OSError as error:
            if error.errno == errno.EFBIG:
                message = f"the submission has more than {max_bytes} bytes"
                raise Forfeit("submission_too_large", message) from None
            _leave_out(path, error.strerror)
            continue
        room -= len(files[path].data)
    return files


def _leave_out(path: str, why: str | None) -> None:
    log.warning(f"left out of the submission: {why}", path=path, flag="submission_incomplete")


def _holds(root: str, path: str) -> bool:
    """Whether `path` is really below `root`: the agent could have altered the listing."""
    if root == ".":
        return path.split("/")[0] not in ("", "..")
    return path == root or path.startswith(root.rstrip("/") + "/")


async def upload(env: Environment, files: Mapping[str, File]) -> None:
    for path, file in files.items():
        await env.write(path, file.data, executable=file.executable)
