"""Tell a conversation that does not fit, which is the agent's limit, from an endpoint's fault."""

from __future__ import annotations

import contextlib
import datetime
import email.utils
import json
import math
import re
import time
from collections.abc import Mapping

from agentcompass.api import LimitReached, ModelBusy, ModelUnavailable

# The words of OpenAI, Anthropic, vLLM, SGLang, llama.cpp and the usual gateways.
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|prompt is too long"
    r"|maximum (context|model) length|(exceeds?|longer than) the [\w' ]{0,30}context "
    r"(length|window|size)|exceeds the maximum allowed length|exceed context limit",
    re.IGNORECASE,
)
# OpenAI answers 429 to an empty account too, and no wait cures that.
_NO_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low|budget.{0,12}exceeded",
    re.IGNORECASE,
)
_ADVICE = {
    401: "Check MODEL_API_KEY.",
    402: "Check the account's credit.",
    403: "Check MODEL_API_KEY, and that it may use this model.",
    404: "Check MODEL, and that --model-base-url ends as the server's does, often in /v1.",
    429: "Lower --task-concurrency, or check the account's quota.",
}
_BUSY = (429, 502, 503, 529)
_MAY_PASS = (200, 408, 409, 425)


def refusal(
    status: int, body: str, headers: Mapping[str, str] | None = None
) -> LimitReached | ModelUnavailable:
    """`status` is 200 for an error that came inside a response."""
    words = _message(body)
    if status in (200, 400, 413, 422) and _TOO_LONG.search(body[:10_000]):
        return LimitReached("context_limit", words)
    answer = "an error" if status == 200 else f"status {status}"
    status = 402 if _NO_CREDIT.search(body[:10_000]) else status
    is_redirect = 300 <= status < 400
    advice = _ADVICE.get(status, "Give --model-base-url the final address." * is_redirect)
    said = f"the model's endpoint answered with {answer}: {words or 'no reason given'}"
    message, wait = f"{said.rstrip('.')}. {advice}".strip(), retry_after(headers or {})
    if status in _BUSY or (status >= 500 and wait is not None):
        return ModelBusy(message, wait, rate_limit=status == 429)
    return ModelUnavailable(
        message,
        may_pass=status in _MAY_PASS or status >= 500,
        universal=status in (401, 402, 404, 405) or is_redirect,
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the endpoint asks for: as a number, as a date, or in milliseconds."""
    given = {name.lower(): value for name, value in headers.items()}
    for name, unit in (("retry-after-ms", 1e-3), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if 0 <= (seconds := float(given[name]) * unit) < math.inf:
                return seconds
    with contextlib.suppress(KeyError, ValueError, OverflowError):
        date = email.utils.parsedate_to_datetime(given["retry-after"])
        return max(date.replace(tzinfo=date.tzinfo or datetime.UTC).timestamp() - time.time(), 0)
    return None


def excerpt(text: str, width: int = 500) -> str:
    """Cut between words: half of an echoed key would slip past the mask."""
    words = " ".join(text[: 20 * width].split())
    return words if len(words) <= width else words[:width].rpartition(" ")[0] + " ..."


def _message(body: str) -> str:
    try:
        found = json.loads(body)
    except (ValueError, RecursionError):
        found = body
    for key in ("error", "message", "detail"):
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return excerpt(found if isinstance(found, str) else body)
