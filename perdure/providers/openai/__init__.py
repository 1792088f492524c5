"""OpenAI's Responses and Chat Completions APIs, and servers compatible with them."""

from perdure.providers.openai.models import OpenAIChatModel, OpenAIResponsesModel
from perdure.providers.openai.ollama import OllamaModel

__all__ = ["OllamaModel", "OpenAIChatModel", "OpenAIResponsesModel"]
