"""A transcript as AG-UI messages."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ag_ui import core as ag
from pydantic_core import to_json

from perdure.gateway.chat.turns import Turn, turns_of
from perdure.gateway.ui.tools import call_of, outcomes
from perdure.protocol import content as c
from perdure.protocol import marks
from perdure.protocol.messages import Message


class Thread:
    """The messages that a client should hold, in order and by their ids.

    Some providers use a call's id again, which a client takes for the same call. So a repeated id
    gets a suffix, and `calls` has the latest call for each of the provider's ids.
    """

    def __init__(self, transcript: Iterable[Message] = ()) -> None:
        self.messages: dict[str, ag.Message] = {}
        self.calls: dict[str, ag.ToolCall] = {}
        self.made_in: dict[str, str] = {}
        """The id of the message that has each of `calls`."""
        self._uses: Counter[str] = Counter()
        for message in transcript:
            self.add(message)

    def add(self, message: Message) -> list[ag.Message]:
        """Take a whole message, and return what is new or different because of it."""
        if message.input_id and message.role != "tool":
            shown = [_input(turn) for turn in turns_of([message])]
        elif message.role == "assistant":
            shown = [*written(message, self._add_calls(message)), *self._results(message)]
        else:
            shown = list(self._results(message))
        changed = [each for each in shown if self.messages.get(each.id) != each]
        self.messages.update({each.id: each for each in changed})
        return changed

    def call_id(self, call_id: str) -> str:
        """The id under which the client knows the latest call with this id."""
        return self.calls[call_id].id if call_id in self.calls else call_id

    def _add_calls(self, message: Message) -> list[ag.ToolCall]:
        calls = {call.id: call for call in map(call_of, message.contents) if call}
        for id, name, arguments in calls.values():
            self._uses[id] += 1
            function = ag.FunctionCall(name=name, arguments=_text(arguments).strip() or "{}")
            unique = id if self._uses[id] == 1 else f"{id}~{self._uses[id]}"
            self.calls[id] = ag.ToolCall(id=unique, function=function)
            self.made_in[id] = message.message_id or ""
        return [self.calls[id] for id in calls]

    def _results(self, message: Message) -> Iterator[ag.ToolMessage]:
        for call_id, content, error in _outcomes(message):
            if call := self.calls.get(call_id):
                yield ag.ToolMessage(
                    id=f"result-{call.id}",
                    tool_call_id=call.id,
                    content=content,
                    error=error,
                    # A result's event has no field for an error, but it has metadata.
                    metadata=None if error is None else {"isError": True},
                )


def reasoning_id(message_id: str | None) -> str:
    return f"reasoning-{message_id}"


def written(message: Message, calls: Iterable[ag.ToolCall] = ()) -> list[ag.Message]:
    """A message of the model. In AG-UI its reasoning is a message of its own."""
    shown: list[ag.Message] = []
    thoughts = (item.text for item in message.contents if isinstance(item, c.TextReasoningContent))
    if reasoning := "".join(thoughts):
        shown.append(ag.ReasoningMessage(id=reasoning_id(message.message_id), content=reasoning))
    text, tool_calls = message.text or None, list(calls) or None
    if text or tool_calls:
        id = message.message_id or ""
        metadata = {"interrupted": True} if message.is_interrupted else None
        shown.append(
            ag.AssistantMessage(id=id, content=text, tool_calls=tool_calls, metadata=metadata)
        )
    return shown


def _outcomes(message: Message) -> Iterator[tuple[str, str, str | None]]:
    """The id, text and error of each call that ends here. A decision is not yet a result."""
    if message.role == "assistant":  # The provider has run these calls.
        for call_id, outcome in outcomes(message).items():
            error = outcome.get("errorText")
            yield call_id, _text(outcome.get("output", error or "")), error
    elif not marks.WAITS.of(message):
        for item in message.contents:
            if isinstance(item, c.FunctionResultContent):
                yield item.call_id, item.result, item.exception


def _text(value: object) -> str:
    return value if isinstance(value, str) else to_json(value).decode()


def _input(turn: Turn) -> ag.Message:
    question = turn.question
    if question.role == "assistant":
        return ag.AssistantMessage(id=turn.id, content=question.text)
    if question.role != "user":
        return ag.SystemMessage(id=turn.id, content=question.text)
    parts = [part for item in question.contents if (part := _part(item))]
    is_plain = len(parts) == 1 and isinstance(parts[0], ag.TextPart)
    return ag.UserMessage(id=turn.id, content=question.text if is_plain else parts)


def _part(item: c.Content) -> ag.ContentPart | None:
    if isinstance(item, c.TextContent):
        return ag.TextPart(text=item.text)
    if not isinstance(item, c.DataContent | c.UriContent):
        return None
    source: ag.PartSource = ag.UrlSource(value=item.uri, mime_type=item.media_type)
    if item.media_type and item.uri.startswith(f"data:{item.media_type};base64,"):
        source = ag.DataSource(value=item.uri.partition(",")[2], mime_type=item.media_type)
    metadata = {"filename": item.name} if item.name else None
    match (item.media_type or "").partition("/")[0]:
        case "image":
            return ag.ImagePart(source=source, metadata=metadata)
        case "audio":
            return ag.AudioPart(source=source, metadata=metadata)
        case "video":
            return ag.VideoPart(source=source, metadata=metadata)
    return ag.DocumentPart(source=source, metadata=metadata)
