"""A run's usage and typed answer, for one of the responses that the run is cut into."""

from dataclasses import dataclass, field
from typing import Any

from perdure.protocol.content import UsageContent
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Usage


@dataclass
class RunTally:
    """The usage and the typed answer of a run, as far as its updates have been read."""

    usage: Usage = field(default_factory=Usage)
    before: Usage = field(default_factory=Usage)
    """The part of `usage` that earlier responses have reported."""
    value: Any = None

    def add(self, update: AgentResponseUpdate) -> None:
        if update.finish_reason:
            self.value = update.value
        for content in update.contents:
            if isinstance(content, UsageContent):
                base = Usage() if content.merge_mode == "replace" else self.usage
                self.usage = base + content.usage_details

    def begin_response(self) -> None:
        """Count from here, so that a run's responses add up to its own usage."""
        self.before = self.usage

    def spent(self, input: str, output: str, until: Usage | None = None) -> dict[str, Any]:
        """Return the response's usage in OpenAI's shape. Each API has its own two words for it."""

        ends = until or self.usage, self.before

        def count(name: str) -> int:
            now, before = (getattr(u, f"{name}_token_count") for u in ends)
            return max(int(now - before), 0)

        return {
            f"{input}_tokens": count("input"),
            f"{input}_tokens_details": {
                "cached_tokens": count("cache_read_input"),
                "cache_write_tokens": count("cache_creation_input"),
            },
            f"{output}_tokens": count("output"),
            f"{output}_tokens_details": {"reasoning_tokens": count("reasoning_output")},
            "total_tokens": count("input") + count("output"),
        }
