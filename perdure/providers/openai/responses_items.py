"""The output items of a response. Each turns its deltas and its final form into fragments."""

from perdure.protocol.content import (
    AnyContent,
    FunctionCallContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.values import merge_properties, plain
from perdure.providers.fragments import CallIds, Growing, arguments_text, refusal
from perdure.providers.openai import wire
from perdure.providers.openai.citations import citations_of
from perdure.providers.openai.responses_hosted import contents_of
from perdure.providers.openai.wire import Object


def _kept(raw: Object, *modelled: str) -> Object:
    return {wire.NAMESPACE: {"item": wire.without(raw, *modelled)}}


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
            late[wire.NAMESPACE]["parts"] = [
                {**wire.without(part, "text"), "length": len(part.get("text") or "")}
                for part in parts
            ]
        last = contents[-1]
        last.additional_properties = merge_properties(last.additional_properties, plain(late))
        return contents

    def abandon(self) -> list[AnyContent]:
        return self.close({**self.raw, "status": "incomplete"})


def _phase(raw: Object) -> Object:
    return {"core": {"phase": raw["phase"]}} if raw.get("phase") else {}


class ReasoningItem(Item):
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
        return self.close(wire.without(self.raw, "encrypted_content", "content"))


class CallItem(Item):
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
