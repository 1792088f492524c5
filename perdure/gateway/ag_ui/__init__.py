"""The route that AG-UI clients talk to. A thread is a session, as a chat is."""

from perdure.gateway.ag_ui.handlers import routes

__all__ = ["routes"]
