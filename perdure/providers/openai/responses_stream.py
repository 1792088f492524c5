"""The output items of a response, and the parser that routes each event to its item."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection
from itertools import takewhile

from perdure.protocol import marks
from perdure.protocol.content import (
    AnyContent,
    FunctionCallContent,
    TextContent,
    TextReasoningContent,
    UsageContent,
)
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.values import merge_properties, plain
from perdure.providers.bodies import Object, without
from perdure.providers.failures import StreamError
from perdure.providers.openai import responses_served
from perdure.providers.openai.events import EMPTY_ANSWER, citations_of, events_in
from perdure.providers.openai.messages import NAMESPACE
from perdure.providers.openai.responses_hosted import contents_of
from perdure.providers.streaming import (
    CallIds,
    Growing,
    JoiningParser,
    TextDelta,
    arguments_text,
    refusal,
)
from perdure.providers.usage import openai_usage

_ITEM_OF_DELTA = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
_PLACE_OF_DELTA = ("type", "item_id", "output_index", "content_index", "summary_index")
# If a response ends with one of these items, the model must be called again to give its answer.
_UNANSWERED = ("program", "program_output", "tool_search_output")


def _kept(raw: Object, *modelled: str) -> Object:
    return {NAMESPACE: {"item": without(raw, *modelled)}}


class Item:
    """An item that is passed on once it is complete, as those of hosted tools are."""

    def __init__(self, raw: Object) -> None:
        self.raw = raw
        self.type: str = raw["type"]
        self.id: str | None = raw.get("id")
        self.closed = False

    def delta(self, event: Object) -> list[AnyContent]:
        return []

    def close(self, raw: Object) -> list[AnyContent]:
        return contents_of(raw)

    def abandon(self) -> list[AnyContent]:
        """The response has ended without this item's final form."""
        return []


class MessageItem(Item):
    """The model's text or refusal, with its citations."""

    def __init__(self, raw: Object) -> None:
        super().__init__(raw)
        self._text, self._refusal = Growing(), Growing()

    def delta(self, event: Object) -> list[AnyContent]:
        if event["type"] == "response.refusal.delta":
            return [refusal(text)] if (text := self._refusal.add(event["delta"])) else []
        first = not self._text.pieces
        if not (text := self._text.add(event["delta"])):
            return []
        if first:
            return [TextContent(text=text, id=self.id, additional_properties=_phase(self.raw))]
        return [TextContent(text=text, id=self.id)]

    def close(self, raw: Object) -> list[AnyContent]:
        parts = raw.get("content") or ()
        text = self._text.rest("".join(part.get("text") or "" for part in parts))
        refused = self._refusal.rest("".join(part.get("refusal") or "" for part in parts))
        contents: list[AnyContent] = [TextContent(text=text or "", id=self.id)]
        if citations := citations_of(parts):
            # In a fragment without text, regions count from the start of the whole item.
            contents.append(TextContent(text="", id=self.id, annotations=citations))
        late = {**_phase(raw), **_kept(raw, "content")}
        if refused or self._refusal.pieces:
            contents = [*(contents if text or citations else ()), refusal(refused or "")]
        elif citations or len(parts) > 1:
            late[NAMESPACE]["parts"] = [
                {**without(part, "text"), "length": len(part.get("text") or "")} for part in parts
            ]
        last = contents[-1]
        last.additional_properties = merge_properties(last.additional_properties, plain(late))
        return contents

    def abandon(self) -> list[AnyContent]:
        return self.close({**self.raw, "status": "incomplete"})


def _phase(raw: Object) -> Object:
    return marks.PHASE.properties(raw["phase"]) if raw.get("phase") else {}


class ReasoningItem(Item):
    """The model's reasoning: a summary that streams, and encrypted content at the end."""

    def __init__(self, raw: Object) -> None:
        super().__init__(raw)
        self._text = Growing()
        self._part = 0

    def delta(self, event: Object) -> list[AnyContent]:
        part = event.get("summary_index") or event.get("content_index") or 0
        gap = "\n\n" if part != self._part and self._text.pieces else ""
        self._part = part
        text = self._text.add(gap + event["delta"])
        return [TextReasoningContent(text=text, id=self.id)] if text else []

    def close(self, raw: Object) -> list[AnyContent]:
        parts = raw.get("summary") or raw.get("content") or ()
        content = TextReasoningContent(
            text=self._text.rest("\n\n".join(part.get("text") or "" for part in parts)) or "",
            id=self.id,
            protected_data=raw.get("encrypted_content"),
            additional_properties=_kept(raw, "encrypted_content"),
        )
        return [content]

    def abandon(self) -> list[AnyContent]:
        # The copy that came when the item was added may be partial.
        return self.close(without(self.raw, "encrypted_content", "content"))


class CallItem(Item):
    """A call to a function tool, whose arguments stream."""

    def __init__(self, raw: Object, ids: CallIds) -> None:
        super().__init__(raw)
        self._call_id = ids.claim(raw.get("call_id"))
        self._arguments = Growing()

    def start(self) -> list[AnyContent]:
        name, namespace = self.raw.get("name") or "", self.raw.get("namespace")
        return [FunctionCallContent(call_id=self._call_id, name=name, namespace=namespace)]

    def delta(self, event: Object) -> list[AnyContent]:
        text = self._arguments.add(event["delta"])
        return [FunctionCallContent(call_id=self._call_id, arguments=text)] if text else []

    def close(self, raw: Object) -> list[AnyContent]:
        whole = arguments_text(raw.get("arguments"))
        rest = self._arguments.rest(whole) if whole else ""
        content = FunctionCallContent(
            call_id=self._call_id,
            name=raw.get("name") or "",
            namespace=raw.get("namespace"),
            arguments=whole if rest is None else rest,
            merge_mode="replace" if rest is None else None,
            additional_properties=_kept(raw, "call_id", "name", "arguments"),
        )
        return [content]

    def abandon(self) -> list[AnyContent]:
        return self.close({**self.raw, "status": "incomplete"})


class ServedItem(Item):
    """A call to one of OpenAI's tools that a function serves. It is passed on once it is whole."""

    def __init__(self, raw: Object, ids: CallIds) -> None:
        super().__init__(raw)
        self._ids = ids

    def close(self, raw: Object) -> list[AnyContent]:
        # Unlike JSON that was cut short, half a command or patch would pass as valid arguments.
        if raw.get("status") == "incomplete":
            return []
        return [responses_served.call_of(raw, self._ids.claim(raw.get("call_id")))]


class ResponsesParser(JoiningParser):
    """Turns the events of a Responses stream into the fragments of one message.

    `served` has the types of the items that are calls for the worker, besides `function_call`.
    """

    def __init__(
        self, origin: str, max_tokens: int | None = None, served: Collection[str] = ()
    ) -> None:
        self.done = False
        self._served = served
        self._origin, self._max_tokens = origin, max_tokens
        self._ids = CallIds()
        self._items: list[Item] = []
        self._known: dict[tuple[str, object], Item] = {}
        self._response: Object = {}

    def feed(self, data: str | Object) -> list[AnyContent]:
        events = takewhile(lambda _: not self.done, filter(None, events_in(data)))
        return [content for event in events for content in self._event(event)]

    def text_delta(self, event: Object) -> TextDelta | None:
        if event.get("type") not in _ITEM_OF_DELTA:
            return None
        return [*map(event.get, _PLACE_OF_DELTA)], event, "delta"

    def _event(self, event: Object) -> list[AnyContent]:
        kind, index = event.get("type", ""), event.get("output_index")
        if item_type := _ITEM_OF_DELTA.get(kind):
            if not event.get("delta"):
                return []
            item_id = event.get("item_id")
            item = self._find(item_type, item_id, index)
            return (item or self._open({"type": item_type, "id": item_id}, index)).delta(event)
        match kind:
            case "response.output_item.added":
                item = self._open(event["item"], index)
                return item.start() if isinstance(item, CallItem) else []
            case "response.output_item.done":
                raw = event["item"]
                item = self._find(raw["type"], raw.get("id"), index)
                if item is None or (item.closed and item.raw != raw):
                    item = self._open(raw, index)
                return self._close(item, raw)
            case "response.completed" | "response.incomplete" | "response.failed":
                return self._end({"status": kind.removeprefix("response."), **event["response"]})
        return []

    def finish(self) -> AgentResponseUpdate | None:
        if not self.done:
            return None
        usage = self.used()
        reason = "tool_calls" if self._ids else "pause" if self._is_paused() else "stop"
        if self._response["status"] == "incomplete":
            why = (self._response.get("incomplete_details") or {}).get("reason")
            reason = "content_filter" if why == "content_filter" else "length"
        elif self._is_cut_off(usage):
            reason = "length"
        elif not (self._items or any(u.usage_details.output_token_count for u in usage)):
            raise StreamError(EMPTY_ANSWER)
        return AgentResponseUpdate(
            role="assistant",
            contents=[*usage],
            finish_reason=reason,
            additional_properties={NAMESPACE: {"origin": self._origin}},
        )

    def used(self) -> list[UsageContent]:
        return openai_usage(self._response)

    def _is_cut_off(self, usage: list[UsageContent]) -> bool:
        """Ollama, llama.cpp and `transformers serve` report such a response as completed."""
        written = (item for item in self._items if type(item) is not Item)
        if any(item.raw.get("status") == "incomplete" for item in written):
            return True
        limit = self._response.get("max_output_tokens") or self._max_tokens
        return any(used.usage_details.output_token_count == limit for used in usage)

    def _is_paused(self) -> bool:
        for item in reversed(self._items):
            if item.type != "reasoning" and item.raw.get("phase") != "commentary":
                return item.type in _UNANSWERED
        return False

    def _find(self, item_type: str, item_id: object, index: object) -> Item | None:
        """Find an item by id, or else by position, as some proxies give every event a new id."""
        return self._known.get((item_type, item_id or index)) or self._known.get((item_type, index))

    def _open(self, raw: Object, index: object) -> Item:
        item: Item
        match raw["type"]:
            case "message":
                item = MessageItem(raw)
            case "reasoning":
                item = ReasoningItem(raw)
            case "function_call":
                item = CallItem(raw, self._ids)
            case kind if kind in self._served and not responses_served.is_hosted(raw):
                item = ServedItem(raw, self._ids)
            case _:
                item = Item(raw)
        earlier = self._known.get((item.type, item.id or ""))
        is_resent = index is not None and earlier is self._known.get((item.type, index))
        self._items.append(item)
        self._known[item.type, item.id or index] = self._known[item.type, index] = item
        if earlier and item.type == "reasoning" and not is_resent:
            # xAI gives all of a response's reasoning items one id, which would fold them into one.
            item.id = f"{item.id}-{len(self._items)}"
        return item

    def _close(self, item: Item, raw: Object) -> list[AnyContent]:
        if item.closed:
            return []
        item.closed, item.raw = True, raw
        return item.close(raw)

    def _end(self, response: Object) -> list[AnyContent]:
        """Take from the final response what the events left out."""
        self._response = response
        # Only its error and its output are passed on: the rest echoes the tools and their headers.
        if response["status"] in ("failed", "cancelled") or response.get("error"):
            raise StreamError(response.get("error") or f"the response is {response['status']}")
        self.done = True
        streamed: defaultdict[str, deque[Item]] = defaultdict(deque)
        for item in self._items:
            streamed[item.type].append(item)
        contents = []
        output = response.get("output") or ()
        uses = Counter(raw.get("id") for raw in output)
        for raw in output:
            same_type = streamed[raw["type"]]
            in_turn = same_type.popleft() if same_type else None
            is_unique = uses[raw.get("id")] == 1
            by_id = self._known.get((raw["type"], raw.get("id") or "")) if is_unique else None
            contents += self._close(by_id or in_turn or self._open(raw, None), raw)
        return contents + [
            part for item in self._items if not item.closed for part in item.abandon()
        ]
