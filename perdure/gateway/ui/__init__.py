"""A run's updates in the formats that the AI SDK's `useChat` and `useCompletion` read."""

from perdure.gateway.ui.chunks import ui_message_chunks
from perdure.gateway.ui.messages import ui_messages
from perdure.gateway.ui.responses import text_stream_response, ui_message_stream_response
from perdure.gateway.ui.translator import Retries

__all__ = [
    "Retries",
    "text_stream_response",
    "ui_message_chunks",
    "ui_message_stream_response",
    "ui_messages",
]
