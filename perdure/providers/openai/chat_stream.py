"""Chat Completions chunks, as OpenAI sends them and as compatible servers bend them."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from perdure.protocol.content import (
    AnyContent,
    FunctionCallContent,
    TextContent,
    TextReasoningContent,
)
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.failures import StreamError
from perdure.providers.fragments import CallIds, Growing, arguments_text, refusal
from perdure.providers.openai import wire
from perdure.providers.openai.citations import citation
from perdure.providers.openai.wire import Object

_EARLY_STOPS = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "content_filter",
}
_FAILED_STOPS = ("error", "abort", "network_error", "insufficient_system_resource")
_EMPTY = "the answer was empty, which some servers do when the prompt doesn't fit the model"


@dataclass
class _Call:
    call_id: str
    given_id: object
    index: object
    name: str = ""
    arguments: Growing = field(default_factory=Growing)
    raw: Object = field(default_factory=dict)

    def is_followed_by(self, name: str, arguments: str) -> bool:
        """Whether a delta that no id or index sets apart is another call all the same."""
        pieces = self.arguments.pieces
        if not (name and pieces and pieces[-1].endswith("}") and arguments[:1] in ("", "{")):
            return False
        if name == self.name and not arguments:
            return False
        try:
            json.loads("".join(pieces))
        except ValueError:
            return False
        return True


class ChatParser:
    def __init__(self, origin: str) -> None:
        self.done = False
        self._private = {"origin": origin}
        self._texts: defaultdict[str, Growing] = defaultdict(Growing)
        self._ids = CallIds()
        self._calls: list[_Call] = []
        self._by_id: dict[object, _Call] = {}
        self._by_index: dict[object, _Call] = {}
        self._reason = ""
        self._usage: Object | None = None

    def feed(self, data: str) -> list[AnyContent]:
        if data.startswith("[DONE]"):
            self.done = True
            return []
        chunk = json.loads(data)
        if isinstance(chunk, list) or chunk.get("error") or chunk.get("object") == "error":
            raise StreamError(chunk)
        self._usage = chunk.get("usage") or self._usage
        if not chunk.get("choices"):
            if chunk.get("type") == "error":
                raise StreamError(chunk)
            return []
        choice = chunk["choices"][0]
        self._reason = choice.get("finish_reason") or self._reason
        if choice.get("error") or self._reason in _FAILED_STOPS:
            raise StreamError(choice.get("error") or f"the answer stopped with {self._reason!r}")
        return self._delta(choice.get("delta") or {})

    def finish(self) -> AgentResponseUpdate | None:
        if not (self.done or self._reason):
            return None
        if not (self._reason or self._texts or self._calls):
            raise StreamError({"message": _EMPTY, "code": "empty_answer"})
        contents = [_text(key, held) for key, text in self._texts.items() if (held := text.flush())]
        contents += [
            FunctionCallContent(
                call_id=call.call_id, additional_properties={wire.NAMESPACE: {"item": call.raw}}
            )
            for call in self._calls
            if call.raw
        ]
        return AgentResponseUpdate(
            role="assistant",
            contents=[*contents, *wire.usage_of(self._usage, "prompt", "completion")],
            finish_reason=_EARLY_STOPS.get(self._reason, "tool_calls" if self._calls else "stop"),
            additional_properties={wire.NAMESPACE: self._private},
        )

    def _delta(self, delta: Object) -> list[AnyContent]:
        contents = []
        # Servers that are moving from one name for reasoning to the other send both.
        reasoning = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if delta.get(reasoning):
            self._private.setdefault("reasoning_key", reasoning)
        for key in (reasoning, "content", "refusal"):
            if (piece := delta.get(key)) and (text := self._texts[key].add(_flattened(piece))):
                contents.append(_text(key, text))
        if notes := delta.get("annotations"):
            contents.append(TextContent(text="", annotations=[citation(note) for note in notes]))
        contents += [self._call_delta(call) for call in delta.get("tool_calls") or ()]
        return contents

    def _call_delta(self, delta: Object) -> FunctionCallContent:
        function = delta.get("function") or {}
        name, arguments = function.get("name") or "", arguments_text(function.get("arguments"))
        given_id, index = delta.get("id"), delta.get("index")
        call = self._open_call(given_id, index, name)
        if call is None or call.is_followed_by(name, arguments):
            call = _Call(self._ids.claim(given_id), given_id, index)
            self._calls.append(call)
        self._by_id[given_id] = self._by_index[index] = call
        if name != call.name:
            call.name += name
        extras = wire.without(delta, "id", "index", "type", "function")
        call.raw.update({key: value for key, value in extras.items() if value is not None})
        return FunctionCallContent(
            call_id=call.call_id,
            name=call.name if name else "",
            arguments=call.arguments.add(arguments),
        )

    def _open_call(self, given_id: object, index: object, name: str) -> _Call | None:
        """The call that a delta continues: by id, else by index, else the last."""
        at_index = self._by_index.get(index) if index is not None else None
        if given_id:
            if at_index and at_index.given_id == given_id:
                return at_index
            call = self._by_id.get(given_id)
            return None if call and name and call.index != index else call
        if index is not None and (at_index or name):
            return at_index
        return self._calls[-1] if self._calls else None


def _flattened(content: str | list[Object]) -> str:
    return content if isinstance(content, str) else "".join(p.get("text") or "" for p in content)


def _text(key: str, text: str) -> AnyContent:
    if key == "content":
        return TextContent(text=text)
    return refusal(text) if key == "refusal" else TextReasoningContent(text=text)
