"""A conversation as the JSON of Messages."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Sequence
from typing import Any

from agentcompass.api import Message, Tool, ToolCall

_Block = dict[str, Any]


def conversation(messages: Sequence[Message], tools: Sequence[Tool], cache: bool) -> dict[str, Any]:
    system: list[_Block] = []
    turns: list[dict[str, Any]] = []
    for message in messages:
        role = "assistant" if message.role == "assistant" else "user"
        if message.role == "system" and not turns:
            system += _blocks(message)
        elif turns and turns[-1]["role"] == role:  # The results of parallel calls share one turn.
            turns[-1]["content"] += _blocks(message)
        else:
            turns.append({"role": role, "content": _blocks(message)})
    if cache and turns and turns[-1]["role"] == "user":
        turns[-1]["content"][-1] |= {"cache_control": {"type": "ephemeral"}}
    fields: dict[str, Any] = {"messages": turns}
    if system:
        fields["system"] = system
    if tools:
        fields["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in tools
        ]
    return fields


def _blocks(message: Message) -> list[_Block]:
    if blocks := message.carried.get("blocks"):
        return list(blocks)
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": message.tool_call_id}
        return [result | ({"content": message.content} if message.content.strip() else {})]
    # The service refuses a turn without a block, and a block without text.
    text = message.content if message.content.strip() else "(empty)" * (not message.tool_calls)
    return [{"type": "text", "text": text}] * bool(text) + list(map(_use, message.tool_calls))


def _use(call: ToolCall) -> _Block:
    arguments = None
    with contextlib.suppress(ValueError, RecursionError):
        arguments = json.loads(call.arguments)
    given = arguments if isinstance(arguments, dict) else {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": given}
