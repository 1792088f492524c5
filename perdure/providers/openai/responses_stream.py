"""Responses events, routed to the output item that each belongs to."""

from collections import defaultdict, deque
from itertools import takewhile

from perdure.protocol.content import AnyContent, UsageContent
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.failures import StreamError
from perdure.providers.fragments import CallIds
from perdure.providers.openai import wire
from perdure.providers.openai.framing import EMPTY_ANSWER, events_in
from perdure.providers.openai.responses_items import CallItem, Item, MessageItem, ReasoningItem
from perdure.providers.openai.wire import Object

_ITEM_OF_DELTA = {
    "response.output_text.delta": "message",
    "response.refusal.delta": "message",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "function_call",
}
# A response that ends with one of these has yet to say what the model makes of it.
_UNANSWERED = ("program", "program_output", "tool_search_output")


class ResponsesParser:
    def __init__(self, origin: str, max_tokens: int | None = None) -> None:
        self.done = False
        self._origin, self._max_tokens = origin, max_tokens
        self._ids = CallIds()
        self._items: list[Item] = []
        self._known: dict[tuple[str, object], Item] = {}
        self._response: Object = {}

    def feed(self, data: str) -> list[AnyContent]:
        events = takewhile(lambda _: not self.done, filter(None, events_in(data)))
        return [content for event in events for content in self._event(event)]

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
        usage = wire.usage_of(self._response.get("usage"))
        reason = "tool_calls" if self._ids else "pause" if self._is_paused() else "stop"
        if self._response["status"] == "incomplete":
            why = (self._response.get("incomplete_details") or {}).get("reason")
            reason = "content_filter" if why == "content_filter" else "length"
        elif reason == "stop" and self._is_at_limit(usage):
            reason = "length"
        elif not (self._items or any(u.usage_details.output_token_count for u in usage)):
            raise StreamError(EMPTY_ANSWER)
        return AgentResponseUpdate(
            role="assistant",
            contents=[*usage],
            finish_reason=reason,
            additional_properties={wire.NAMESPACE: {"origin": self._origin}},
        )

    def _is_at_limit(self, usage: list[UsageContent]) -> bool:
        """Servers that don't echo the limit, like `transformers serve`, never report it."""
        if not self._max_tokens or self._response.get("max_output_tokens"):
            return False
        return any(used.usage_details.output_token_count == self._max_tokens for used in usage)

    def _is_paused(self) -> bool:
        for item in reversed(self._items):
            if item.type != "reasoning" and item.raw.get("phase") != "commentary":
                return item.type in _UNANSWERED
        return False

    def _find(self, item_type: str, item_id: object, index: object) -> Item | None:
        """By id or else by position: some proxies give every event an id of its own."""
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
            case _:
                item = Item(raw)
        self._items.append(item)
        self._known[item.type, item.id or index] = self._known[item.type, index] = item
        return item

    def _close(self, item: Item, raw: Object) -> list[AnyContent]:
        if item.closed:
            return []
        item.closed, item.raw = True, raw
        return item.close(raw)

    def _end(self, response: Object) -> list[AnyContent]:
        """Take from the final response what the events left out."""
        # Only its error and its output are passed on: the rest echoes the tools and their headers.
        if response["status"] in ("failed", "cancelled") or response.get("error"):
            raise StreamError(response.get("error") or f"the response is {response['status']}")
        self.done, self._response = True, response
        streamed: defaultdict[str, deque[Item]] = defaultdict(deque)
        for item in self._items:
            streamed[item.type].append(item)
        contents = []
        for raw in response.get("output") or ():
            same_type = streamed[raw["type"]]
            in_turn = same_type.popleft() if same_type else None
            by_id = self._known.get((raw["type"], raw.get("id") or ""))
            contents += self._close(by_id or in_turn or self._open(raw, None), raw)
        return contents + [
            part for item in self._items if not item.closed for part in item.abandon()
        ]
