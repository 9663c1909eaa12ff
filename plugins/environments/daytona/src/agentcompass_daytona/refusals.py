"""Daytona's refusals, with their cause and the next step. It tells most apart only in words."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping

from agentcompass.api import AttemptError, EnvironmentRejected, ImageUnavailable, ProviderBusy

_CAUSES = {
    r"per sandbox": (
        "shape",
        'Check that "resources" are cores and GiB and lower them, or have the limit raised.',
    ),
    r"(total|resource) .*limit|quota|credits": (
        "quota",
        "Lower --task-concurrency or --provider-limit daytona=N, or raise the account's quota.",
    ),
    r"no available (runners|nodes)|capacity|queue time": (
        "capacity",
        'Try one sandbox again later, or another "target".',
    ),
    r"region|target": ("region", 'Check "target" against the regions of the account.'),
}
_IMAGE = re.compile(
    r"BUILD_FAILED|snapshot .*not (found|available)|pull access|manifest", re.IGNORECASE
)


def refusal(message: str, status: int | None, headers: Mapping[str, str]) -> AttemptError:
    said = " ".join(message.split()).rstrip(".")
    if _IMAGE.search(said):
        return ImageUnavailable(f"Daytona cannot get the image: {said}. Check its name and access.")
    for pattern, (cause, advice) in _CAUSES.items():
        if status != 429 and re.search(pattern, said, re.IGNORECASE):
            message = f"Daytona refused the sandbox ({cause}): {said}. {advice}"
            return EnvironmentRejected(message, may_pass=cause in ("quota", "capacity"))
    if status in (408, 409, 429) or (status or 0) >= 500:
        return busy(said, status, headers)
    advice = " Check DAYTONA_API_KEY and its permissions." * (status in (401, 403))
    return EnvironmentRejected(
        f"Daytona refused the sandbox: {said}.{advice}", universal=bool(advice)
    )


def busy(message: str, status: int | None, headers: Mapping[str, str]) -> ProviderBusy:
    if status != 429:
        return ProviderBusy(f"Daytona did not answer: {message}")
    waits = []
    for name, value in headers.items():
        if name.lower().startswith("retry-after"):  # Each of its limiters adds a suffix.
            with contextlib.suppress(ValueError):
                waits.append(int(value))
    return ProviderBusy(
        f"Daytona's rate limit was reached: {message.rstrip('.')}. Lower "
        "--env-open-qps daytona=QPS or --task-concurrency.",
        max(waits, default=None),
    )
