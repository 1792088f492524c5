"""Lists and totals by label. They come from the store, so they outlast Temporal's retention."""

import base64
import json
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from perdure.client.connection import Connection
from perdure.client.listing import check_limit
from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import LabelName, check_labels
from perdure.protocol.usage import Costed, Usage
from perdure.protocol.values import Wire, preview
from perdure.store.labels import GROUPS, Found, Selection

MAX_PAGE = 10_000
MAX_GROUPS = 10

_cursor = TypeAdapter(tuple[float, Annotated[str, Field(pattern=r"^[^\x00]*$")]])
_label_name = TypeAdapter(LabelName)


class ConversationInfo(Wire):
    """A conversation in a list."""

    id: str
    labels: dict[str, str]
    agent: str | None = None
    """The agent that made its latest model call."""
    parent: str | None = None
    """The conversation that called it as a sub-agent."""
    started_at: datetime | None = None
    last_activity: datetime
    cursor: str
    """Pass this as `after` to list the conversations that follow this one."""


class UsageTotal(Costed):
    """What a group of model calls used."""

    group: dict[str, str | None]
    """A value for each name in `by`."""
    usage: Usage = Field(default_factory=Usage)
    cost: float | None = 0
    """In US dollars. It is None if there are `unpriced_calls`, and `known_cost` is the others'."""
    calls: int = 0
    """Each attempt counts."""
    unpriced_calls: int = 0


async def conversations(
    connection: Connection, labels: Mapping[str, str] | None, limit: int, after: str | None
) -> list[ConversationInfo]:
    check_limit(limit, MAX_PAGE)
    selection = Selection(connection.conversation(""), check_labels(labels))
    place = None if after is None else _read_cursor(after)
    page = await (await connection.used_store()).conversations(selection, place, limit)
    return [_info(found, selection.prefix) for found in page]


def _info(found: Found, prefix: str) -> ConversationInfo:
    return ConversationInfo(
        id=found.id.removeprefix(prefix),
        labels=json.loads(found.labels),
        agent=found.agent,
        parent=found.owner and found.owner.removeprefix(prefix),
        started_at=datetime.fromtimestamp(found.started_at, UTC) if found.started_at else None,
        last_activity=datetime.fromtimestamp(found.touched_at, UTC),
        cursor=_write_cursor(found.touched_at, found.id),
    )


def without_id(cursor: str) -> str:
    """Return a cursor that names no conversation, and skips all others of the same instant."""
    touched_at, _ = _read_cursor(cursor)
    return _write_cursor(touched_at, "")


def _write_cursor(touched_at: float, id: str) -> str:
    return base64.urlsafe_b64encode(_cursor.dump_json((touched_at, id))).decode()


def _read_cursor(cursor: str) -> tuple[float, str]:
    try:
        return _cursor.validate_json(base64.urlsafe_b64decode(cursor))
    except (TypeError, ValueError):
        raise PerdureError("invalid_input", "`after` is not a conversation's `cursor`") from None


async def usage(
    connection: Connection,
    labels: Mapping[str, str] | None,
    since: datetime | timedelta | None,
    until: datetime | timedelta | None,
    by: str | Sequence[str] | None,
) -> list[UsageTotal]:
    selection = Selection(connection.conversation(""), check_labels(labels))
    period = (seconds_of("since", since, -math.inf), seconds_of("until", until, math.inf))
    names = _group_names(by)
    parts = await (await connection.used_store()).totals(selection, period, names)
    totals: dict[Sequence[Any], UsageTotal] = {} if names else {(): UsageTotal(group={})}
    for part in parts:
        group = {
            name: _shown(name, value, selection.prefix)
            for name, value in zip(names, part.group, strict=True)
        }
        total = totals.setdefault(part.group, UsageTotal(group=group))
        total.usage += part.usage
        total.known_cost += part.cost
        total.calls += part.calls
        total.unpriced_calls += part.unpriced
        total.cost = None if total.unpriced_calls else total.known_cost
    return sorted(totals.values(), key=lambda total: [key or "" for key in total.group.values()])


def seconds_of(name: str, time: datetime | timedelta | None, default: float) -> float:
    match time:
        case None:
            return default
        case timedelta():
            return datetime.now(UTC).timestamp() - time.total_seconds()
        case datetime():
            return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    raise PerdureError("invalid_input", f"{name} must be a datetime or a timedelta")


def _group_names(by: str | Sequence[str] | None) -> list[str]:
    names = list(dict.fromkeys([by] if isinstance(by, str) else by or ()))
    if len(names) > MAX_GROUPS:
        raise PerdureError("invalid_input", f"by: the limit is {MAX_GROUPS} names")
    for name in names:
        try:
            _label_name.validate_python(str(name).removeprefix("label:"))
        except ValidationError:
            advice = f"use {', '.join(GROUPS)} or a label's name"
            raise PerdureError("invalid_input", f"by: not {preview(name)!r}; {advice}") from None
    return names


def _shown(name: str, value: Any, prefix: str) -> str | None:
    if name == "day":
        return datetime.fromtimestamp(value * 86_400, UTC).date().isoformat()
    return value and str(value.removeprefix(prefix) if name == "conversation" else value)
