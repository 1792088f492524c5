"""The vendors' prompt caches, as their guides and SDKs describe them.

Each API's request is read into a `Prompt`, and one `PromptCache` serves them all.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from perdure.testing.anthropic_rules import blocks_of, turns_of
from perdure.testing.rules import BREAKPOINT, gpt_version, has_breakpoints
from perdure.testing.wire import CHARACTERS_PER_TOKEN, InputTokens, Json

MIN_TOKENS = 1024
"""No model caches a shorter prefix."""
LOOKBACK = 20
"""How many blocks Anthropic searches for an entry, from each breakpoint back."""
MATCHED_BREAKPOINTS = 80
WRITTEN_BREAKPOINTS = 4
INCREMENT = 128 * CHARACTERS_PER_TOKEN
"""Without breakpoints, OpenAI caches in increments of this many characters."""

_SECONDS = {"5m": 300, "1h": 3600, "30m": 1800, "12h": 43_200, "in_memory": 300, "24h": 86_400}
_COSTLY_LIFETIMES = ("1h", "12h")
_CLAUDE_MINIMUMS = {r"opus-4-[56]|haiku-4-5": 4096, r"claude-3-(5-)?haiku": 2048}
_CACHES_BY_ITSELF = re.compile(r"(^|/)(gpt-(4o|4\.1|5)|o\d)")
_as_text = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


@dataclass
class Prompt:
    """A request as a cache sees it. A position is the index of the block that ends a prefix."""

    scope: str
    """Requests of different scopes share no entry."""
    blocks: list[str] = field(default_factory=list)
    writes: dict[int, str] = field(default_factory=dict)
    """The positions at which it leaves an entry, each with its lifetime."""
    reads: Iterable[int] = ()
    """The positions at which it looks for an entry."""
    minimum: int = MIN_TOKENS
    bills_writes: bool = True

    def add(self, block: object, lifetime: str | None = None) -> None:
        """Append a block. It has a breakpoint if it has a `lifetime`."""
        self.blocks.append(_as_text(block))
        if lifetime:
            self.writes[len(self.blocks) - 1] = lifetime


class _CachedPrefix(NamedTuple):
    """An entry. Each use keeps it for `seconds` more."""

    expires_at: float
    seconds: float


class PromptCache:
    """The prefixes that requests have left. It keeps their hashes, and none of their text."""

    def __init__(self) -> None:
        self._entries: dict[int, _CachedPrefix] = {}
        self._live = 0

    def use(self, prompt: Prompt, total: int, now: float) -> InputTokens:
        """Read the longest cached prefix of a prompt of `total` tokens, and write its new ones."""
        keys = list(accumulate(prompt.blocks, _extended, initial=hash(prompt.scope)))[1:]
        ends = accumulate(map(_size, prompt.blocks))
        counts = [min(end // CHARACTERS_PER_TOKEN, total) for end in ends]
        hit = max((at for at in prompt.reads if self._holds(keys[at], now)), default=None)
        read = 0
        if hit is not None:
            read = counts[hit]
            self._keep(keys[hit], 0, now)
        writes = {at: life for at, life in prompt.writes.items() if counts[at] >= prompt.minimum}
        for at, lifetime in writes.items():
            self._keep(keys[at], _SECONDS[lifetime], now)
        self._drop_expired(now)
        if not prompt.bills_writes:
            return InputTokens(total, read)
        costly = (counts[at] for at, lifetime in writes.items() if lifetime in _COSTLY_LIFETIMES)
        written = max([read, *(counts[at] for at in writes)]) - read
        return InputTokens(total, read, written, max([read, *costly]) - read)

    def _holds(self, key: int, now: float) -> bool:
        return key in self._entries and self._entries[key].expires_at > now

    def _keep(self, key: int, seconds: float, now: float) -> None:
        if self._holds(key, now):
            seconds = max(seconds, self._entries[key].seconds)
        self._entries[key] = _CachedPrefix(now + seconds, seconds)

    def _drop_expired(self, now: float) -> None:
        """Sweep whenever the entries have doubled, so that a request's share of it is constant."""
        if len(self._entries) > 2 * self._live:
            self._entries = {k: kept for k, kept in self._entries.items() if kept.expires_at > now}
            self._live = len(self._entries)


def _extended(key: int, block: str) -> int:
    return hash((key, block))


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _without(holder: Json, name: str) -> Json:
    return {k: v for k, v in holder.items() if k != name} if name in holder else holder


def anthropic_prompt(body: Json) -> Prompt:
    """The order is tools, system, messages. A setting that changes voids all that follows it."""
    model = body["model"]
    larger = (size for name, size in _CLAUDE_MINIMUMS.items() if re.search(name, model))
    prompt = Prompt(f"anthropic {model}", minimum=next(larger, MIN_TOKENS))
    for tool in body.get("tools", ()):
        _add_claude_block(prompt, "tool", tool)
    prompt.add(body.get("output_config", {}).get("format"))
    for block in blocks_of(body.get("system")):
        _add_claude_block(prompt, "system", block)
    prompt.add([body.get("tool_choice"), body.get("thinking")])
    for role, blocks in turns_of(body):
        for block in blocks:
            _add_claude_block(prompt, role, block)
    if automatic := body.get("cache_control"):
        prompt.writes.setdefault(len(prompt.blocks) - 1, automatic.get("ttl", "5m"))
    prompt.reads = [at - back for at in prompt.writes for back in range(min(LOOKBACK, at + 1))]
    return prompt


def _add_claude_block(prompt: Prompt, role: str, block: Json) -> None:
    """Add a block without its mark, which is no part of the prefix."""
    control, bare = block.get("cache_control"), _without(block, "cache_control")
    if block.get("type") == "tool_result":
        inner = blocks_of(block.get("content"))
        control = control or next(filter(None, (b.get("cache_control") for b in inner)), None)
        bare = bare | {"content": [_without(each, "cache_control") for each in inner]}
    prompt.add([role[0], bare], control.get("ttl", "5m") if control else None)


def responses_prompt(body: Json) -> Prompt:
    items = body.get("input") or []
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items
    # Later models read the instructions after the input, where no breakpoint can follow them.
    if body.get("instructions") and gpt_version(body["model"]) < (6, 2):
        items = [{"role": "developer", "content": body["instructions"]}, *items]
    return _openai_prompt(body, (body.get("text") or {}).get("format"), items)


def chat_prompt(body: Json) -> Prompt:
    return _openai_prompt(body, body.get("response_format"), body["messages"])


def _openai_prompt(body: Json, output_format: object, items: Sequence[Json]) -> Prompt:
    """The order is tools, output format, messages. A model of another maker has no cache."""
    model, options = body["model"], body.get("prompt_cache_options") or {}
    names = ("model", "prompt_cache_key", "previous_response_id", "conversation", "prompt")
    prompt = Prompt(_as_text([body.get(name) for name in names]))
    if not (has_breakpoints(model) or _CACHES_BY_ITSELF.search(model)):
        return prompt
    lifetime = options.get("ttl") or "30m"
    prompt.add([body.get("tools"), output_format])
    for item in items:
        for block, mark in _openai_blocks(item):
            prompt.add(block, mark.get("ttl") or lifetime if mark else None)
    if not has_breakpoints(model):
        return _in_increments(prompt, body.get("prompt_cache_retention"))
    marked = list(prompt.writes.items())
    if options.get("mode") == "explicit":
        prompt.reads = [at for at, _ in marked[-MATCHED_BREAKPOINTS:]]
        prompt.writes = dict(marked[-WRITTEN_BREAKPOINTS:])
    else:
        # The implicit breakpoints of the conversation's earlier requests can be anywhere.
        prompt.reads = range(len(prompt.blocks))
        prompt.writes = {
            len(prompt.blocks) - 1: lifetime,
            **dict(marked[1 - WRITTEN_BREAKPOINTS :]),
        }
    return prompt


def _openai_blocks(item: Json) -> Iterator[tuple[object, Json | None]]:
    """Split an item into blocks, each with its breakpoint. A string equals one part of text."""
    name = "output" if "output" in item else "content"
    parts = item.get(name) or []
    parts = [{"text": parts}] if isinstance(parts, str) else parts
    if not isinstance(parts, list):
        yield item, None
        return
    yield {k: v for k, v in item.items() if k != name and v != "message"}, None
    for part in parts:
        yield part["text"] if "text" in part else _without(part, BREAKPOINT), part.get(BREAKPOINT)


def _in_increments(prompt: Prompt, retention: str | None) -> Prompt:
    """Before GPT-5.6, every prefix is cached, and writing it costs nothing."""
    text = "".join(prompt.blocks)
    blocks = [text[end - INCREMENT : end] for end in range(INCREMENT, len(text) + 1, INCREMENT)]
    positions = range(len(blocks))
    writes = dict.fromkeys(positions, "in_memory" if retention == "in_memory" else "24h")
    return Prompt(prompt.scope, blocks, writes, positions, bills_writes=False)
