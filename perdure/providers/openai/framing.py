"""Getting events out of a body that isn't quite the event stream that was asked for."""

import json
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import suppress

from perdure.providers.failures import StreamError
from perdure.providers.openai.wire import Object
from perdure.providers.sse import MAX_EVENT_BYTES
from perdure.providers.streaming import MALFORMED

EMPTY_ANSWER = {
    "message": "the answer was empty, which some servers do when the prompt doesn't fit the model",
    "code": "empty_answer",
}
_KEEP_ALIVES = ("", "null", "ping", "keep-alive", "keepalive")


def events_in(data: str) -> Iterator[Object | None]:
    """The objects in an event's data, with None for `[DONE]`. Raises StreamError for an error."""
    try:
        event = json.loads(data)
    except ValueError:
        if "\n" in data:  # No blank line came between events.
            for line in data.split("\n"):
                yield from events_in(line)
        elif data.strip() == "[DONE]":
            yield None
        elif data.strip() not in _KEEP_ALIVES:
            raise
        return
    if event is not None:
        if _is_error(event):
            raise StreamError(event)
        yield event


def _is_error(event: Object | list[object]) -> bool:
    if isinstance(event, list) or event.get("error") or event.get("object") == "error":
        return True
    if event.get("choices") or event.get("type") not in (None, "error"):
        return False
    return bool(event.get("type") or event.get("detail") or event.keys() >= {"code", "message"})


async def as_event_stream(chunks: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """An event stream passes as it is. A whole answer, or lines of JSON, become events."""
    opening = b""
    async for chunk in chunks:
        opening = (opening + chunk).lstrip()
        if not BOM_UTF8.startswith(opening):
            break
    if not opening.removeprefix(BOM_UTF8).startswith(b"{"):
        yield opening
    else:
        body = bytearray(opening)
        while len(body) <= MAX_EVENT_BYTES and (more := await anext(chunks, None)) is not None:
            body += more
        yield _reframed(bytes(body))
    async for chunk in chunks:
        yield chunk


def _reframed(body: bytes) -> bytes:
    """What is no answer stays as it is, for the reader to report."""
    with suppress(*MALFORMED):
        try:
            values = [json.loads(body)]
        except ValueError:
            values = [json.loads(line) for line in body.splitlines() if line.strip()]
        return b"".join(b"data: %b\n\n" % json.dumps(_event(value)).encode() for value in values)
    return body


def _event(value: Object) -> Object:
    if value.get("object") == "response":
        status = value.get("status") or "completed"
        kind = "failed" if status == "cancelled" else status
        return {"type": f"response.{kind}", "response": value}
    if _is_error(value) or str(value.get("type")).startswith("response."):
        return value
    for choice in value["choices"]:
        if "delta" not in choice:  # A body that parses is complete, whether or not it says so.
            choice["finish_reason"] = choice.get("finish_reason") or "stop"
    return value
