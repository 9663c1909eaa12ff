"""Write a run folder: atomically, and with every secret masked."""

from __future__ import annotations

import contextlib
import os
import secrets
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from agentcompass.api import AgentCompassError, InputError, Submission
from agentcompass.planning.request import Runtime
from agentcompass.planning.secrets import Redactor
from agentcompass.results.names import file_names, folder_names
from agentcompass.results.records import StoredFile


class StorageError(AgentCompassError):
    """The run folder cannot be written. That ends the run, and is no attempt's fault."""


def new_run_paths(runtime: Runtime, names: Iterable[str | None]) -> list[Path]:
    """One path for each request. The name that a request has in a launch ends its run id."""
    run_id = runtime.run_id or f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    group = Path(runtime.results_dir, runtime.run_name or "").expanduser()
    paths = [group / (f"{run_id}-{name}" if name else run_id) for name in names]
    for path in filter(os.path.lexists, paths):
        raise _exists(path)
    return paths


def _exists(path: Path) -> InputError:
    return InputError(
        f'--run-id: "{path.name}" exists already, at {path}.',
        hint="Choose another id, or leave the flag out for a new one. A run is never overwritten.",
    )


class Folder:
    """Writes below one directory."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path = path
        self.redactor = redactor

    def write_json(self, name: str, value: object) -> None:
        self._replace(name, msgspec.json.format(self.redactor.json(value)) + b"\n")

    def write_bytes(self, name: str, data: bytes) -> None:
        self._replace(name, self.redactor.data(data))

    def append(self, name: str, text: str) -> None:
        with self._writing(name) as path, path.open("ab") as file:
            file.write(self.redactor.text(text).encode(errors="replace"))

    def _replace(self, name: str, data: bytes) -> None:
        with self._writing(name) as path:
            draft = path.with_name(f".~{path.name}")
            try:
                with draft.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            except OSError:
                draft.unlink(missing_ok=True)
                raise

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[Path]:
        path = self.path / name
        try:
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
            yield path
        except OSError as error:
            raise StorageError(
                f"cannot write {path}: {error.strerror}. The run stops; what is stored is intact."
            ) from error


class AttemptFolder(Folder):
    def write_submission(self, submission: Submission) -> list[StoredFile]:
        stored = []
        for path, name in file_names(submission.files, self.redactor.text).items():
            file = submission.files[path]
            self.write_bytes(f"submission/{name}", file.data)
            stored.append(StoredFile(path, name, file.mode))
        return stored


class RunFolder(Folder):
    def __init__(self, path: Path, redactor: Redactor, task_ids: Iterable[str]) -> None:
        """Claim `path`, which must not exist."""
        super().__init__(path.absolute(), redactor)
        self._names = folder_names(task_ids)
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if os.path.lexists(path):
                raise _exists(path) from None
            raise InputError(
                f"--results-dir: cannot create {path}: {error.strerror}. Choose another folder."
            ) from None

    def attempt(self, task_id: str, attempt: int) -> AttemptFolder:
        path = self.path / "tasks" / self._names[task_id] / str(attempt)
        return AttemptFolder(path, self.redactor)
