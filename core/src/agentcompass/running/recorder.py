"""Keep the record of one attempt: its phases, its logs and its outcome."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from agentcompass.api import (
    Activity,
    AttemptError,
    AttemptFinished,
    DiedOfMemory,
    Forfeit,
    Grade,
    LimitReached,
    PhaseStarted,
    Submission,
    log,
)
from agentcompass.api.logs import logging_to
from agentcompass.planning.plan import Job
from agentcompass.results.records import AttemptRecord, PhaseRecord
from agentcompass.results.writer import StorageError
from agentcompass.running.coordinator import Coordinator, describe


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")


@contextlib.asynccontextmanager
async def guarded(
    step: str,
    blame: type[AttemptError],
    seconds: float | None = None,
    late: type[AttemptError] | None = None,
    passing: tuple[type[Exception], ...] = (),
) -> AsyncIterator[None]:
    """Bound a call into a plugin, and give whatever goes wrong in it a cause."""
    deadline = asyncio.timeout(seconds)
    try:
        async with deadline:
            yield
    except passing:
        raise
    except (AttemptError, Forfeit, LimitReached, StorageError):
        raise
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if deadline.expired():
            raise (late or blame)(f"{step} did not finish within {seconds:g} s") from None
        raise blame(f"{step} raised {type(error).__name__}: {error}") from error


class Recorder:
    def __init__(self, job: Job, run: Coordinator) -> None:
        self.folder = run.folder.attempt(job.task.id, job.attempt)
        self.detail = AttemptRecord(
            task_id=job.task.id,
            attempt=job.attempt,
            category=job.task.category,
            started_at=now(),
            plan=job.plan,
        )
        self.logged_flags: set[tuple[str, str]] = set()
        """Each with the phase in which it was logged."""
        self._run = run
        self._phase = "setup"

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        """Whatever happens inside ends as one record on disk."""
        detail, started = self.detail, time.monotonic()
        with logging_to(self._log):
            try:
                yield
            except Forfeit as forfeit:
                self.grade(Grade(0.0, flags=(forfeit.flag,)))
            except AttemptError as error:
                if isinstance(error, DiedOfMemory) and "rollout" in detail.phases:
                    self.note("out_of_memory")
                    self.grade(Grade(0.0, flags=("sandbox_died",)))
                else:
                    self._fail(error.cause, str(error))
            except asyncio.CancelledError:
                if detail.score is None:
                    self._fail(None, "the run was stopped before this attempt finished")
                    self.flag("interrupted")
                raise
            finally:
                detail.seconds = round(time.monotonic() - started, 3)
                self.folder.write_json("detail.json", detail)
                self._announce()

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """A phase that is entered again, as `close` is for a fresh verifier, adds up."""
        phase = self.detail.phases.setdefault(name, PhaseRecord(now()))
        self._phase, started = name, time.monotonic()
        self._run.emit(
            PhaseStarted(self._run.run_id, self.detail.task_id, self.detail.attempt, name)
        )
        log.info(f"{name} started")
        try:
            yield
        except (AttemptError, Forfeit) as error:
            log.info(f"{name} ended early", reason=str(error), exc_info=error.__cause__)
            raise
        else:
            log.info(f"{name} finished", seconds=round(time.monotonic() - started, 3))
        finally:
            phase.seconds = round(phase.seconds + time.monotonic() - started, 3)

    def note(self, cause: str) -> None:
        """Record what befell the agent. Memory outranks the rest, which then become flags."""
        other = self.detail.cause
        if other is None or other == cause:
            self.detail.cause = cause
        elif cause == "out_of_memory":
            self.detail.cause = cause
            self.flag(other)
        else:
            self.flag(cause)

    def flag(self, flag: str) -> None:
        if flag not in self.detail.flags:
            self.detail.flags.append(flag)

    def submit(self, submission: Submission) -> None:
        mask = self.folder.redactor
        files = submission.files.items()
        if any(
            mask.text(path) != path or mask.data(file.data) != file.data for path, file in files
        ):
            self.flag("submission_masked")
        self.detail.submission = self.folder.write_submission(submission)
        self.detail.submission_folders = submission.folders
        self.detail.submission_left_out = submission.left_out

    def grade(self, grade: Grade) -> None:
        self.detail.status, self.detail.score = "scored", float(grade.score)
        self.detail.rewards = grade.rewards
        for flag in grade.flags:
            self.flag(flag)

    def _fail(self, cause: str | None, message: str) -> None:
        if self.detail.cause:
            self.flag(self.detail.cause)
        self.detail.cause, self.detail.error = cause, self.folder.redactor.text(message)

    def _announce(self) -> None:
        values = (getattr(self.detail, name) for name in AttemptFinished.__struct_fields__[1:])
        self._run.emit(AttemptFinished(self._run.run_id, *values))

    def _log(self, entry: Mapping[str, Any]) -> None:
        detail = self.detail
        self._run.write_log(entry, self.folder, f"logs/{self._phase}.log", detail.task_id)
        if entry.get("flag"):
            self.flag(entry["flag"])
            self.logged_flags.add((self._phase, entry["flag"]))
        if entry.get("progress"):
            text = self.folder.redactor.text(describe(entry))
            self._run.emit(Activity(self._run.run_id, detail.task_id, detail.attempt, text))
