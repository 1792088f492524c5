"""OpenTelemetry spans of model and tool calls, by the GenAI semantic conventions."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from temporalio import activity

from perdure.activities.telemetry import Hook, ObservedCall, ObservedToolCall
from perdure.protocol.content import (
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.values import shorten
from perdure.providers.model import ModelRequest

try:
    from opentelemetry import trace
    from opentelemetry.trace import Span, SpanKind, StatusCode, TracerProvider
except ModuleNotFoundError as error:
    _reason = f"telemetry needs {error.name}: pip install 'perdure[telemetry]'"
    raise ModuleNotFoundError(_reason, name=error.name) from None

__all__ = ["Tracing"]

MAX_MESSAGES = 20
MAX_TEXT_LENGTH = 8000
"""With whole transcripts in them, a run's spans would grow with the square of its length."""

_FLOATS = ("temperature", "top_p", "frequency_penalty", "presence_penalty")
_PROVIDERS = {
    "openai-chat": "openai",
    "amazon-bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
"""The providers that the conventions name differently. All but the first are the AI SDK's."""


class Tracing(Hook):
    """Makes `chat` and `execute_tool` spans, below those of Temporal's `TracingInterceptor`.

    Public members: none.

    Args:
        provider: The global one by default.
        content: Whether spans hold instructions, messages, and tools' arguments and results.
    """

    def __init__(self, provider: TracerProvider | None = None, *, content: bool = False) -> None:
        self._tracer, self._content = trace.get_tracer("perdure", None, provider), content

    @contextmanager
    def model_call(self, call: ObservedCall) -> Iterator[None]:
        provider, _, model = call.model.partition(":")
        attributes = {
            "provider.name": _PROVIDERS.get(provider, provider),
            "request.model": model or provider,
            **_request_attributes(call.request),
        }
        name, said = model or provider, partial(_model_content, call)
        with self._span("chat", name, SpanKind.CLIENT, call, attributes, said) as span:
            yield
            response = call.fold.response()
            usage, has_begun = response.usage, call.seconds_to_first_token is not None
            reason = response.finish_reason or ("error" if has_begun and call.error else None)
            counts = {
                "usage.input_tokens": usage.input_token_count,
                "usage.output_tokens": usage.output_token_count,
                "usage.cache_read.input_tokens": usage.cache_read_input_token_count,
                "usage.cache_write.input_tokens": usage.cache_creation_input_token_count,
                "usage.reasoning.output_tokens": usage.reasoning_output_token_count,
            }
            _set(span, {name: count or None for name, count in counts.items()})
            _set(span, {"response.id": call.receipt.response_id})
            _set(span, {"response.model": call.receipt.model})
            _set(span, {"response.finish_reasons": [reason] if reason else None})
            _set(span, {"response.time_to_first_chunk": call.seconds_to_first_token})

    @contextmanager
    def tool_call(self, call: ObservedToolCall) -> Iterator[None]:
        attributes = {
            "tool.name": call.tool,
            "tool.type": "function",
            "tool.call.id": call.content.call_id,
        }
        said = partial(_tool_content, call)
        with self._span("execute_tool", call.tool, SpanKind.INTERNAL, call, attributes, said):
            yield

    @contextmanager
    def _span(
        self,
        operation: str,
        subject: str,
        kind: SpanKind,
        call: ObservedCall | ObservedToolCall,
        attributes: Mapping[str, Any],
        content: Callable[[], Mapping[str, Any]],
    ) -> Iterator[Span]:
        """Time the block. A span with `content` is held back until middleware has redacted that."""
        shared = {
            "operation.name": operation,
            "agent.name": call.agent,
            "conversation.id": activity.info().workflow_id,
        }
        with self._tracer.start_as_current_span(
            f"{operation} {subject}",
            kind=kind,
            attributes=_named({**shared, **attributes}),
            end_on_exit=False,
        ) as span:
            yield span
            if call.error:
                span.set_attribute("error.type", call.error)
                span.set_status(StatusCode.ERROR)
        ended = time.time_ns()

        def end_with_content(_: object) -> None:
            _set(span, content())
            span.end(ended)

        if self._content and span.is_recording():
            call.shown.add_done_callback(end_with_content)
        else:
            span.end(ended)


def _request_attributes(request: ModelRequest) -> dict[str, Any]:
    """Describe what a request asks for, in the types that the conventions give."""
    options = request.options  # Middleware may have put anything there.
    numbers = {name: value for name, value in options.items() if isinstance(value, int | float)}
    stop, reasoning = options.get("stop"), options.get("reasoning")
    effort = reasoning.get("effort") if isinstance(reasoning, Mapping) else None
    return {
        **{f"request.{name}": numbers.get(name) for name in ("max_tokens", "seed")},
        **{f"request.{name}": float(numbers[name]) for name in _FLOATS if name in numbers},
        "request.stop_sequences": [stop] if isinstance(stop, str) else stop,
        "request.reasoning.level": effort or options.get("effort"),
        "request.stream": True,
        "output.type": None if request.output_schema is None else "json",
    }


def _model_content(call: ObservedCall) -> dict[str, str]:
    request = call.request
    said = {
        "system_instructions": request.instructions and [_text(request.instructions)],
        "input.messages": [_message(m) for m in request.messages[-MAX_MESSAGES:]],
        "output.messages": [_message(m) for m in call.shown.result().response().messages],
    }
    return {name: json.dumps(value, ensure_ascii=False) for name, value in said.items() if value}


def _tool_content(call: ObservedToolCall) -> dict[str, str | None]:
    result = call.shown.result()
    return {
        "tool.call.arguments": _cut(call.content.arguments),
        "tool.call.result": result and _cut(result),
    }


def _named(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {f"gen_ai.{name}": value for name, value in attributes.items() if value is not None}


def _set(span: Span, attributes: Mapping[str, Any]) -> None:
    span.set_attributes(_named(attributes))


def _cut(value: str | Mapping[str, Any]) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return shorten(text, MAX_TEXT_LENGTH)


def _text(text: str, kind: str = "text") -> dict[str, Any]:
    return {"type": kind, "content": _cut(text)}


def _message(message: Message) -> dict[str, Any]:
    parts = []
    for content in message.contents:
        match content:
            case TextContent():
                parts.append(_text(content.text))
            case TextReasoningContent():
                parts.append(_text(content.text, "reasoning"))
            case FunctionCallContent(call_id=id, name=name):
                arguments = _cut(content.arguments)
                parts.append({"type": "tool_call", "id": id, "name": name, "arguments": arguments})
            case FunctionResultContent(call_id=id, result=result):
                parts.append({"type": "tool_call_response", "id": id, "response": _cut(result)})
            case _:
                parts.append({"type": content.type})
    return {"role": message.role, "parts": parts}
