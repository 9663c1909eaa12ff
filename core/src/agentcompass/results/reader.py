"""Read a run folder, finished or not."""

from __future__ import annotations

import glob
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from agentcompass.api import File, InputError, Submission, Submitted, nearest
from agentcompass.results.names import folder_names
from agentcompass.results.records import FORMAT_VERSION, AttemptRecord, RunInfo

T = TypeVar("T")


class _Versioned(msgspec.Struct):
    format_version: int


def _decode(path: Path, schema: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=schema)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
        reason = getattr(error, "strerror", error)
        raise InputError(f"{path}: is damaged: {reason}. Restore it from a copy.") from None


class Run:
    """A stored run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        version = _decode(path / "run_info.json", _Versioned).format_version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path}: has format version {version}; this release reads up to {FORMAT_VERSION}.",
                hint="Update agentcompass-core.",
            )
        self.info = _decode(path / "run_info.json", RunInfo)
        self.damaged: dict[Path, str] = {}
        """The records that `attempts` had to pass over, and why."""
        self._names = folder_names(self.info.task_ids)

    @property
    def k(self) -> int:
        return int(self.info.request["execution"]["attempts"]["k"])

    def folder(self, task_id: str, attempt: int) -> Path:
        return self.path / "tasks" / self._names[task_id] / str(attempt)

    def attempts(self) -> Iterator[AttemptRecord]:
        """The finished attempts, in the order of the tasks, read one at a time."""
        for task_id, attempt in itertools.product(self.info.task_ids, range(1, self.k + 1)):
            path = self.folder(task_id, attempt) / "detail.json"
            if path.exists():
                try:
                    yield _decode(path, AttemptRecord)
                except InputError as error:
                    self.damaged[path] = error.message

    def submissions(self) -> Iterator[Submitted]:
        """What each attempt handed in. A forfeit handed in nothing; an early error is left out."""
        for record in self.attempts():
            if record.submission is not None or record.status == "scored":
                folder = self.folder(record.task_id, record.attempt) / "submission"
                files = {
                    stored.path: File((folder / stored.file).read_bytes(), stored.mode)
                    for stored in record.submission or ()
                }
                submission = Submission(
                    files, record.submission_folders, record.submission_left_out
                )
                yield Submitted(record.task_id, record.attempt, submission)


def find_run(name: str, results_dir: Path) -> Run:
    """`name` is a run folder, or a run id under `results_dir`, with or without a run name."""
    for path in (Path(name).expanduser(), results_dir / name):
        if (path / "run_info.json").is_file():
            return Run(path)
    relative = name and not Path(name).is_absolute()
    named = sorted(results_dir.glob(f"*/{glob.escape(name)}/run_info.json")) if relative else []
    if len(named) == 1:
        return Run(named[0].parent)
    if named:
        folders = ", ".join(str(info.parent) for info in named)
        raise InputError(f'several runs have the id "{name}": {folders}. Give the folder.')
    infos = [*results_dir.glob("*/run_info.json"), *results_dir.glob("*/*/run_info.json")]
    ids = sorted((info.parent.name for info in infos), reverse=True)
    raise InputError(
        f'"{name}" is neither a run folder nor a run id in {results_dir}. '
        + (nearest(Path(name).name, ids) if ids else "No run is there."),
        hint="Give the folder that holds run_info.json, or set --results-dir.",
    )
