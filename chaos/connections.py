"""A Temporal client with several connections."""

from itertools import cycle
from typing import Any

from temporalio.client import Client

CONNECTIONS = 8
"""Each awaited run holds a long poll, and nginx allows 128 streams on one connection."""


class _InTurn:
    """Stands for several clients' workflow services, and gives each call to the next one."""

    def __init__(self, clients: list[Client]) -> None:
        self._services = cycle([client.workflow_service for client in clients])

    def __getattr__(self, name: str) -> Any:
        return getattr(next(self._services), name)


async def connect_many(address: str) -> Client:
    clients = [await Client.connect(address) for _ in range(CONNECTIONS)]
    service: Any = _InTurn(clients)
    clients[0].service_client.workflow_service = service
    return clients[0]
