"""A response's events as those of OpenAI's Responses API, without I/O.

A step is sent whole, so the events and their numbers don't depend on how the log has its text, or
on the attempts that were withdrawn. Only a live stream gets drafts.
"""

from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any

from openai import BaseModel
from openai.types import responses as r
from openai.types.responses.response_output_item import ImageGenerationCall, McpApprovalRequest
from openai.types.responses.response_output_text import AnnotationURLCitation
from pydantic_core import from_json, to_json

from perdure.gateway.openai.errors import error_fields
from perdure.gateway.openai.response_parts import (
    SERVER_LABEL,
    CallerAsk,
    FinalMessage,
    PartCutter,
    PartEvent,
    Requested,
)
from perdure.gateway.threads import events as e
from perdure.gateway.threads.asks import question_text
from perdure.gateway.threads.projection import PlainText
from perdure.protocol import content as c
from perdure.protocol.attachments import File, safe_name
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.messages import Message, text_of
from perdure.protocol.response import answer_of
from perdure.protocol.status import PendingApproval

_INCOMPLETE = {
    "length": "max_output_tokens",
    "cut_off": "max_output_tokens",
    "content_filter": "content_filter",
}
_ERROR_CODES = {"rate_limit": "rate_limit_exceeded", "blocked": "invalid_prompt"}
_LAST_EVENTS: dict[str, type[BaseModel]] = {
    "completed": r.ResponseCompletedEvent,
    "incomplete": r.ResponseIncompleteEvent,
    "failed": r.ResponseFailedEvent,
}

Event = dict[str, Any]


def build_types() -> None:
    """Build the SDK's largest types, which it would otherwise do at their first use."""
    kinds: list[type[BaseModel]] = [r.Response, r.ResponseCreatedEvent, r.ResponseInProgressEvent]
    kinds += [r.ResponseOutputItemAddedEvent, r.ResponseOutputItemDoneEvent, *_LAST_EVENTS.values()]
    for kind in kinds:
        kind.model_rebuild()


class ResponseEncoder:
    """Makes the events of one response, and keeps the `Response` that they add up to.

    Args:
        settings: The fields that repeat the request, such as `model`.
        link: Returns the URL of a file that a tool has attached.
    """

    def __init__(
        self, cutter: PartCutter, settings: Mapping[str, Any], link: Callable[[File], str]
    ) -> None:
        self._cutter, self._settings, self._link = cutter, settings, link
        self._output: list[BaseModel] = []
        self._ending: dict[str, Any] = {}
        self._files: list[File] = []
        """The attachments that wait for a message to cite them."""
        self._text = PlainText()
        self._draft: str | None = None
        """The id of the item that a live stream is sending."""
        self._count = 0

    def response(self, status: r.ResponseStatus = "in_progress") -> r.Response:
        """Return the response as it stands. It has this `status` until it has ended."""
        id, notes = self._cutter.id, self._cutter.notes
        previous = str(id._replace(part=id.part - 1)) if id.part else notes.previous
        fields = {
            "id": str(id),
            "object": "response",
            "created_at": notes.created_at,
            "status": status,
            "background": notes.background,
            "metadata": notes.metadata,
            "previous_response_id": previous,
            "output": self._output,
            **dict.fromkeys(("error", "incomplete_details", "usage")),
        }
        return r.Response.model_validate({**self._settings, **fields, **self._ending})

    def start(self) -> Iterator[Event]:
        response = self.response()
        yield self._event(r.ResponseCreatedEvent, "created", response=response)
        yield self._event(r.ResponseInProgressEvent, "in_progress", response=response)

    def encode(self, event: PartEvent) -> Iterator[Event]:
        """Raise an error that ends the reading, and not the response."""
        match event:
            case e.Delta(message_id=id, contents=contents):
                if self._draft or not any(map(_is_refusal, contents)):
                    yield from self._write(id, self._text.add(event))
            case e.Withdrawn() if self._draft:
                yield from self._write(None, self._text.add(event))
            case e.CallEnded(files=files):
                self._files += files
            case FinalMessage():
                yield from self._step(event)
            case Requested(requests=requests):
                for request in requests:
                    yield from self._request(request)
                yield from self._end({"status": "completed"})
            case e.Ended(error=error):
                if error and not isinstance(error, RunError):
                    raise error
                yield from self._end(_ending(event))

    def error(self, error: PerdureError) -> Event:
        """Return the event that breaks a stream off. The SDKs raise only for its field `error`."""
        fields = error_fields(error)
        own: dict[str, Any] = {name: fields[name] for name in ("code", "message", "param")}
        event = r.ResponseErrorEvent(type="error", sequence_number=self._count, **own)
        return {**event.to_dict(mode="json"), "error": fields}

    def _write(self, message_id: str | None, text: str) -> Iterator[Event]:
        if text and not self._draft:
            self._draft = self._cutter.id.item_id("msg", f"{message_id}_0")
            yield from self._open(self._draft, None, is_refusal=False)
        if text and self._draft:
            yield self._delta(self._draft, text, is_refusal=False)

    def _step(self, said: FinalMessage) -> Iterator[Event]:
        message = said.message
        has_calls = bool(e.open_calls(message))
        texts = [item for item in message.contents if isinstance(item, c.TextContent)]
        if self._draft:
            yield from self._write(None, self._text.add(e.StepDone(message)))
            id, self._draft = self._draft, None
            yield from self._close(id, texts, "commentary" if has_calls else "final_answer")
        else:
            self._text = PlainText()
            if said.value is not None:
                texts = [c.TextContent(text=_as_json(answer_of(message), said.value))]
            groups = groupby(texts, lambda text: (text.is_commentary, text.is_refusal))
            for index, ((is_remark, _), group) in enumerate(groups):
                phase = "commentary" if has_calls or is_remark else "final_answer"
                id = self._cutter.id.item_id("msg", f"{message.message_id}_{index}")
                yield from self._message(id, list(group), phase)
        yield from self._images(message)

    def _images(self, message: Message) -> Iterator[Event]:
        """Send the images that the model has made."""
        for index, file in enumerate(e.files_made_in(message)):
            if isinstance(file, c.DataContent) and file.media_type.startswith("image/"):
                image = ImageGenerationCall(
                    type="image_generation_call",
                    id=self._cutter.id.item_id("ig", f"{message.message_id}_{index}"),
                    status="completed",
                    result=file.uri.partition(",")[2],
                )
                yield self._added(image.model_copy(update={"result": None}))
                yield self._done(image)
            elif isinstance(file, c.UriContent):
                self._files.append(file)

    def _request(self, request: CallerAsk) -> Iterator[Event]:
        id, ask, arguments = request
        if request.is_question:
            # As a function call it would fail in clients, which have no such function.
            fields = e.as_data(arguments)
            text = question_text(fields) if isinstance(fields, dict) else arguments
            yield from self._message(id, [c.TextContent(text=text)], "commentary")
        elif isinstance(ask, PendingApproval):
            approval = McpApprovalRequest(
                type="mcp_approval_request",
                id=id,
                server_label=SERVER_LABEL,
                name=ask.name,
                arguments=arguments,
            )
            yield self._added(approval)
            yield self._done(approval)
        else:
            yield from self._function_call(id, ask.name, arguments)

    def _function_call(self, id: str, name: str, arguments: str) -> Iterator[Event]:
        call = r.ResponseFunctionToolCall(
            type="function_call",
            id=f"fc_{id}",
            call_id=id,
            name=name,
            arguments=arguments,
            status="completed",
        )
        yield self._added(call.model_copy(update={"arguments": "", "status": "in_progress"}))
        place = {"item_id": call.id, "output_index": len(self._output)}
        kind = "function_call_arguments"
        yield self._event(
            r.ResponseFunctionCallArgumentsDeltaEvent, f"{kind}.delta", delta=arguments, **place
        )
        yield self._event(
            r.ResponseFunctionCallArgumentsDoneEvent, f"{kind}.done", arguments=arguments, **place
        )
        yield self._done(call)

    def _message(self, id: str, texts: list[c.TextContent], phase: str) -> Iterator[Event]:
        if (text := text_of(texts)) or self._files:
            is_refusal = any(map(_is_refusal, texts))
            yield from self._open(id, phase, is_refusal=is_refusal)
            yield self._delta(id, text, is_refusal=is_refusal)
            yield from self._close(id, texts, phase, is_refusal=is_refusal)

    def _open(self, id: str, phase: str | None, *, is_refusal: bool) -> Iterator[Event]:
        yield self._added(_message_item(id, "in_progress", phase, []))
        part = _refusal("") if is_refusal else _output_text("", [])
        kind = r.ResponseContentPartAddedEvent
        yield self._event(kind, "content_part.added", part=part, **self._place(id))

    def _delta(self, id: str, text: str, *, is_refusal: bool) -> Event:
        fields = {"delta": text, **self._place(id)}
        if is_refusal:
            return self._event(r.ResponseRefusalDeltaEvent, "refusal.delta", **fields)
        return self._event(r.ResponseTextDeltaEvent, "output_text.delta", logprobs=[], **fields)

    def _close(
        self, id: str, texts: list[c.TextContent], phase: str, *, is_refusal: bool = False
    ) -> Iterator[Event]:
        text, place = text_of(texts), self._place(id)
        part: BaseModel
        if is_refusal:
            part = _refusal(text)
            yield self._event(r.ResponseRefusalDoneEvent, "refusal.done", refusal=text, **place)
        else:
            files, self._files = self._files, []
            links = [_citation(self._link(f), safe_name(f), len(text), len(text)) for f in files]
            part = _output_text(text, [*_citations(texts), *links])
            kind = r.ResponseTextDoneEvent
            yield self._event(kind, "output_text.done", text=text, logprobs=[], **place)
        yield self._event(r.ResponseContentPartDoneEvent, "content_part.done", part=part, **place)
        yield self._done(_message_item(id, "completed", phase, [part]))

    def _end(self, ending: dict[str, Any]) -> Iterator[Event]:
        if not self._draft:
            yield from self._message(self._cutter.id.item_id("msg", "files"), [], "commentary")
        self._ending = {**ending, "usage": self._cutter.tally.spent("input", "output")}
        # The protocol has no event for a cancel.
        name = ending["status"] if ending["status"] in _LAST_EVENTS else "incomplete"
        yield self._event(_LAST_EVENTS[name], name, response=self.response())

    def _place(self, id: str) -> dict[str, Any]:
        return {"item_id": id, "output_index": len(self._output), "content_index": 0}

    def _added(self, item: BaseModel) -> Event:
        kind, index = r.ResponseOutputItemAddedEvent, len(self._output)
        return self._event(kind, "output_item.added", item=item, output_index=index)

    def _done(self, item: BaseModel) -> Event:
        kind, index = r.ResponseOutputItemDoneEvent, len(self._output)
        self._output.append(item)
        return self._event(kind, "output_item.done", item=item, output_index=index)

    def _event(self, kind: type[BaseModel], name: str, **fields: Any) -> Event:
        numbered = {"type": f"response.{name}", "sequence_number": self._count, **fields}
        self._count += 1
        return kind.model_validate(numbered).to_dict(mode="json")


def _ending(ended: e.Ended) -> dict[str, Any]:
    """Return the fields that say how a run has ended."""
    error = ended.error
    if reason := _INCOMPLETE.get(error.kind if error else ended.finish_reason or ""):
        return {"status": "incomplete", "incomplete_details": {"reason": reason}}
    if error is None:
        return {"status": "completed"}
    if error.kind == "cancelled":
        return {"status": "cancelled"}
    code = _ERROR_CODES.get(error.kind, "server_error")
    message = "{code}: {message}".format_map(error_fields(error))
    return {"status": "failed", "error": {"code": code, "message": message}}


def _message_item(id: str, status: str, phase: str | None, parts: list[BaseModel]) -> BaseModel:
    fields = {"id": id, "status": status, "phase": phase, "content": parts}
    return r.ResponseOutputMessage.model_validate(
        {"type": "message", "role": "assistant", **fields}
    )


def _output_text(text: str, citations: list[AnnotationURLCitation]) -> BaseModel:
    return r.ResponseOutputText(type="output_text", text=text, annotations=[*citations])


def _refusal(text: str) -> BaseModel:
    return r.ResponseOutputRefusal(type="refusal", refusal=text)


def _is_refusal(content: c.Content) -> bool:
    return isinstance(content, c.TextContent) and content.is_refusal


def _citation(url: str, title: str, start: int, end: int) -> AnnotationURLCitation:
    return AnnotationURLCitation(
        type="url_citation", url=url, title=title, start_index=start, end_index=end
    )


def _citations(texts: list[c.TextContent]) -> Iterator[AnnotationURLCitation]:
    """Yield the texts' links to their sources, with positions in the joined text."""
    start = 0
    for text in texts:
        for note in text.annotations:
            is_own = note.annotated_regions_coordinate_space == "content"
            spans = [(s.start_index, s.end_index) for s in note.annotated_regions if is_own]
            for first, last in spans or [(0, len(text.text))]:
                if note.url:
                    yield _citation(note.url, note.title or "", start + first, start + last)
        start += len(text.text)


def _as_json(answer: str, value: object) -> str:
    """Return a structured answer as plain JSON. A model may have put it in a fence or in prose."""
    try:
        from_json(answer)
    except ValueError:
        return to_json(value).decode()
    return answer
