"""What the two APIs' answers have in common: their framing and citations."""

import json
from collections.abc import Iterable, Iterator

from perdure.protocol.annotations import Annotation, TextSpan, shifted
from perdure.providers.bodies import Object, without
from perdure.providers.failures import StreamError
from perdure.providers.openai.messages import NAMESPACE

EMPTY_ANSWER = {
    "message": "the answer was empty, which some servers do when the prompt doesn't fit the model",
    "code": "empty_answer",
}
_KEEP_ALIVES = ("", "null", "ping", "keep-alive", "keepalive")


def events_in(data: str | Object) -> Iterator[Object | None]:
    """The objects in an event's data, with None for `[DONE]`. Raises StreamError for an error."""
    try:
        event = json.loads(data) if isinstance(data, str) else data
    except ValueError:
        assert isinstance(data, str)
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


def as_event(value: Object) -> Object:
    """The event that stands for a whole answer, which a compatible server may send instead."""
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
    """Read a citation of either API. Only Chat Completions nests it under its type's name."""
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
