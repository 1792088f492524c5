"""The little that a workflow knows of its conversation, which it shows in the Temporal UI."""

from collections.abc import Sequence
from itertools import islice

from perdure.protocol.content import DataContent, HostedFileContent, UriContent
from perdure.protocol.messages import Message
from perdure.protocol.updates import background_mark
from perdure.protocol.values import Wire, preview, shorten

QUESTION_LENGTH = 2000
RECENT_MESSAGES = 5
SEARCHED_MESSAGES = 100
"""How far back the last things said are looked for, so that a step's cost doesn't grow."""
NAMED_FILES = 5


class Said(Wire):
    """The start of what a user or a model said."""

    role: str
    text: str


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
    if background_mark(message):  # A tool's result must not pass for the user's words.
        return ""
    files = [
        f"[{preview(content.name or content.media_type or 'file', 80)}]"
        for content in message.contents
        if isinstance(content, DataContent | UriContent | HostedFileContent)
    ]
    if len(files) > NAMED_FILES:
        files = [f"[{len(files)} files]"]
    return "\n".join([*files, message.text]).strip()
