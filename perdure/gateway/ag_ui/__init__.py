"""The route that AG-UI clients talk to. A thread is a session, as a chat is."""
