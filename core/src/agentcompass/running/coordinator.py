"""All that an attempt may ask of the run it belongs to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from agentcompass.api import Event, Lease, Sandbox, log
from agentcompass.planning.request import RunRequest
from agentcompass.results.writer import Folder, RunFolder
from agentcompass.running.leases import Owner
from agentcompass.running.limits import limits_of

Observer = Callable[[Event], object]
Console = Callable[[str], object]

_LEVELS = {"debug": 0, "info": 1, "warning": 2, "error": 3, "critical": 3}
_UNLISTED = {"timestamp", "level", "event", "progress", "flag", "output", "exception"}


def describe(entry: Mapping[str, Any]) -> str:
    """A log entry's event and fields, on one line."""
    fields = (f"{name}={value!r}" for name, value in entry.items() if name not in _UNLISTED)
    return " ".join([str(entry["event"]), *fields])


class Coordinator:
    def __init__(
        self,
        folder: RunFolder,
        request: RunRequest,
        owner: Owner,
        observers: Sequence[Observer],
        console: Console,
    ) -> None:
        self.folder = folder
        self.run_id = folder.path.name
        self._runtime = request.runtime
        self._openings = limits_of(request.environment.id).openings
        self._observers = list(observers)
        self._console = console
        self._owner = owner

    def lease(self, sandbox: Sandbox) -> Lease:
        return self._owner.lease(sandbox, self.run_id, self._runtime.keep_environment)

    async def turn_to_open(self) -> None:
        await self._openings.wait()

    def release(self, lease: Lease) -> None:
        self._owner.release(lease)

    def emit(self, event: Event) -> None:
        for observer in list(self._observers):
            try:
                observer(event)
            except Exception as error:
                self._observers.remove(observer)
                log.warning(f"an observer failed and is dropped: {error!r}", exc_info=True)

    def write_log(self, entry: Mapping[str, Any], folder: Folder, name: str, label: str) -> None:
        """Write an entry to a log file and to the console, as their levels allow."""
        level = _LEVELS[entry["level"]]
        if level >= _LEVELS[self._runtime.log_level]:
            parts = (entry["level"].capitalize(), label, describe(entry))
            self._console(folder.redactor.text(": ".join(filter(None, parts))))
        if level >= _LEVELS[self._runtime.file_log_level]:
            blocks = [entry[key].rstrip("\n") for key in ("output", "exception") if entry.get(key)]
            line = f"{entry['timestamp']} {entry['level']:<7} {describe(entry)}"
            folder.append(name, "\n".join([line, *blocks, ""]))
