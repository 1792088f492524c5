"""A caller's `input`: its spellings, and what it must be to join a conversation."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Tag

from perdure.protocol.content import CONTENT_TYPES, Content, FunctionResultContent, UnknownContent
from perdure.protocol.files import check_files
from perdure.protocol.messages import Message
from perdure.protocol.openai_history import add_openai, is_openai
from perdure.protocol.values import Name, Wire

InputItem = str | Content | Message | Mapping[str, Any]
Input = InputItem | Sequence[InputItem] | None


class Stored(Wire):
    """Stands for `count` injections that were put in the store under the key `stored`."""

    stored: Name
    count: int = 1


def _is_stored(value: object) -> bool:
    return isinstance(value, Stored) or (isinstance(value, dict) and "stored" in value)


def _as_message(item: object, index: int) -> object:
    is_content = isinstance(item, dict) and "type" in item and "role" not in item
    message = {"role": "user", "contents": [item]} if is_content or isinstance(item, str) else item
    if not isinstance(message, dict):
        return message
    return {
        key: check_files(value, f"input.{index}.{key}") if key in ("content", "contents") else value
        for key, value in message.items()
    }


def _as_messages(value: object) -> object:
    if _is_stored(value):
        return value
    messages: list[object] = []
    for index, item in enumerate(items_of(value)):
        if is_openai(item):
            add_openai(messages, item, f"input.{index}")
        else:
            messages.append(_as_message(item, index))
    return messages


def items_of(input: object) -> list[Any]:
    return [] if input is None else input if isinstance(input, list) else [input]


Messages = Annotated[
    Annotated[list[Message], Tag("<messages>")] | Annotated[Stored, Tag("<stored>")],
    Discriminator(lambda value: "<stored>" if _is_stored(value) else "<messages>"),
    BeforeValidator(_as_messages),
]


def check_messages(messages: list[Message] | Stored) -> None:
    """Refuse input that would leave a conversation permanently invalid."""
    if isinstance(messages, Stored):
        return
    unanswered: set[str] = set()
    for message in messages:
        if not message.contents:
            raise ValueError(f"a {message.role} message has no contents")
        if unanswered and message.role != "tool":
            break
        for content in message.contents:
            if isinstance(content, UnknownContent):
                known = ", ".join(sorted(CONTENT_TYPES))
                raise ValueError(f"unknown content type {content.type!r}; the types are {known}")
            if isinstance(content, FunctionResultContent) != (message.role == "tool"):
                raise ValueError("function results go in tool messages, and nothing else does")
            if isinstance(content, FunctionResultContent):
                if content.call_id not in unanswered:
                    raise ValueError(f"the result for {content.call_id!r} follows no such call")
                unanswered.remove(content.call_id)
        if message.calls and message.role != "assistant":
            raise ValueError("only an assistant message can hold a function call")
        unanswered |= {call.call_id for call in message.calls}
    if unanswered:
        raise ValueError(f"the call {min(unanswered)!r} is not followed by its result")


class InputIds(Wire):
    """The ids of some inputs. `store` is the identity of the store that has their conversation."""

    ids: list[str]
    store: str | None = None
