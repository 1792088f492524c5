"""What a Chat Completions client posts."""

import re
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from perdure.client.run import Run
from perdure.gateway.openai.errors import Refused
from perdure.gateway.openai.posted import start_request
from perdure.gateway.openai.tickets import Ticket
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.pacing import hidden_list, off_loop
from perdure.protocol.content import TextContent
from perdure.protocol.messages import Message
from perdure.protocol.values import Name

_SAMPLING = (
    *("temperature", "top_p", "max_tokens", "stop", "seed"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "verbosity"),
)
_UNSUPPORTED = {
    "logprobs": "an agent's answer has no log probabilities",
    "top_logprobs": "an agent's answer has no log probabilities",
    "audio": "an agent answers in text",
    "functions": "send `tools` instead",
    "function_call": "send `tool_choice` instead",
    "web_search_options": "give the agent a tool for that",
    "moderation": "give the agent middleware for that",
}
"""Parameters without which the answer would not be what was asked for."""
_INLINE_IMAGE = re.compile(r"\]\(data:[\w/.+-]+;base64,[A-Za-z0-9+/=]*+\)")


class StreamOptions(BaseModel):
    """What a stream has besides the answer."""

    include_usage: bool | None = None


class CompletionRequest(BaseModel):
    """OpenAI's request. Front ends add fields of their own, so unknown ones are ignored."""

    model_config = ConfigDict(extra="allow")

    model: Name
    messages: list[dict[str, Any]] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    response_format: dict[str, Any] | None = None
    n: int | None = None

    @property
    def is_structured(self) -> bool:
        return bool(self.response_format and self.response_format.get("type") != "text")

    def check(self) -> None:
        """Refuse what no agent can do."""
        if self.n not in (None, 1):
            raise _unsupported("n", "a run has one answer, so send a request for each")
        for name, reason in _UNSUPPORTED.items():
            if (self.model_extra or {}).get(name) not in (None, False, []):
                raise _unsupported(name, reason)
        if any(tool.get("type") != "function" for tool in self.tools or ()):
            raise _unsupported("tools", "only those of the type `function` are taken")

    async def start(
        self, call: RequestScope, messages: list[Message], source: Run | None = None
    ) -> StartRequest:
        """Return the request for a run that answers these messages, in a fork of any `source`."""
        extra = self.model_extra or {}
        sampling = {name: extra.get(name) for name in _SAMPLING}
        if (limit := extra.get("max_completion_tokens")) is not None:
            sampling["max_tokens"] = limit
        if effort := extra.get("reasoning_effort"):
            sampling["reasoning"] = {"effort": effort}
        history = await off_loop(
            lambda: hidden_list(_for_model(m) if m.role == "assistant" else m for m in messages),
            size=len(await call.request.body()),
        )
        return await start_request(
            call,
            self.model,
            history,
            tools=self.tools or (),
            tool_choice=self.tool_choice,
            parallel_tool_calls=self.parallel_tool_calls,
            response_format=self.response_format,
            sampling=sampling,
            source=source,
        )


def _for_model(message: Message) -> Message:
    """Take out of an earlier answer its ticket, which a model would imitate, and images' bytes."""
    contents = list(message.contents)
    for index, content in enumerate(contents):
        if isinstance(content, TextContent):
            text = _INLINE_IMAGE.sub("]()", content.text)
            if ticket := Ticket.of_text(text):
                text = text.rstrip().removesuffix(ticket.reference).rstrip() or text
            contents[index] = content.model_copy(update={"text": text})
    return message.model_copy(update={"contents": contents})


def _unsupported(name: str, reason: str) -> Refused:
    message = f"this value of `{name}` is not supported: {reason}"
    return Refused("invalid_input", message, param=name, code="unsupported_parameter")
