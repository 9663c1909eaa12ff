from agentcompass_shell_tasks.benchmark import (
    ScriptBenchmark,
    ScriptParams,
    ShellTasks,
    ShellTasksParams,
)
from agentcompass_shell_tasks.rows import Scripts, read_tasks

__all__ = [
    "ScriptBenchmark",
    "ScriptParams",
    "Scripts",
    "ShellTasks",
    "ShellTasksParams",
    "read_tasks",
]
