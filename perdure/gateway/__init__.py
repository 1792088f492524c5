"""Runs over HTTP. It needs the `gateway` extra."""

from perdure.gateway.app import create_app
from perdure.gateway.grants import Grant
from perdure.gateway.ui import text_stream_response, ui_message_chunks, ui_message_stream_response

__all__ = [
    "Grant",
    "create_app",
    "text_stream_response",
    "ui_message_chunks",
    "ui_message_stream_response",
]
