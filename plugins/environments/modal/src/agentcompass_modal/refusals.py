"""Modal's refusals, with their cause and the next step."""

from __future__ import annotations

import re

from modal import exception

from agentcompass.api import AttemptError, EnvironmentRejected, ImageUnavailable, ProviderBusy

_CAUSES = {
    r"capacity|schedul|no .*available": (
        "capacity",
        'Try one sandbox again later, or widen "region", "cloud" or "gpu".',
    ),
    r"region|cloud": ("region", 'Check "region" and "cloud", and that the plan includes them.'),
    r"quota|concurren|spend|billing|limit of": (
        "quota",
        "Lower --task-concurrency or --provider-limit modal=N, or raise the workspace's quota.",
    ),
    r"gpu": ("GPU", 'Write "gpu" exactly as Modal names it, and check that the plan includes it.'),
    r"cpu|memory": ("shape", 'Check that "cpu" is in cores and "memory" in MiB, and lower them.'),
}
_MAY_PASS = (
    exception.ServiceError,
    exception.InternalError,
    exception.ConnectionError,
    exception.TimeoutError,
    TimeoutError,
    OSError,
)


def refusal(error: Exception) -> AttemptError:
    said = " ".join(str(error).split()).rstrip(".") or type(error).__name__
    if isinstance(error, exception.ImageBuildError):
        return ImageUnavailable(f"Modal cannot get the image: {said}. Check its name and access.")
    if re.search(r"rate.?limit|too many requests", said, re.IGNORECASE):
        return ProviderBusy(
            f"Modal's rate limit was reached: {said}. Lower --env-open-qps modal=QPS or "
            "--task-concurrency."
        )
    for pattern, (cause, advice) in _CAUSES.items():
        if re.search(pattern, said, re.IGNORECASE):
            message = f"Modal refused the sandbox ({cause}): {said}. {advice}"
            return EnvironmentRejected(message, may_pass=cause in ("quota", "capacity"))
    if isinstance(error, (*_MAY_PASS, exception.AlreadyExistsError)):
        return ProviderBusy(
            f"Modal did not start the sandbox: {said}. If it lacks capacity, widen "
            '"region", "cloud" or "gpu".'
        )
    is_locked_out = isinstance(error, exception.AuthError)
    return EnvironmentRejected(f"Modal refused the sandbox: {said}.", universal=is_locked_out)
