"""The `openai-chat` model: Chat Completions, as OpenAI, vLLM, SGLang and llama.cpp serve them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
from msgspec import Meta

from agentcompass.api import (
    INCIDENTAL,
    SECRET,
    Endpoint,
    FieldError,
    Message,
    Model,
    ModelParams,
    Reply,
    Tariff,
    Tool,
)
from agentcompass_openai import wire
from agentcompass_openai.address import check_endpoint, request_url
from agentcompass_prices import list_price

if TYPE_CHECKING:
    from agentcompass_openai.transport import Transport

_SENT = (
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "seed",
    "stop",
    "reasoning_effort",
)
_RESERVED = ("model", "messages", "tools", "stream", "n")
_SERVERS_OWN = (
    "top_k min_p repetition_penalty presence_penalty frequency_penalty chat_template_kwargs "
    "tool_choice parallel_tool_calls response_format logit_bias"
)
_Count = Annotated[int, Meta(ge=1)] | None


class OpenAIChatParams(ModelParams, frozen=True, kw_only=True):
    temperature: Annotated[
        Annotated[float, Meta(ge=0)] | None, Meta(description="Unset: the server's.")
    ] = None
    top_p: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None, Meta(description="Unset: the server's.")
    ] = None
    max_tokens: Annotated[_Count, Meta(description="The most tokens of one reply.")] = None
    max_completion_tokens: Annotated[
        _Count, Meta(description="The same, under the name that OpenAI's reasoning models take.")
    ] = None
    seed: Annotated[int | None, Meta(description="The seed of the server's sampling.")] = None
    stop: Annotated[str | list[str] | None, Meta(description="Text that ends a reply.")] = None
    reasoning_effort: Annotated[str | None, Meta(description='Such as "low" or "high".')] = None
    extra_body: Annotated[
        dict[str, Any], Meta(description='Further fields of each request, such as {"top_k": 20}.')
    ] = {}
    extra_headers: Annotated[
        dict[str, str], Meta(description="Further HTTP headers. They count as secrets."), SECRET
    ] = {}
    stream: Annotated[
        bool, Meta(description="Stream replies, for a gateway that drops silent calls."), INCIDENTAL
    ] = False
    timeout_seconds: Annotated[
        float,
        Meta(gt=0, le=1e8, description="How long the endpoint may stay silent in one call."),
        INCIDENTAL,
    ] = 600

    foreign_fields: ClassVar[Mapping[str, str]] = {
        name: f'Put it in "extra_body": {{"extra_body": {{"{name}": ...}}}}.'
        for name in _SERVERS_OWN.split()
    }

    def __post_init__(self) -> None:
        for name in self.extra_body:
            if name in _RESERVED or (name in _SENT and getattr(self, name) is not None):
                raise FieldError("extra_body", f'has "{name}", which is set elsewhere. Remove it.')
        for name, value in self.extra_headers.items():
            if not (name + value).isprintable():
                raise FieldError("extra_headers", f"has a line break in {name!r}. Remove it.")


class OpenAIChat(Model):
    params: OpenAIChatParams

    _transport: Transport | None = None

    def __init__(self, params: OpenAIChatParams, endpoint: Endpoint) -> None:
        super().__init__(params, endpoint)
        check_endpoint(endpoint)
        chosen = {name: value for name in _SENT if (value := getattr(params, name)) is not None}
        self._fields = {"model": endpoint.name, **chosen}
        if params.stream:
            self._fields |= {"stream": True, "stream_options": {"include_usage": True}}
        self._fields |= params.extra_body

    def list_price(self, data_dir: Path) -> Tariff | None:
        return list_price(self.endpoint, data_dir)

    async def start(self) -> None:
        url = request_url(self.endpoint, "chat/completions")

        from agentcompass_openai.transport import Transport

        key = (self.endpoint.api_key or "").strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        headers |= self.params.extra_headers
        self._transport = Transport(url, headers, self.params.timeout_seconds)

    async def stop(self) -> None:
        if self._transport:
            await self._transport.close()

    async def complete(self, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> Reply:
        assert self._transport, "the model was not started"
        request = self._fields | wire.conversation(messages, tools)
        body, streamed = await self._transport.post(msgspec.json.encode(request))
        return wire.read_stream(body) if streamed else wire.read_reply(body)
