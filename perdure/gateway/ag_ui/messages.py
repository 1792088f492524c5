"""A transcript as AG-UI messages."""

from collections import Counter
from collections.abc import Iterable

from ag_ui import core as ag

from perdure.gateway.threads.events import CallEnded, as_text, calls_in, endings_in, file_details
from perdure.gateway.threads.turns import ChatTurn, turns_of
from perdure.protocol import content as c
from perdure.protocol.attachments import file_id
from perdure.protocol.messages import Message


class Thread:
    """The messages that a client should hold, in order and by their ids.

    Some providers use a call's id again, which a client takes for the same call. So a repeated id
    gets a suffix, and `calls` has the latest call for each of the provider's ids.
    """

    def __init__(self, transcript: Iterable[Message] = ()) -> None:
        self.messages: dict[str, ag.Message] = {}
        self.calls: dict[str, ag.ToolCall] = {}
        self._uses: Counter[str] = Counter()
        for message in transcript:
            if message.input_id and message.role != "tool":
                self.add_input(message)
                continue
            if message.role == "assistant":
                self.add_step(message)
            for ended in endings_in(message):
                self.add_result(ended)

    def add_input(self, message: Message) -> bool:
        """Add an input, and return whether the client lacks it."""
        return any(self._put(_input(turn)) for turn in turns_of([message]))

    def add_step(self, message: Message) -> list[ag.ToolCall]:
        """Add a message of the model, and return its calls."""
        calls = []
        for id, name, arguments in calls_in(message).values():
            self._uses[id] += 1
            function = ag.FunctionCall(name=name, arguments=as_text(arguments).strip() or "{}")
            unique = id if self._uses[id] == 1 else f"{id}~{self._uses[id]}"
            self.calls[id] = ag.ToolCall(id=unique, function=function)
            calls.append(self.calls[id])
        self.messages.update({shown.id: shown for shown in written(message, calls)})
        return calls

    def add_result(self, ended: CallEnded) -> ag.ToolMessage | None:
        """Add a call's result, and return it if the client lacks it. A decision is no result."""
        if not ((call := self.calls.get(ended.call_id)) and (output := ended.output)):
            return None
        # A result's event has no field for an error or for files, but it has metadata.
        metadata: dict[str, object] = {} if output.error is None else {"isError": True}
        if ended.files:
            metadata["files"] = [{"id": file_id(f), **file_details(f)} for f in ended.files]
        result = ag.ToolMessage(
            id=f"result-{call.id}",
            tool_call_id=call.id,
            content=output.text,
            error=output.error,
            metadata=metadata or None,
        )
        return result if self._put(result) else None

    def call_id(self, call_id: str) -> str:
        """Return the id under which the client knows the latest call with this id."""
        return self.calls[call_id].id if call_id in self.calls else call_id

    def _put(self, message: ag.Message) -> bool:
        is_new = self.messages.get(message.id) != message
        self.messages[message.id] = message
        return is_new


def reasoning_id(message_id: str | None) -> str:
    return f"reasoning-{message_id}"


def written(message: Message, calls: Iterable[ag.ToolCall] = ()) -> list[ag.Message]:
    """Convert a message of the model. In AG-UI its reasoning is a message of its own."""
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


def snapshots(held: list[ag.Message], wanted: list[ag.Message]) -> list[list[ag.Message]]:
    """Return the snapshots that bring a client from the `held` messages to the `wanted` ones.

    A client keeps the order of the messages that it knows, and appends the others. So it must
    first forget those that are out of place, or that it has twice, as after sending one again. It
    also keeps all its reasoning if a snapshot has none. So withdrawn reasoning is first replaced by
    an empty message, which the client does drop.
    """
    steps = []
    if not any(message.role == "reasoning" for message in wanted):
        stale = [ag.AssistantMessage(id=each.id) for each in held if each.role == "reasoning"]
        if stale:
            steps.append([*wanted, *stale])
    ids, copies = {message.id for message in wanted}, Counter(message.id for message in held)
    kept = (message.id for message in held if message.id in ids)
    for place, (id, message) in enumerate(zip(kept, wanted, strict=False)):
        if id != message.id or copies[id] > 1:
            steps.append(wanted[:place])
            break
    return [*steps, wanted]


def _input(turn: ChatTurn) -> ag.Message:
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
