"""All that a plugin imports. The modules below this one are private."""

from agentcompass.api.benchmark import Benchmark, BenchmarkParams, Grade, Submission, Submitted
from agentcompass.api.documents import parse_document, read_text
from agentcompass.api.environment import MAX_FILE, Command, Environment, ExecResult
from agentcompass.api.errors import (
    AgentCompassError,
    AttemptError,
    EnvironmentLost,
    EnvironmentRejected,
    FieldError,
    Forfeit,
    HarnessCrashed,
    ImageUnavailable,
    InputError,
    LimitReached,
    ModelUnavailable,
    SetupFailed,
    Unsupported,
    VerifierFailed,
    VerifierTimeout,
    nearest,
    some,
)
from agentcompass.api.events import (
    Activity,
    AttemptFinished,
    Event,
    PhaseStarted,
    RunFinished,
    RunStarted,
)
from agentcompass.api.harness import Brief, Harness, Solution
from agentcompass.api.logs import log
from agentcompass.api.model import (
    Chat,
    Endpoint,
    Message,
    Model,
    ModelParams,
    Price,
    Reply,
    Tokens,
    Tool,
    ToolCall,
)
from agentcompass.api.network import NO_NETWORK, PUBLIC, NetworkPolicy
from agentcompass.api.output import CappedOutput
from agentcompass.api.params import INCIDENTAL, SECRET, Params
from agentcompass.api.plugin import Plugin, hookimpl
from agentcompass.api.provider import EnvironmentParams, Lease, Normalized, Provider, Sandbox
from agentcompass.api.sizes import format_size, parse_size
from agentcompass.api.task import Amount, Needs, Resources, Task, TaskKind
from agentcompass.api.threads import in_thread, uninterrupted
from agentcompass.api.transfer import File, download, upload
from agentcompass.api.validation import validate

__all__ = [
    "INCIDENTAL",
    "MAX_FILE",
    "NO_NETWORK",
    "PUBLIC",
    "SECRET",
    "Activity",
    "AgentCompassError",
    "Amount",
    "AttemptError",
    "AttemptFinished",
    "Benchmark",
    "BenchmarkParams",
    "Brief",
    "CappedOutput",
    "Chat",
    "Command",
    "Endpoint",
    "Environment",
    "EnvironmentLost",
    "EnvironmentParams",
    "EnvironmentRejected",
    "Event",
    "ExecResult",
    "FieldError",
    "File",
    "Forfeit",
    "Grade",
    "Harness",
    "HarnessCrashed",
    "ImageUnavailable",
    "InputError",
    "Lease",
    "LimitReached",
    "Message",
    "Model",
    "ModelParams",
    "ModelUnavailable",
    "Needs",
    "NetworkPolicy",
    "Normalized",
    "Params",
    "PhaseStarted",
    "Plugin",
    "Price",
    "Provider",
    "Reply",
    "Resources",
    "RunFinished",
    "RunStarted",
    "Sandbox",
    "SetupFailed",
    "Solution",
    "Submission",
    "Submitted",
    "Task",
    "TaskKind",
    "Tokens",
    "Tool",
    "ToolCall",
    "Unsupported",
    "VerifierFailed",
    "VerifierTimeout",
    "download",
    "format_size",
    "hookimpl",
    "in_thread",
    "log",
    "nearest",
    "parse_document",
    "parse_size",
    "read_text",
    "some",
    "uninterrupted",
    "upload",
    "validate",
]
