"""Chat Completions chunks, as OpenAI sends them and as compatible servers vary them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from perdure.protocol.content import AnyContent, TextContent, TextReasoningContent
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.bodies import Object
from perdure.providers.failures import StreamError
from perdure.providers.openai.chat_calls import Calls
from perdure.providers.openai.events import EMPTY_ANSWER, citation, events_in, usage_of
from perdure.providers.openai.messages import NAMESPACE
from perdure.providers.streaming import Growing, refusal

_EARLY_STOPS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens", "model_length"), "length"),
    **dict.fromkeys(("token_limit", "time_limit", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("content_filter", "content_filtered", "safety"), "content_filter"),
    **dict.fromkeys(("recitation", "sensitive", "prohibited_content"), "content_filter"),
    **dict.fromkeys(("blocklist", "spii", "guardrail_intervened"), "content_filter"),
}
_FAILED_STOPS = (
    *("error", "abort", "cancelled", "network_error"),
    *("insufficient_system_resource", "malformed_function_call"),
)
_REASONING_KEYS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
_SIGNATURE_KEYS = ("extra_content", "reasoning_opaque")
_NO_CALL = "the model stopped to call a tool, but the server sent no call"


class ChatParser:
    """Turns the chunks of a Chat Completions stream into the fragments of one message."""

    def __init__(self, origin: str) -> None:
        self.done = False
        self._private: Object = {"origin": origin}
        self._texts: defaultdict[str, Growing] = defaultdict(Growing)
        self._calls = Calls()
        self._details: list[tuple[Object, defaultdict[str, list[str]]]] = []
        self._signatures: Object = {}
        self._reason, self._began = "", False
        self._usage: Object = {}

    def feed(self, data: str) -> list[AnyContent]:
        contents: list[AnyContent] = []
        for chunk in events_in(data):
            if chunk is None:
                self.done = True
                break
            self._count(chunk)
            for choice in chunk.get("choices") or ():
                contents += self._choice(choice)
        return contents

    def finish(self) -> AgentResponseUpdate | None:
        if not (self.done or self._reason):
            return None
        if not (self._texts or self._calls):
            if not self._reason or (self._reason == "stop" and not self._began):
                raise StreamError(EMPTY_ANSWER)
            if self._reason in ("tool_calls", "function_call"):
                raise StreamError(_NO_CALL)
        early = _EARLY_STOPS.get(self._reason)
        held = [_text(key, rest) for key, text in self._texts.items() if (rest := text.flush())]
        if self._details:
            self._signatures["reasoning_details"] = [
                fields | {key: "".join(pieces) for key, pieces in texts.items()}
                for fields, texts in self._details
            ]
        if self._signatures:
            self._private["item"] = self._signatures
        usage = usage_of(self._usage)
        return AgentResponseUpdate(
            role="assistant",
            contents=[*held, *self._calls.finish(cut_off=bool(early)), *usage],
            finish_reason=early or ("tool_calls" if self._calls else "stop"),
            additional_properties={NAMESPACE: self._private},
        )

    def _count(self, holder: Object) -> None:
        """Counts are totals so far, which may come in parts, or be followed by zeros."""
        usage = holder.get("usage") or (holder.get("x_groq") or {}).get("usage")
        if isinstance(usage, dict):
            self._usage |= {key: count for key, count in usage.items() if count}

    def _choice(self, choice: Object) -> list[AnyContent]:
        self._count(choice)
        reason = str(choice.get("finish_reason") or "").lower()
        if choice.get("error") or reason in _FAILED_STOPS:
            raise StreamError(choice.get("error") or f"the answer stopped with {reason!r}")
        if reason not in ("", "null", "none") and self._reason not in _EARLY_STOPS:
            self._reason = reason
        self._began = self._began or bool(choice.get("delta") or choice.get("message"))
        contents = self._delta(choice.get("delta") or {"content": choice.get("text")})
        if reason and choice.get("message"):
            contents += self._rest_of(choice["message"])
        return contents

    def _rest_of(self, message: Object) -> list[AnyContent]:
        """A whole message, in place of deltas or after them."""
        if not (self._texts or self._calls):
            return self._delta(message)
        whole = "".join(text for key, text in _texts(message) if key == "content")
        calls = {} if self._calls else {"tool_calls": message.get("tool_calls")}
        return self._delta({"content": self._texts["content"].rest(whole), **calls})

    def _delta(self, delta: Object) -> list[AnyContent]:
        contents = []
        for key, piece in _texts(delta):
            if key in _REASONING_KEYS:
                self._private.setdefault("reasoning_key", key)
            if text := self._texts[key].add(piece):
                contents.append(_text(key, text))
        if notes := delta.get("annotations"):
            contents.append(TextContent(text="", annotations=[citation(note) for note in notes]))
        for detail in _listed(delta.get("reasoning_details")):
            self._detail(detail)
        self._signatures |= {key: delta[key] for key in _SIGNATURE_KEYS if delta.get(key)}
        for call in _listed(delta.get("tool_calls") or delta.get("function_call")):
            contents += self._calls.add(call)
        return contents

    def _detail(self, piece: Object) -> None:
        """OpenRouter streams signed reasoning in pieces, and wants each block back whole."""
        last = self._details[-1][0] if self._details else None
        same = last is not None and all(last.get(k) == piece.get(k) for k in ("type", "index"))
        if not same or "data" in piece:
            self._details.append(({}, defaultdict(list)))
        fields, texts = self._details[-1]
        for key, value in piece.items():
            if key in ("text", "summary") and isinstance(value, str):
                texts[key].append(value)
            elif value not in (None, ""):
                fields[key] = value


def _texts(delta: Object) -> Iterator[tuple[str, str]]:
    # Servers that are moving from one name for reasoning to another send both.
    for key in _REASONING_KEYS:
        if (reasoning := delta.get(key)) and isinstance(reasoning, str):
            yield key, reasoning
            break
    for part in _listed(delta.get("content")):
        if thought := isinstance(part, dict) and part.get("thinking"):
            yield "thinking part", "".join(map(_text_of, _listed(thought)))
        elif text := _text_of(part):
            yield "content", text
    if delta.get("refusal"):
        yield "refusal", delta["refusal"]


def _listed(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item]


def _text_of(part: str | Object) -> str:
    return part if isinstance(part, str) else part.get("text") or ""


def _text(key: str, text: str) -> AnyContent:
    if key == "content":
        return TextContent(text=text)
    return refusal(text) if key == "refusal" else TextReasoningContent(text=text)
