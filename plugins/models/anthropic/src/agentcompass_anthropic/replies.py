"""Read a reply of Messages, whole or streamed."""

from __future__ import annotations

import collections
import contextlib
import json
from typing import Any

import msgspec

from agentcompass.api import Message, Reply, Tokens, ToolCall
from agentcompass_endpoints import Count, cut_short, decode, events, malformed, paid, refusal

_KIND = "a message"
_FINISHES = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}
# An error inside a stream has the status that it would have had before the stream began.
_STATUSES = {"overloaded_error": 529, "rate_limit_error": 429, "invalid_request_error": 400}


class _Block(msgspec.Struct, omit_defaults=True):
    """Also the delta that adds to one."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Usage(msgspec.Struct):
    input_tokens: Count = None
    output_tokens: Count = None
    cache_read_input_tokens: Count = None
    cache_creation_input_tokens: Count = None


class _Error(msgspec.Struct):
    type: str | None = None


class _Message(msgspec.Struct):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: _Usage | None = None
    error: _Error | str | None = None


class _Event(msgspec.Struct):
    type: str = ""
    index: int = 0
    message: _Message | str | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: _Usage | None = None
    error: _Error | str | None = None


_MESSAGE = msgspec.json.Decoder(_Message, strict=False)
_EVENT = msgspec.json.Decoder(_Event, strict=False)


def read_reply(body: bytes) -> Reply:
    message = decode(body, _MESSAGE, _KIND)
    if message.error:
        raise paid(_refusal(message.error, body), _tokens(message.usage))
    if message.content is None:
        raise paid(malformed(_KIND, "it has no content", body), _tokens(message.usage))
    return _reply(message.content, message.stop_reason, message.usage)


def read_stream(body: bytes) -> Reply:
    blocks: dict[int, _Block] = {}
    deltas: dict[int, list[_Block]] = collections.defaultdict(list)
    usage, stop_reason = _Usage(), None
    for data in events(body):
        event = decode(data, _EVENT, _KIND)
        counted = event.message.usage if isinstance(event.message, _Message) else event.usage
        for name, count in msgspec.structs.asdict(counted or _Usage()).items():
            setattr(usage, name, getattr(usage, name) if count is None else count)
        if event.error or event.type == "error":
            raise paid(_refusal(event.error, data), _tokens(usage))
        if event.content_block:
            blocks[event.index] = event.content_block
        elif event.delta and event.type == "content_block_delta":
            deltas[event.index].append(event.delta)
        elif event.delta:
            stop_reason = event.delta.stop_reason or stop_reason
    if stop_reason is None:
        raise paid(cut_short(), _tokens(usage))
    for index, block in blocks.items():
        for name in ("text", "thinking", "signature", "partial_json"):
            if pieces := [piece for one in deltas[index] if (piece := getattr(one, name))]:
                setattr(block, name, "".join([getattr(block, name) or "", *pieces]))
    return _reply(list(blocks.values()), stop_reason, usage)


def _refusal(error: _Error | str | None, body: bytes) -> Exception:
    kind = error.type if isinstance(error, _Error) else None
    return refusal(_STATUSES.get(kind or "", 200), body.decode(errors="replace"))


def _reply(blocks: list[_Block], stop_reason: str | None, usage: _Usage | None) -> Reply:
    calls = []
    for block in (block for block in blocks if block.type == "tool_use"):
        arguments = block.partial_json or json.dumps(block.input or {}, ensure_ascii=False)
        calls.append(ToolCall(block.id or "", block.name or "", arguments))
        block.input, block.partial_json = {}, None
        with contextlib.suppress(ValueError, msgspec.DecodeError):  # The reply may be cut off.
            block.input = msgspec.json.decode(arguments, type=dict)
    # Thinking must come back as it was signed, in its place among the other blocks.
    thinks = any(block.type in ("thinking", "redacted_thinking") for block in blocks)
    kept = [block for block in blocks if block.type != "text" or (block.text or "").strip()]
    is_whole = thinks and kept[-1].type in ("text", "tool_use")
    message = Message(
        "assistant",
        "".join(block.text or "" for block in blocks),
        tuple(calls),
        reasoning="\n\n".join(block.thinking for block in blocks if block.thinking) or None,
        carried={"blocks": msgspec.to_builtins(kept)} if is_whole else {},
    )
    return Reply(message, _tokens(usage), _FINISHES.get(stop_reason or "", stop_reason))


def _tokens(usage: _Usage | None) -> Tokens | None:
    """This protocol leaves what was read from or written to the cache out of its input tokens."""
    if usage is None or usage.input_tokens is None or usage.output_tokens is None:
        return None
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    return Tokens(usage.input_tokens + read + written, usage.output_tokens, read, 0, written)
