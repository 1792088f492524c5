"""What both APIs need to know of a conversation's past to send it again."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from perdure.protocol.content import FunctionCallContent
from perdure.protocol.messages import Message
from perdure.providers.model import ModelRequest
from perdure.providers.openai import wire
from perdure.providers.openai.wire import Object

T = TypeVar("T")
_MAX_CALL_ID = 40


@dataclass(frozen=True)
class Turn:
    """An assistant message, which is `own` if the model that is about to be called made it."""

    own: bool
    kept: dict[str, Object]
    """The raw items of its calls, by call id."""

    @classmethod
    def of(cls, message: Message, origin: str) -> "Turn":
        if wire.private(message, "origin") != origin:
            return cls(False, {})
        return cls(True, {call.call_id: wire.private(call, "item") or {} for call in message.calls})

    def call_id(self, given: str) -> str:
        """Other providers' ids can be longer than OpenAI allows."""
        if self.own or len(given) <= _MAX_CALL_ID:
            return given
        return f"call_{hashlib.sha256(given.encode()).hexdigest()[:24]}"


def converted(request: ModelRequest, origin: str, convert: Callable[[Message, Turn], T]) -> list[T]:
    """Each message, converted once, with the turn that it is or that it follows."""
    done = request.messages[: len(request.cache.get(origin, ()))]
    latest = next((message for message in reversed(done) if message.role == "assistant"), None)
    turn = Turn.of(latest, origin) if latest else Turn(True, {})

    def step(message: Message) -> T:
        nonlocal turn
        if message.role == "assistant":
            turn = Turn.of(message, origin)
        return convert(message, turn)

    return request.converted(origin, step)


def function_of(call: FunctionCallContent) -> Object:
    """Servers check past calls, and answer 400 to a made-up name or arguments cut short."""
    try:
        arguments = call.arguments_json if call.parse_arguments() else "{}"
    except ValueError:
        arguments = "{}"
    return {"name": re.sub(r"[^a-zA-Z0-9_-]", "_", call.name) or "unnamed", "arguments": arguments}
