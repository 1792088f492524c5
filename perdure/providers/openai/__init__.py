"""OpenAI's Responses and Chat Completions APIs, and servers compatible with them."""

from perdure.providers.openai.models import OllamaModel, OpenAIChatModel, OpenAIResponsesModel

__all__ = ["OllamaModel", "OpenAIChatModel", "OpenAIResponsesModel"]
