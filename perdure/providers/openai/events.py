"""What the two APIs' answers have in common: their framing, citations and usage."""

import json
from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from contextlib import suppress
from typing import Any

from perdure.protocol.annotations import Annotation, TextSpan, shifted
from perdure.protocol.content import UsageContent
from perdure.protocol.usage import Usage
from perdure.providers.bodies import Object, without
from perdure.providers.failures import StreamError
from perdure.providers.openai.messages import NAMESPACE
from perdure.providers.streaming import MALFORMED, MAX_EVENT_BYTES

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
    """Turn a JSON body into events. Any other body is unchanged, and the reader reports it."""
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


def citation(raw: Object) -> Annotation:
    """Chat Completions nests the fields under the type's name, and Responses doesn't."""
    fields: Object = raw.get("url_citation") or raw
    # A file citation marks a point in the text.
    start, end = (fields.get(key, fields.get("index")) for key in ("start_index", "end_index"))
    regions = []
    if type(start) is int and type(end) is int and 0 <= start <= end:
        regions = [TextSpan(start_index=start, end_index=end)]
    modelled = ("title", "filename", "url", "file_id", "start_index", "end_index", "index")
    return Annotation(
        title=fields.get("title") or fields.get("filename"),
        url=fields.get("url"),
        file_id=fields.get("file_id"),
        annotated_regions=regions,
        additional_properties={NAMESPACE: {"type": raw.get("type"), **without(fields, *modelled)}},
    )


def citations_of(parts: Iterable[Object]) -> list[Annotation]:
    """The citations in a message's parts, counted from the start of their joined text."""
    citations: list[Annotation] = []
    offset = 0
    for part in parts:
        citations += [shifted(citation(raw), offset) for raw in part.get("annotations") or ()]
        offset += len(part.get("text") or "")
    return citations


def usage_of(raw: Object | None) -> list[UsageContent]:
    """Compatible servers mix the two APIs' words for input and output."""
    if not raw:
        return []
    read = _count(raw, "input_tokens") or _count(raw, "prompt_tokens")
    written = _count(raw, "output_tokens") or _count(raw, "completion_tokens")
    inputs = raw.get("input_tokens_details") or raw.get("prompt_tokens_details") or raw
    outputs = raw.get("output_tokens_details") or raw.get("completion_tokens_details") or raw
    cached = _count(inputs, "cached_tokens") or _count(raw, "prompt_cache_hit_tokens")
    usage = Usage(
        input_token_count=read,
        output_token_count=written,
        total_token_count=max(_count(raw, "total_tokens"), read + written),
        cache_read_input_token_count=cached,
        cache_creation_input_token_count=_count(inputs, "cache_write_tokens"),
        reasoning_output_token_count=_count(outputs, "reasoning_tokens"),
    )
    return [UsageContent(usage_details=usage)]


def _count(counts: Any, key: str) -> int:
    """A count that makes no sense is no reason to lose the answer."""
    try:
        return max(0, int(counts.get(key) or 0))
    except (AttributeError, TypeError, ValueError, OverflowError):
        return 0
