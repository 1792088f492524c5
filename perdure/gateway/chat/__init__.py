"""The routes that the AI SDK's `useChat` talks to. A chat is a session."""

from perdure.gateway.ai_sdk.handlers import routes

__all__ = ["routes"]
