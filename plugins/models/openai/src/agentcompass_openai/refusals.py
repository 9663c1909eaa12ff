"""Tell a conversation that does not fit, which is the agent's limit, from an endpoint's fault."""

from __future__ import annotations

import json
import re

from agentcompass.api import LimitReached, ModelUnavailable

# The words of OpenAI, vLLM, SGLang, llama.cpp and the usual gateways.
_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|ContextWindowExceeded|prompt is too long"
    r"|maximum (context|model) length|(exceeds?|longer than) the [\w' ]{0,30}context "
    r"(length|window|size)|exceeds the maximum allowed length",
    re.IGNORECASE,
)
_ADVICE = {
    401: "Check MODEL_API_KEY.",
    403: "Check MODEL_API_KEY, and that it may use this model.",
    404: "Check MODEL, and that --model-base-url ends as the server's does, often in /v1.",
    429: "Lower --task-concurrency, or check the account's quota.",
}


def refusal(status: int, body: str) -> LimitReached | ModelUnavailable:
    """`status` is 200 for an error that came inside a response."""
    words = _message(body)
    if status in (200, 400, 413, 422) and _TOO_LONG.search(body[:10_000]):
        return LimitReached("context_limit", words)
    redirected = "Give --model-base-url the final address." if 300 <= status < 400 else ""
    answer = "an error" if status == 200 else f"status {status}"
    said = f"the model's endpoint answered with {answer}: {words or 'no reason given'}"
    return ModelUnavailable(f"{said.rstrip('.')}. {_ADVICE.get(status, redirected)}".strip())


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
