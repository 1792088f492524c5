"""The little that a workflow knows of its conversation, which it shows in the Temporal UI."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Annotated

from pydantic_core import to_json

from perdure.protocol.content import DataContent, HostedFileContent, UriContent
from perdure.protocol.messages import Message, is_internal
from perdure.protocol.values import SPARSE, Wire, preview, shorten

QUESTION_LENGTH = 2000
RECENT_MESSAGES = 5
SEARCHED_MESSAGES = 100
"""How far back the last things said are looked for, so that a step's cost doesn't grow."""
NAMED_FILES = 5
LEAD_BYTES = 8000
"""For all the texts of a `Lead` together, as JSON. A run keeps only the latest one."""


class Said(Wire):
    """The start of what a user or a model said."""

    role: str
    text: str
    missing: Annotated[int, SPARSE] = 0
    """How many characters of a message in a `Lead` had no room."""


class Lead(Wire):
    """What led to the calls that wait: the model's message `head`, and the input before it."""

    head: str
    said: list[Said]


def lead_to(head: str, asking: Message, earlier: Sequence[Message] = ()) -> Lead:
    """The text of `asking`, and of the input that it answers. The newest gets its room first."""
    inputs = takewhile(lambda each: each.role == "user", reversed(earlier[-RECENT_MESSAGES:]))
    said, room = [], LEAD_BYTES
    for message in (asking, *inputs):
        if whole := _text_of(message):
            text = whole[:room]
            while text and (size := len(to_json(text))) > room:
                text = text[: len(text) * room // size]
            room = max(room - len(to_json(text)), 0)
            said.append(Said(role=message.role, text=text, missing=len(whole) - len(text)))
    return Lead(head=head, said=said[::-1])


def question_in(messages: Sequence[Message]) -> str:
    """The start of the last thing that a user said."""
    asked = (message for message in reversed(messages) if message.role == "user")
    return shorten(next(filter(None, map(_text_of, asked)), ""), QUESTION_LENGTH)


def last_said(messages: Sequence[Message]) -> list[Said]:
    newest_first = (
        Said(role=message.role, text=preview(text))
        for message in reversed(messages[-SEARCHED_MESSAGES:])
        if message.role in ("user", "assistant") and (text := _text_of(message))
    )
    return list(islice(newest_first, RECENT_MESSAGES))[::-1]


def _text_of(message: Message) -> str:
    """The names of files come first, so that a long text doesn't hide them."""
    if is_internal(message):  # It must not pass for the user's words.
        return ""
    files = [
        f"[{preview(content.name or content.media_type or 'file', 80)}]"
        for content in message.contents
        if isinstance(content, DataContent | UriContent | HostedFileContent)
    ]
    if len(files) > NAMED_FILES:
        files = [f"[{len(files)} files]"]
    return "\n".join([*files, message.text]).strip()
