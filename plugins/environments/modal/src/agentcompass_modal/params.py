"""The fields of the `modal` provider, and their checks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from msgspec import Meta

from agentcompass.api import INCIDENTAL, EnvironmentParams, Params
from agentcompass_modal.amounts import cores, gpus, mebibytes
from agentcompass_sandboxes import one_of

MAX_LIFETIME = 24 * 3600

# Unconstrained, as msgspec cannot mix a constrained number with a sequence. `amounts` checks them.
_Amount = str | int | float | list[str | int | float] | None
_Gpu = str | int | None
_NO_DISK = "Modal has no setting for the size of the disk."


class ModalResources(Params, frozen=True, kw_only=True):
    cpu: Annotated[_Amount, Meta(description="As the top-level `cpu`.")] = None
    cpus: Annotated[_Amount, Meta(description="Another name for `cpu`.")] = None
    memory: Annotated[_Amount, Meta(description="As the top-level `memory`.")] = None
    memory_mb: Annotated[_Amount, Meta(description="Another name for `memory`, in MiB.")] = None
    memory_gb: Annotated[_Amount, Meta(description="Another name for `memory`, in GiB.")] = None
    gpu: Annotated[_Gpu, Meta(description="As the top-level `gpu`.")] = None
    gpus: Annotated[_Gpu, Meta(description="Another name for `gpu`.")] = None

    foreign_fields: ClassVar[Mapping[str, str]] = dict.fromkeys(("disk", "storage"), _NO_DISK)

    def canonical(self) -> dict[str, Any]:
        def agreed(read: Any, *names: str) -> Any:
            return one_of(
                {f"resources.{n}": read(f"resources.{n}", getattr(self, n)) for n in names}
            )

        def memory(field: str, given: Any) -> Any:
            return mebibytes(field, given, 1024 if field.endswith("_gb") else 1)

        return {
            "cpu": agreed(cores, "cpu", "cpus"),
            "memory": agreed(memory, "memory", "memory_mb", "memory_gb"),
            "gpu": agreed(gpus, "gpu", "gpus"),
        }


class ModalParams(EnvironmentParams, frozen=True, kw_only=True):
    cpu: Annotated[
        _Amount,
        Meta(description="Physical cores: a request, or [REQUEST, LIMIT]. Unset: 0.125 requested."),
    ] = None
    memory: Annotated[
        _Amount,
        Meta(
            description='MiB or a size such as "6g": a request, or [REQUEST, LIMIT]. '
            "Unset: 128 MiB requested."
        ),
    ] = None
    gpu: Annotated[
        _Gpu, Meta(description='A type such as "A100" or "H100:2", or a count of any type.')
    ] = None
    resources: Annotated[
        ModalResources | None,
        Meta(description="The same three as one mapping. The top-level fields beat it."),
        INCIDENTAL,  # The fingerprint takes them as resolved, by whichever name they came.
    ] = None
    cloud: Annotated[
        str | None, Meta(description='The cloud to run in, such as "aws". Unset: any.')
    ] = None
    region: Annotated[
        str | list[str] | None, Meta(description='Such as "us-east", or a list. Unset: any.')
    ] = None
    app_name: Annotated[
        str,
        Meta(pattern=r"^[A-Za-z0-9._-]{1,63}$", description="The app that holds the sandboxes."),
        INCIDENTAL,
    ] = "agentcompass"
    timeout: Annotated[
        Annotated[int, Meta(ge=10, le=MAX_LIFETIME)] | None,
        Meta(
            description="A sandbox's lifetime in seconds, up to a day. Unset: from the deadlines."
        ),
        INCIDENTAL,
    ] = None
    idle_timeout: Annotated[
        int,
        Meta(ge=0, description="Seconds without a call from the driver until it ends; 0: never."),
        INCIDENTAL,
    ] = 900
    tags: Annotated[
        dict[str, str], Meta(description="Further tags for each sandbox."), INCIDENTAL
    ] = {}
    create_timeout_seconds: Annotated[
        float,
        Meta(gt=0, le=3000, description="How long one try may wait for a sandbox to start."),
        INCIDENTAL,
    ] = 600

    foreign_fields: ClassVar[Mapping[str, str]] = {
        "cpus": 'It calls that "cpu".',
        "gpus": 'It calls that "gpu".',
        **dict.fromkeys(
            ("memory_mb", "memory_gb"), 'It calls that "memory", or takes it in "resources".'
        ),
        "memory_swap": 'It has no swap. For a hard limit, write "memory": [REQUEST, LIMIT].',
        **dict.fromkeys(("disk", "storage", "storage_opt"), _NO_DISK),
        "target": 'It calls that "region".',
        "labels": 'It calls that "tags".',
        "lifetime": 'It calls that "timeout", in seconds.',
        "auto_stop_interval": 'It calls that "idle_timeout", in seconds.',
    }

    rival_fields = (
        ("cpu", "resources.cpu", "resources.cpus"),
        ("memory", "resources.memory", "resources.memory_mb", "resources.memory_gb"),
        ("gpu", "resources.gpu", "resources.gpus"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.canonical()

    def canonical(self) -> dict[str, Any]:
        top = {
            "cpu": cores("cpu", self.cpu),
            "memory": mebibytes("memory", self.memory),
            "gpu": gpus("gpu", self.gpu),
        }
        layers = [self.resources.canonical() if self.resources else {}, top]
        return {
            name: value for layer in layers for name, value in layer.items() if value is not None
        }
