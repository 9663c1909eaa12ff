"""Ten small tasks in the format of `shell_tasks`, which need only `sh` and `python3`."""

from collections.abc import Iterable
from pathlib import Path

from agentcompass.api import Task
from agentcompass_shell_tasks import ScriptBenchmark, Scripts, read_tasks

__all__ = ["Starter"]


class Starter(ScriptBenchmark):
    def tasks(self, data_dir: Path) -> Iterable[Task[Scripts]]:
        return read_tasks(Path(__file__).with_name("tasks.yaml"), self.params.default_image)
