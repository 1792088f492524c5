"""The options of a run, as TypedDicts that an editor can complete."""

from perdure.protocol.options import (
    AnthropicOptions,
    AnyOptions,
    OpenAIChatOptions,
    OpenAIResponsesOptions,
    Options,
)

__all__ = [
    "AnthropicOptions",
    "AnyOptions",
    "OpenAIChatOptions",
    "OpenAIResponsesOptions",
    "Options",
]
