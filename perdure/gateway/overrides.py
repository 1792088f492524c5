"""What a request asks for beyond a user's words and files."""

from collections.abc import Collection, Iterator

from perdure.protocol.content import Content, DataContent, TextContent, UriContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.messages import Message
from perdure.protocol.requests import Request

_FIELDS = ("instructions", "tools", "options", "context", "limits", "fork_from")
OVERRIDES = (*_FIELDS, "messages", "stored")


def check_overrides(request: Request, allowed: Collection[str]) -> None:
    for name, what in _overrides(request):
        if name not in allowed:
            raise PerdureError(
                "forbidden",
                f"callers may not send {what}; the operator can allow {name!r} "
                "with allow_overrides or --allow-override",
            )


def _overrides(request: Request) -> Iterator[tuple[str, str]]:
    yield from ((name, name) for name in _FIELDS if getattr(request, name, None))
    input = getattr(request, "input", [])
    if isinstance(input, Stored):
        yield "stored", "stored input"
    elif not all(map(_is_users_own, input)):
        yield "messages", "messages other than a user's plain text and files"


def _is_users_own(message: Message) -> bool:
    # Properties reach the provider, and can make a message pass for a summary.
    marked = message.additional_properties or message.author_name
    return message.role == "user" and not marked and all(map(_is_plain, message.contents))


def _is_plain(content: Content) -> bool:
    known = isinstance(content, TextContent | DataContent | UriContent)
    return known and not content.additional_properties
