"""OpenAI's annotations as citations."""

from collections.abc import Iterable

from perdure.protocol.annotations import Annotation, TextSpan, shifted
from perdure.providers.openai import wire
from perdure.providers.openai.wire import Object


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
        additional_properties={
            wire.NAMESPACE: {"type": raw.get("type"), **wire.without(fields, *modelled)}
        },
    )


def citations_of(parts: Iterable[Object]) -> list[Annotation]:
    """The citations in a message's parts, counted from the start of their joined text."""
    citations: list[Annotation] = []
    offset = 0
    for part in parts:
        citations += [shifted(citation(raw), offset) for raw in part.get("annotations") or ()]
        offset += len(part.get("text") or "")
    return citations
