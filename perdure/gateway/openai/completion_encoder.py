"""A turn's events as a chat completion, whole or in chunks, without I/O."""

from collections.abc import Callable, Iterator
from typing import Any, Literal
from urllib.parse import quote

from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import Choice, ChoiceDelta

from perdure.gateway.openai.tally import RunTally
from perdure.gateway.openai.tickets import Ticket, digest_of, prompt_for
from perdure.gateway.threads.events import (
    CallEnded,
    Delta,
    Ended,
    InputAdded,
    ShownCall,
    StepDone,
    TurnEvent,
    Waiting,
    Withdrawn,
    as_text,
    calls_in,
    file_details,
    files_made_in,
)
from perdure.gateway.threads.projection import PlainText
from perdure.protocol import marks
from perdure.protocol.attachments import File, file_id, files_in, safe_name
from perdure.protocol.errors import PerdureError
from perdure.protocol.markdown import exact_span
from perdure.protocol.messages import Message, is_repair
from perdure.protocol.response import answer_of
from perdure.protocol.usage import Usage

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]


class CompletionEncoder:
    """Encodes what follows the `shown` steps of a run, which earlier responses have had.

    The steps' texts become paragraphs of one message. A structured answer is only the last step's.
    `encode` raises the turn's error, and `stream_rewritten` if text that was sent is taken back.
    """

    def __init__(
        self,
        *,
        run_id: str,
        model: str,
        created: int,
        totals: RunTally,
        url_of: Callable[[File], str],
        shown: int = 0,
        is_structured: bool = False,
    ) -> None:
        self._run_id, self._totals, self._url_of = run_id, totals, url_of
        self._head: dict[str, Any] = {"id": run_id, "model": model, "created": created}
        self._shown, self._is_structured = shown, is_structured
        self._steps = 0
        self._plain = PlainText()
        self._last: Message | None = None
        self._held = ""
        """The text of an answer that the run may yet have the model correct."""
        self._is_open = False
        """Whether the latest step has sent text."""
        self._was_answer_sent = False
        self._content: list[str] = []
        self._refusal: str | None = None
        self._calls: dict[str, ShownCall] = {}
        self._made_in: dict[str, str] = {}
        self._files: dict[str, File] = {}
        self._generated: set[str] = set()
        self._tool_calls: list[dict[str, Any]] = []
        self._extras: dict[str, Any] = {}
        self._usage = Usage()
        """The total at the latest step, which is where the next response begins to count."""
        self._finish: FinishReason = "stop"

    def start(self) -> ChatCompletionChunk:
        return self._chunk({"role": "assistant"})

    def encode(self, event: TurnEvent) -> Iterator[ChatCompletionChunk]:
        is_new = self._steps >= self._shown
        match event:
            case Delta() | Withdrawn() if is_new:
                yield from self._release()
                yield from self._say(self._plain.add(event))
            case StepDone():
                yield from self._step(event, is_new=is_new)
            case InputAdded(message=message):
                yield from self._input(message)
            case CallEnded(files=files):
                self._add_files(files)
            case Waiting():
                yield from self._release()
                yield from self._wait(event)
            case Ended(error=PerdureError() as error):
                raise error
            case Ended():
                yield from self._end(event)

    def usage_chunk(self) -> ChatCompletionChunk:
        usage = self._spent()
        return ChatCompletionChunk(
            **self._head, object="chat.completion.chunk", choices=[], usage=usage
        )

    def completion(self) -> ChatCompletion:
        """Return all that has been encoded, as one response."""
        is_blank = bool(self._tool_calls or self._refusal)
        message = {
            "role": "assistant",
            "content": "".join(self._content) or (None if is_blank else ""),
            "refusal": self._refusal,
            **({"tool_calls": self._tool_calls} if self._tool_calls else {}),
        }
        choice = {"index": 0, "message": message, "finish_reason": self._finish, "logprobs": None}
        fields = {"object": "chat.completion", "choices": [choice], "usage": self._spent()}
        return ChatCompletion.model_validate({**self._head, **fields, **self._extras})

    def _step(self, event: StepDone, *, is_new: bool) -> Iterator[ChatCompletionChunk]:
        message, calls = event.message, calls_in(event.message)
        self._steps += 1
        self._last, self._usage = message, self._totals.usage
        self._calls |= calls
        self._made_in |= dict.fromkeys(calls, message.message_id or "")
        self._add_files(made := files_made_in(message))
        self._generated.update(map(file_id, made))
        if not is_new:
            self._totals.begin_response()
            return
        if self._is_structured:
            return
        yield from self._release()
        self._held = self._plain.add(event)
        if message.calls or self._is_open:
            yield from self._say(self._held)
            self._held = ""
        self._was_answer_sent, self._is_open = self._is_open and not message.calls, False

    def _input(self, message: Message) -> Iterator[ChatCompletionChunk]:
        self._add_files(files_in([message]))
        if is_repair(message):
            if self._was_answer_sent:
                raise PerdureError("stream_rewritten", "the run has rejected the answer so far")
            self._held = ""
        yield from self._release()

    def _release(self) -> Iterator[ChatCompletionChunk]:
        if held := self._held:
            self._held = ""
            yield from self._paragraph(held)

    def _paragraph(self, text: str) -> Iterator[ChatCompletionChunk]:
        yield from self._say(text)
        self._is_open = False

    def _say(self, text: str) -> Iterator[ChatCompletionChunk]:
        if text:
            gap = "\n\n" if self._content and not self._is_open else ""
            self._is_open = True
            self._content.append(gap + text)
            yield self._chunk({"content": gap + text})

    def _refuse(self, text: str) -> Iterator[ChatCompletionChunk]:
        """Send text in place of a structured answer, where a client doesn't parse it."""
        self._refusal = text
        yield self._chunk({"refusal": text})

    def _wait(self, end: Waiting) -> Iterator[ChatCompletionChunk]:
        """Hand over the calls, which need no person, or else put one request to the user."""
        for index, call in enumerate(end.handed):
            made = self._calls.get(call.call_id)  # The status leaves out large arguments.
            arguments = as_text(made.arguments if made and call.truncated else call.arguments)
            ticket = Ticket(self._run_id, self._steps, digest_of(call, self._made_in))
            function = {"name": call.name, "arguments": arguments}
            self._tool_calls.append(
                {"id": ticket.call_id, "type": "function", "function": function}
            )
            yield self._chunk({"tool_calls": [{"index": index, **self._tool_calls[-1]}]})
        if end.requests:
            self._extras = {"perdure": {"waiting": [each.to_dict() for each in end.requests]}}
        if not end.handed:
            ask = end.requests[0]
            digest = digest_of(ask, self._made_in)
            text = prompt_for(ask, Ticket(self._run_id, self._steps, digest, ask.truncated))
            yield from self._refuse(text) if self._is_structured else self._paragraph(text)
        yield self._last_chunk("tool_calls" if end.handed else "stop")

    def _end(self, end: Ended) -> Iterator[ChatCompletionChunk]:
        self._usage = self._totals.usage
        yield from self._release()
        if self._files:
            listed = [{**file_details(f), "url": self._url(f)} for f in self._files.values()]
            self._extras = {"perdure": {"files": listed}}
        if not self._is_structured:
            yield from self._paragraph("\n\n".join(map(self._link, self._files.values())))
        elif self._last and any(marks.OUTPUT_KIND.of(i) == "refusal" for i in self._last.contents):
            yield from self._refuse(self._last.text)
        elif self._last:
            value = self._totals.value
            is_typed = isinstance(value, dict | list)
            yield from self._say(as_text(value) if is_typed else answer_of(self._last))
        reasons: dict[str | None, FinishReason] = {
            "length": "length",
            "content_filter": "content_filter",
        }
        yield self._last_chunk(reasons.get(end.finish_reason, "stop"))

    def _add_files(self, files: list[File]) -> None:
        self._files |= {file_id(file): file for file in files}

    def _url(self, file: File) -> str:
        """The gateway serves the files that tools attach. Those that a model made go inline."""
        return file.uri if file_id(file) in self._generated else self._url_of(file)

    def _link(self, file: File) -> str:
        url = quote(self._url(file), safe="%/:?#&=;,+@$!*~[]")
        is_picture = url.startswith("data:image/")
        return f"{'!' if is_picture else ''}[{exact_span(safe_name(file))}]({url})"

    def _chunk(
        self, delta: dict[str, Any], finish: FinishReason | None = None, **extras: Any
    ) -> ChatCompletionChunk:
        choice = Choice(index=0, delta=ChoiceDelta(**delta), finish_reason=finish)
        return ChatCompletionChunk(
            **self._head, object="chat.completion.chunk", choices=[choice], **extras
        )

    def _last_chunk(self, finish: FinishReason) -> ChatCompletionChunk:
        self._finish = finish
        return self._chunk({}, finish, **self._extras)

    def _spent(self) -> CompletionUsage:
        spent = self._totals.spent("prompt", "completion", self._usage)
        return CompletionUsage.model_validate(spent)
