"""The options of a run, as TypedDicts that an editor can complete."""

from perdure.protocol.options import AnyOptions, OpenAIChatOptions, OpenAIResponsesOptions, Options

__all__ = ["AnyOptions", "OpenAIChatOptions", "OpenAIResponsesOptions", "Options"]
