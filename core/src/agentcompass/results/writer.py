"""Write files atomically, and with every secret masked."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from agentcompass.api import AgentCompassError
from agentcompass.planning.secrets import Redactor


class StorageError(AgentCompassError):
    """The run folder cannot be written. That ends the run, and is no attempt's fault."""


class Folder:
    """Writes below one directory."""

    def __init__(self, path: Path, redactor: Redactor) -> None:
        self.path = path
        self.redactor = redactor

    def write_json(self, name: str, value: object) -> None:
        self.write_chunks(name, [msgspec.json.format(self.redactor.json(value)), b"\n"])

    def write_bytes(self, name: str, data: bytes) -> None:
        self.write_chunks(name, [self.redactor.data(data)])

    def write_chunks(self, name: str, masked: Iterable[bytes]) -> None:
        with self._writing(name) as path:
            draft = path.with_name(f".~{path.name}")
            try:
                with draft.open("wb") as file:
                    file.writelines(masked)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(path)
            except OSError:
                draft.unlink(missing_ok=True)
                raise

    def append(self, name: str, text: str) -> None:
        self._append(name, self.redactor.text(text).encode(errors="replace"))

    def append_json(self, name: str, value: object) -> None:
        self._append(name, self.redactor.json(value) + b"\n")

    def move(self, name: str, to: str) -> None:
        """What is not there counts as moved."""
        if os.path.lexists(self.path / name):
            with self._writing(to) as path:
                (self.path / name).replace(path)

    def remove(self, name: str) -> None:
        with self._writing(name) as path:
            path.unlink(missing_ok=True)

    def _append(self, name: str, data: bytes) -> None:
        with self._writing(name) as path, path.open("ab") as file:
            file.write(data)

    @contextlib.contextmanager
    def _writing(self, name: str) -> Iterator[Path]:
        path = self.path / name
        try:
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
            yield path
        except OSError as error:
            raise StorageError(
                f"cannot write {path}: {error.strerror}. What is stored is intact."
            ) from error
