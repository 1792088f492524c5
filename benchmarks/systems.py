"""The columns of the table."""

OURS = ("perdure-sqlite", "perdure-postgres")
PEERS = ("openai-agents", "pydantic-ai")
FLOOR = "floor"
SYSTEMS = (*OURS, *PEERS, FLOOR)
