"""Where a request asks the provider to cache its prompt.

A prompt is read in this order: tools, the agent's instructions, the run's instructions, messages.
Each of these is shared by fewer requests than the one before. A provider that caches only at
breakpoints therefore gets one after each, as far as it allows. A breakpoint inside a prefix that is
written anyway costs nothing.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from perdure.providers.bodies import Object, to_json
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.profile import Profile

CONTROL = "cache_control"
CONTROL_STYLES = ("cache_control", "block_cache_control")
MAX_BREAKPOINTS = 4
LOOK_BACK = 20
"""Anthropic looks for an entry in this many blocks, counting back from each breakpoint."""
MIN_CACHED_BYTES = 2048
"""No provider caches a prefix that is shorter than about this."""
BATCH_ANSWERS = 2
"""In a batch, a conversation is cached once it has this many answers.

Its steps are far apart there, so an entry must last an hour. That costs twice the input price,
which only two reads repay.
"""
_OWN_MARK = re.compile(rb'"cache_control":\s*\{[^{}]*"type":\s*"ephemeral"')
"""A schema's property can have a mark's name, but no schema has its type."""


def instruction_parts(request: ModelRequest, text: str | None = None) -> list[str]:
    """The instructions, or a `text` that begins with them, cut after the agent's own.

    A line break joins the parts again.
    """
    text, shared = text or request.instructions or "", request.shared_instructions
    if shared and text.startswith(f"{shared}\n"):
        rest = text[len(shared) + 1 :]
        if shared.strip() and rest.strip():
            return [shared, rest]
    return [text] if text else []


def uses_cache_control(request: ModelRequest, profile: Profile) -> bool:
    return profile.prompt_cache in CONTROL_STYLES and request.options.get("cache") is not False


def control(*, is_long: bool) -> Object:
    # Five minutes is the default, and older models on Bedrock refuse any `ttl`.
    return {"type": "ephemeral", "ttl": "1h"} if is_long else {"type": "ephemeral"}


class ControlledPrompt(NamedTuple):
    """A Messages request, with the caller's `cache_control`, or None, in place of each block.

    A place is an index into the tools, the system blocks, the turns' blocks and the request itself,
    in that order.
    """

    tools: Sequence[Mapping[str, Any]]
    system: Sequence[object]
    turns: Sequence[tuple[str, Sequence[object]]]
    of_request: object

    def marks(
        self, request: ModelRequest, profile: Profile, *, in_batch: bool = False
    ) -> list[object]:
        """The `cache_control` to send at each place, or None. The caller's come before our own."""
        given = [tool.get(CONTROL) for tool in self.tools] + list(self.system)
        given += [mark for _, marks in self.turns for mark in marks]
        given.append(self.of_request)
        kept = _newest(given)
        if uses_cache_control(request, profile):
            asked = request.options.get("cache")
            is_long = asked == "1h" or (in_batch and not asked)
            answers = sum(role == "assistant" for role, _ in self.turns) if in_batch else 0
            is_brief = in_batch and not asked and answers < BATCH_ANSWERS
            in_turns = () if is_brief else self._in_turns(given, profile)
            for place in (*in_turns, *self._before_turns()):
                if place not in kept and len(kept) < MAX_BREAKPOINTS:
                    kept[place] = _control_at(place, kept, wants_long=is_long)
        return list(map(kept.get, range(len(given))))

    def _in_turns(self, given: Sequence[object], profile: Profile) -> Iterator[int]:
        """Yield the places for our breakpoints in the conversation, the most valuable first."""
        last = len(given) - 2
        if not (given[last] or self.of_request):
            yield last + 1 if profile.prompt_cache == "cache_control" else last
        # The previous request ended before the latest answer, which many calls put out of reach.
        added = 0
        for role, blocks in reversed(self.turns):
            added += len(blocks)
            if role == "assistant":
                if added >= LOOK_BACK:
                    yield last - added
                break

    def _before_turns(self) -> Iterator[int]:
        """Yield the places that serve other conversations too, the most valuable first."""
        if self.system:
            yield from (len(self.tools), len(self.tools) + len(self.system) - 1)
        # This one serves runs whose instructions differ. A deferred tool can't have a mark.
        loaded = [n for n, tool in enumerate(self.tools) if not tool.get("defer_loading")]
        if loaded and len(to_json(self.tools)) >= MIN_CACHED_BYTES:
            yield loaded[-1]


def _newest(given: Sequence[object]) -> dict[int, object]:
    """The caller's marks that the API allows, by place. The newest cover the others' prefixes."""
    kept: dict[int, object] = {}
    for place in reversed([place for place, mark in enumerate(given) if mark]):
        # The API refuses a short-lived mark ahead of a long-lived one.
        fits = _is_long(given[place]) or not any(map(_is_long, kept.values()))
        if fits and len(kept) < MAX_BREAKPOINTS:
            kept[place] = given[place]
    return kept


def _control_at(place: int, kept: Mapping[int, object], *, wants_long: bool) -> Object:
    must = any(_is_long(mark) for other, mark in kept.items() if other > place)
    may = all(_is_long(mark) for other, mark in kept.items() if other < place)
    return control(is_long=must or (wants_long and may))


def _is_long(mark: object) -> bool:
    return isinstance(mark, Mapping) and mark.get("ttl") == "1h"


def with_control(holder: Mapping[str, Any], mark: object) -> Mapping[str, Any]:
    """A tool or a block with this `cache_control`, or without any."""
    if holder.get(CONTROL) == mark:
        return holder
    rest = {key: value for key, value in holder.items() if key != CONTROL}
    return {**rest, CONTROL: mark} if mark else rest


def with_cache_fields(fields: Object, request: ModelRequest, profile: Profile) -> Object:
    """The fields of a request to one of OpenAI's APIs, with defaults for those about the cache."""
    defaults: Object = {}
    # OpenAI routes by `user` if there is no key, and a caller may rely on that.
    if profile.prompt_cache == "keyed" and "user" not in fields:
        defaults = {"prompt_cache_key": _key(request)}
    is_off = request.options.get("cache") is False and "cache" not in profile.unsupported_options
    if profile.prompt_cache == "breakpoints" and is_off and "prompt_cache_retention" not in fields:
        defaults = {"prompt_cache_options": {"mode": "explicit"}}
    sent = defaults.keys() - profile.unsupported_options - fields.keys()
    return fields | {name: defaults[name] for name in sent}


def _key(request: ModelRequest) -> str:
    """A name for how the prompt begins. Requests that can share an entry have the same one."""
    tools = [t.name if isinstance(t, ToolSpec) else t.get("type") for t in request.tools[:1]]
    opening = tools or (request.instructions or "")[:MIN_CACHED_BYTES]
    return f"perdure-{hashlib.sha256(ascii(opening).encode()).hexdigest()[:16]}"


def breakpoint_mark(fields: Object, request: ModelRequest, profile: Profile) -> Object:
    """The field that makes a part an OpenAI breakpoint. It is empty if we are to set none."""
    settings = fields.get("prompt_cache_options")
    is_manual = isinstance(settings, Mapping) and settings.get("mode") == "explicit"
    if profile.prompt_cache != "breakpoints" or is_manual or request.options.get("cache") is False:
        return {}
    return {"prompt_cache_breakpoint": {"mode": "explicit"}}


def chat_control(request: ModelRequest, profile: Profile, *body: bytes) -> Object:
    """The field that makes a part a breakpoint of Claude behind a router, or else nothing.

    We set none beside the caller's own, which are looked for in the encoded `body`.
    """
    if not uses_cache_control(request, profile) or any(map(_OWN_MARK.search, body)):
        return {}
    return {CONTROL: control(is_long=request.options.get("cache") == "1h")}


def marked_instructions(request: ModelRequest, kind: str, mark: Object) -> str | list[Object]:
    """The instructions as a message's content, with the `mark` after each of their parts."""
    if not mark:
        return request.instructions or ""
    return [
        {"type": kind, "text": f"\n{text}" if position else text, **mark}
        for position, text in enumerate(instruction_parts(request))
    ]


def marked_message(message: Object, mark: Object) -> Object:
    """A Chat Completions message with the `mark` on its last text. An empty text can't have one."""
    content = message.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
    texts = [n for n, part in enumerate(parts) if part.get("text", "").strip()]
    if not texts:
        return message
    parts[texts[-1]] = {**parts[texts[-1]], **mark}
    return {**message, "content": parts}
