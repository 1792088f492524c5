"""What a request to create a response posts, and its replies to the response before it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, StrictBool
from pydantic_core import to_json

from perdure.gateway.openai.errors import Refused
from perdure.gateway.openai.posted import read_items
from perdure.gateway.openai.response_parts import SERVER_LABEL, CallerAsk, ResponseId
from perdure.protocol.content import FunctionResultContent
from perdure.protocol.errors import invalid_input
from perdure.protocol.messages import Message
from perdure.protocol.requests import Decision, parse
from perdure.protocol.values import Name, Wire, preview

Item = dict[str, Any]
Reply = Decision | FunctionResultContent

_REPLIES = {"function_call_output": "call_id", "mcp_approval_response": "approval_request_id"}
"""The kinds of item that reply to a request, each with the field that names the request."""
_NOT_FOR_MODELS = ("mcp_approval_request", "mcp_approval_response", "image_generation_call")
_OUTPUTS = ("function_call", "mcp_approval_request", "image_generation_call", "reasoning")


class TextSettings(Wire):
    """How the answer is written."""

    format: Item | None = None


class PostedResponse(Wire):
    """The fields of OpenAI's request that have a meaning here. Others are ignored."""

    model: Name
    input: str | list[Item] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    background: StrictBool | None = None
    stream: StrictBool | None = None
    store: StrictBool | None = None
    tools: list[Item] | None = None
    tool_choice: str | Item | None = None
    parallel_tool_calls: StrictBool | None = None
    text: TextSettings | None = None
    temperature: float | None = None
    top_p: float | None = None
    max_output_tokens: int | None = None
    reasoning: Item | None = None
    metadata: (
        Annotated[
            dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
            Field(max_length=16),
        ]
        | None
    ) = None
    conversation: str | Item | None = None
    prompt: Item | None = None

    def check(self) -> None:
        """Refuse what would change the answer if it were ignored."""
        if self.conversation:
            reason = "conversations are not supported; use previous_response_id"
            raise Refused("invalid_input", reason, param="conversation")
        if self.prompt:
            reason = "stored prompts are not supported; the agent has its own instructions"
            raise Refused("invalid_input", reason, param="prompt")
        if self.background and self.store is False:
            reason = "a background response must be stored, or nobody could read it"
            raise Refused("invalid_input", reason, param="store")

    @property
    def items(self) -> list[Item]:
        if isinstance(self.input, str):
            return [{"role": "user", "content": self.input}]
        return self.input or []

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords of `start_request`, apart from the instructions."""
        format = self.text.format if self.text else None
        if format and format.get("type") == "json_schema":
            described = {name: value for name, value in format.items() if name != "type"}
            format = {"type": "json_schema", "json_schema": described}
        # Some clients take a request for approval only from a server that they have declared.
        tools = [tool for tool in self.tools or () if tool.get("server_label") != SERVER_LABEL]
        sampling = {
            "temperature": self.temperature,
            "top_p": self.top_p,
            "max_tokens": self.max_output_tokens,
            "reasoning": {k: v for k, v in (self.reasoning or {}).items() if v} or None,
        }
        return {
            "tools": tools,
            "tool_choice": self.tool_choice,
            "parallel_tool_calls": self.parallel_tool_calls,
            "response_format": format,
            "sampling": sampling,
        }

    @property
    def prompts(self) -> list[Item]:
        """The instructions, and the system messages in the input."""
        own = [{"role": "system", "content": self.instructions}] if self.instructions else []
        return [*own, *filter(_is_prompt, self.items)]

    @property
    def prompts_digest(self) -> str | None:
        return hashlib.sha256(to_json(self.prompts)).hexdigest()[:16] if self.prompts else None


@dataclass(frozen=True)
class FollowUp:
    """The `items` that a request adds to the response `previous`."""

    previous: ResponseId
    items: list[Item]

    @classmethod
    def of(cls, posted: PostedResponse) -> Self | None:
        """Find what a request follows: by its id, or by the requests that end a whole history."""
        items = posted.items
        if posted.previous_response_id:
            return cls(ResponseId.parse(posted.previous_response_id), items)
        end = max((i + 1 for i, item in enumerate(items) if _is_output(item)), default=0)
        named = [*map(_replied_to, items[end:]), items[end - 1].get("id") if end else None]
        previous = next(filter(None, map(ResponseId.behind, named)), None)
        return cls(previous, items[end:]) if previous else None

    @property
    def has_decisions(self) -> bool:
        return any(item.get("type") == "mcp_approval_response" for item in self.items)

    def replies(self, requests: list[CallerAsk]) -> tuple[dict[str, Reply], list[Message]]:
        """Return the reply to each request, by the run's id for it, and the other messages."""
        by_id = {request.id: request for request in requests}
        given = dict(self._given(by_id))
        others = read_items(i for i in self.items if not (_is_reply(i) or _is_prompt(i)))
        for request in requests:
            call_id = request.ask.call_id
            if request.is_question and others and others[0].role == "user":
                given[call_id] = _answer_in(others.pop(0), call_id)
            elif call_id not in given:
                raise Refused("invalid_input", _missing(request), param="input")
        return given, others

    def _given(self, requests: dict[str, CallerAsk]) -> Iterator[tuple[str, Reply]]:
        for item in filter(_is_reply, self.items):
            id, is_output = str(_replied_to(item)), item["type"] == "function_call_output"
            request = requests.pop(id, None)
            if not request or request.is_question or request.is_function != is_output:
                reason = f"{self.previous} has no request {preview(id)!r} for this {item['type']}"
                raise Refused("invalid_input", f"{reason}, or it is answered twice", param="input")
            call_id = request.ask.call_id
            if is_output:
                [message] = read_items([{**item, "call_id": call_id}])
                [result] = message.contents
                assert isinstance(result, FunctionResultContent)
                yield call_id, result
            else:
                fields = {"approved": item.get("approve"), "reason": item.get("reason")}
                yield call_id, parse(Decision, {"call_id": call_id, **fields})


def history_in(items: list[Item]) -> list[Item]:
    """Return the items that a model is shown."""
    return [item for item in items if item.get("type") not in _NOT_FOR_MODELS]


def _is_prompt(item: Item) -> bool:
    return item.get("role") in ("system", "developer")


def _is_output(item: Item) -> bool:
    return item.get("role") == "assistant" or item.get("type") in _OUTPUTS


def _is_reply(item: Item) -> bool:
    return str(item.get("type")) in _REPLIES


def _replied_to(item: Item) -> object:
    return item.get(_REPLIES[item["type"]]) if _is_reply(item) else None


def _answer_in(message: Message, call_id: str) -> FunctionResultContent:
    has_files = any(content.type != "text" for content in message.contents)
    fields = {"result": message.text, "items": message.contents if has_files else []}
    with invalid_input("the answer"):
        return FunctionResultContent.model_validate({"call_id": call_id, **fields})


def _missing(request: CallerAsk) -> str:
    if request.is_question:
        return "the agent has asked a question; answer it with a user's message"
    kind = "a function_call_output" if request.is_function else "an mcp_approval_response"
    return f"the call of {request.ask.name!r} waits; send {kind} for {request.id!r}"
