"""The list of a caller's chats."""

from datetime import datetime
from functools import partial
from typing import Annotated

from pydantic import Field
from starlette.responses import Response

from perdure.client.tenants import ConversationInfo, without_id
from perdure.gateway.routing import json_response
from perdure.gateway.scope import RequestScope, is_permitted
from perdure.protocol.content import DataContent, UriContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.values import Wire

TITLE_LENGTH = 80


class ChatEntry(Wire):
    """A chat in a list. Its `title` begins the user's first message, or names its files."""

    id: str
    title: str
    last_activity: datetime


class ChatList(Wire):
    """A page of chats, which can be short. While there is a `next`, pass it as `after` for more."""

    chats: list[ChatEntry]
    next: str | None = None


class _ChatListQuery(Wire):
    """Which page of the list to send."""

    limit: Annotated[int, Field(ge=1, le=100)] = 30
    after: str | None = None


async def list_chats(call: RequestScope, query: _ChatListQuery) -> Response:
    """List the caller's chats with this agent, the most recently active first."""
    agent = call.request.path_params["name"]
    client = await call.gateway.connected()
    select = partial(client.conversations, labels=await _selection(call, agent))
    found, cursor = await select(limit=query.limit, after=query.after), None
    if len(found) == query.limit:
        # The last may be one whose id the caller must not learn, so a page ends between instants.
        while (more := await select(limit=1, after=found[-1].cursor)) and (
            more[0].last_activity == found[-1].last_activity
        ):
            found += more
        cursor = without_id(found[-1].cursor) if more else None
    entries = [await _entry(call, agent, info) for info in found if not info.parent]
    page = ChatList(chats=[entry for entry in entries if entry], next=cursor)
    response = json_response(page.to_dict())
    response.headers["cache-control"] = "no-store"
    return response


async def _selection(call: RequestScope, agent: str) -> dict[str, str]:
    """Return the labels to list. An id can be all that protects a chat, so it needs some."""
    labels = await call.labels_for(agent)
    if not (labels or "listing" in call.gateway.overrides):
        raise PerdureError(
            "forbidden",
            "callers may not list chats; the operator can grant them labels in `authorize`, "
            "or allow 'listing' with allow_overrides or --allow-override",
        )
    return dict(labels)


async def _entry(call: RequestScope, agent: str, info: ConversationInfo) -> ChatEntry | None:
    """Describe a chat, unless the caller may not read it, or it is with another agent."""
    try:
        if not await is_permitted(call.find(info.id, agent)):
            return None
    except PerdureError as error:
        if error.kind not in ("invalid_input", "id_taken"):
            raise
        return None
    inspector = await call.inspector()
    if await inspector.recorded_agent(info.id, None) != agent:
        return None
    first = await inspector.first_user_message(info.id)
    title = _title(first) if first else ""
    return ChatEntry(id=info.id, title=title, last_activity=info.last_activity)


def _title(message: Message) -> str:
    files = (item for item in message.contents if isinstance(item, DataContent | UriContent))
    text = message.text.strip() or ", ".join(f.name or f.media_type or "File" for f in files)
    return " ".join(text[: 10 * TITLE_LENGTH].split())[:TITLE_LENGTH]
