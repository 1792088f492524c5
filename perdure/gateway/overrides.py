"""What a request asks for beyond a user's words and files."""

from collections.abc import Collection, Iterator

from perdure.protocol.content import Content, DataContent, TextContent, UriContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import Stored
from perdure.protocol.messages import Message
from perdure.protocol.requests import Answer, CallerRequest

_FIELDS = ("instructions", "options", "context", "labels", "limits", "fork_from", "batch")
OVERRIDES = (*_FIELDS, "tools", "functions", "messages", "stored", "listing")


def check_overrides(request: CallerRequest, allowed: Collection[str]) -> None:
    for name, what in _overrides(request):
        if name not in allowed:
            raise PerdureError(
                "forbidden",
                f"callers may not send {what}; the operator can allow {name!r} "
                "with allow_overrides or --allow-override",
            )


def _overrides(request: CallerRequest) -> Iterator[tuple[str, str]]:
    yield from ((name, name) for name in _FIELDS if getattr(request, name, None))
    for tool in getattr(request, "tools", ()):
        # A function's description is a prompt, so choosing among tools doesn't allow writing one.
        is_function = isinstance(tool, dict) and tool.get("type") == "function"
        yield ("functions", "functions of their own") if is_function else ("tools", "tools")
    if isinstance(request, Answer) and not _is_plain_result(request.result):
        yield "messages", "content other than plain text and files"
    input = getattr(request, "input", [])
    if isinstance(input, Stored):
        yield "stored", "stored input"
    elif not all(map(_is_users_own, input)):
        yield "messages", "messages other than a user's plain text and files"


def _is_users_own(message: Message) -> bool:
    # Properties reach the provider, and can make a message pass for a summary.
    marked = message.additional_properties or message.author_name
    return message.role == "user" and not marked and all(map(_is_plain, message.contents))


def _is_plain_result(result: object) -> bool:
    """A result with a file is read as content, which has the same limits as a user's message."""
    items = result if isinstance(result, list) else [result]
    objects = [item for item in items if isinstance(item, dict)]
    if not any(item.get("type") in ("data", "uri") and "uri" in item for item in objects):
        return True
    return all(
        item.get("type") in ("text", "data", "uri") and not item.get("additional_properties")
        for item in objects
    )


def _is_plain(content: Content) -> bool:
    known = isinstance(content, TextContent | DataContent | UriContent)
    return known and not content.additional_properties
