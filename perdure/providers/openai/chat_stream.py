"""Chat Completions chunks, as OpenAI sends them and as compatible servers vary them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from perdure.protocol.annotations import Annotation
from perdure.protocol.content import AnyContent, TextContent, TextReasoningContent, UsageContent
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.bodies import Object
from perdure.providers.failures import StreamError
from perdure.providers.openai.chat_calls import CallAssembler
from perdure.providers.openai.events import EMPTY_ANSWER, citation, events_in
from perdure.providers.openai.messages import NAMESPACE, THINKING_PART
from perdure.providers.streaming import Growing, JoiningParser, TextDelta, name_in, refusal
from perdure.providers.usage import openai_usage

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
_TEXT_ONLY = {"role", "content"}
_SIGNATURE_KEYS = ("extra_content", "reasoning_opaque")
_BLOCK_KEYS = ("reasoning_details", "thinking_blocks")
_RESPONSE_KEYS = ("id", "model", "service_tier", "citations", "search_results")
_JOINED_KEYS = ("content", "refusal", *_REASONING_KEYS)
_NEWS_KEYS = ("usage", "x_groq", "finish_reason", "message", "error")
_NO_CALL = "the model stopped to call a tool, but the server sent no call"


class _Block:
    """Signed reasoning, which OpenRouter and LiteLLM stream in pieces and need back whole."""

    def __init__(self) -> None:
        self._fields: Object = {}
        self._texts: defaultdict[str, list[str]] = defaultdict(list)

    def is_continued_by(self, piece: Object) -> bool:
        if "data" in piece or any(self._fields.get(k) != piece.get(k) for k in ("type", "index")):
            return False
        # Blocks without an index end with their signature.
        return "index" in piece or "signature" not in self._fields

    def add(self, piece: Object) -> None:
        for key, value in piece.items():
            if key in ("text", "summary", "thinking") and isinstance(value, str):
                # Some versions of LiteLLM repeat the whole text beside the signature.
                if not (piece.get("signature") and value and value == "".join(self._texts[key])):
                    self._texts[key].append(value)
            elif value not in (None, ""):
                self._fields[key] = value

    def whole(self) -> Object:
        return self._fields | {key: "".join(pieces) for key, pieces in self._texts.items()}


class ChatParser(JoiningParser):
    """Turns the chunks of a Chat Completions stream into the fragments of one message."""

    def __init__(self, origin: str) -> None:
        self.done = False
        self._private: Object = {"origin": origin}
        self._empty_reasoning: Object = {}
        """A server such as DeepSeek's needs its field back even if it stayed empty."""
        self._texts: defaultdict[str, Growing] = defaultdict(Growing)
        self._calls = CallAssembler()
        self._blocks: defaultdict[str, list[_Block]] = defaultdict(list)
        self._signatures: Object = {}
        self._reason, self._began = "", False
        self._usage: Object = {}
        self._response: Object = {}
        self._is_annotated = False

    def feed(self, data: str | Object) -> list[AnyContent]:
        contents: list[AnyContent] = []
        for chunk in events_in(data):
            if chunk is None:
                self.done = True
                break
            self._count(chunk)
            self._response |= {key: chunk[key] for key in _RESPONSE_KEYS if chunk.get(key)}
            for choice in chunk.get("choices") or ():
                contents += self._choice(choice)
        return contents

    def text_delta(self, event: Object) -> TextDelta | None:
        """Calls are never joined, since only their pieces tell where one ends."""
        [choice] = event["choices"]
        delta = choice["delta"]
        filled = [key for key, value in delta.items() if value and key != "role"]
        has_news = any(map(event.get, _NEWS_KEYS)) or any(map(choice.get, _NEWS_KEYS))
        if has_news or len(filled) != 1 or filled[0] not in _JOINED_KEYS:
            return None
        rest = delta | {filled[0]: True}, event.get("object"), *map(event.get, _RESPONSE_KEYS)
        return rest, delta, filled[0]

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
        if not self._is_annotated and (sources := _sources(self._response)):
            held.append(TextContent(text="", annotations=sources))
        for key, blocks in self._blocks.items():
            self._signatures[key] = [block.whole() for block in blocks]
        if self._signatures:
            self._private["item"] = self._signatures
        usage = self.used()
        return AgentResponseUpdate(
            role="assistant",
            contents=[*held, *self._calls.finish(cut_off=bool(early)), *usage],
            finish_reason=early or ("tool_calls" if self._calls else "stop"),
            additional_properties={NAMESPACE: self._empty_reasoning | self._private},
        )

    def used(self) -> list[UsageContent]:
        return openai_usage({**self._response, "usage": self._usage})

    def _count(self, holder: Object) -> None:
        """Keep the usage, whose totals so far may come in parts, or be followed by zeros."""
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
        # Nearly every chunk has only text, and needs none of the lookups below.
        if delta.keys() <= _TEXT_ONLY and type(piece := delta.get("content")) is str and piece:
            text = self._texts["content"].add(piece)
            return [TextContent(text=text)] if text else []
        contents = []
        for key, piece in _texts(delta):
            if key in (*_REASONING_KEYS, THINKING_PART):
                self._private.setdefault("reasoning_key", key)
            if text := self._texts[key].add(piece):
                contents.append(_text(key, text))
        if not self._empty_reasoning and "" in delta.values():
            self._note_empty_reasoning(delta)
        if notes := delta.get("annotations"):
            contents.append(TextContent(text="", annotations=[citation(note) for note in notes]))
            self._is_annotated = True
        for key in _BLOCK_KEYS:
            for block in _listed(delta.get(key)):
                self._add_block(self._blocks[key], block)
        self._signatures |= {key: delta[key] for key in _SIGNATURE_KEYS if delta.get(key)}
        for call in _listed(delta.get("tool_calls") or delta.get("function_call")):
            contents += self._calls.add(call)
        return contents

    def _note_empty_reasoning(self, delta: Object) -> None:
        if key := next((key for key in _REASONING_KEYS if delta.get(key) == ""), None):
            self._empty_reasoning["reasoning_key"] = key

    def _add_block(self, blocks: list[_Block], piece: Object) -> None:
        if not (blocks and blocks[-1].is_continued_by(piece)):
            blocks.append(_Block())
        blocks[-1].add(piece)


def _sources(response: Object) -> list[Annotation]:
    """The sources that Perplexity lists beside the choices, and the text cites as [1], [2]."""
    results = [found for found in _listed(response.get("search_results")) if type(found) is dict]
    titles = {str(found.get("url")): name_in(found, "title") for found in results}
    urls = [url for url in _listed(response.get("citations")) if isinstance(url, str)]
    return [Annotation(url=url, title=titles.get(url)) for url in urls]


def _texts(delta: Object) -> Iterator[tuple[str, str]]:
    # Servers that are moving from one name for reasoning to another send both.
    for key in _REASONING_KEYS:
        if (reasoning := delta.get(key)) and isinstance(reasoning, str):
            yield key, reasoning
            break
    for part in _listed(delta.get("content")):
        if thought := isinstance(part, dict) and part.get("thinking"):
            yield THINKING_PART, "".join(map(_text_of, _listed(thought)))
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
