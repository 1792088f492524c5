"""Runs over HTTP. It needs the `gateway` extra."""

try:
    from perdure.gateway.ai_sdk.messages import ui_messages
    from perdure.gateway.ai_sdk.responses import (
        text_stream_response,
        ui_message_chunks,
        ui_message_stream_response,
    )
    from perdure.gateway.app import create_app
    from perdure.gateway.grants import Grant
except ModuleNotFoundError as error:
    _reason = f"the gateway needs {error.name}: pip install 'perdure[gateway]'"
    raise ModuleNotFoundError(_reason, name=error.name) from None

__all__ = [
    "Grant",
    "create_app",
    "text_stream_response",
    "ui_message_chunks",
    "ui_message_stream_response",
    "ui_messages",
]
