"""What a client's runs share: Temporal, perhaps a store, and the wait for each run's end."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json
from temporalio.client import Client as TemporalClient
from temporalio.common import RawValue

from perdure.client.failures import translated
from perdure.protocol import names
from perdure.protocol.errors import PerdureError, RunError
from perdure.protocol.inputs import Stored
from perdure.protocol.payloads import INLINE_BYTES, MAX_PAYLOAD_BYTES, json_of
from perdure.protocol.requests import Injection, RunRequest
from perdure.store.errors import StoreError
from perdure.store.locations import default_url, sqlite_path
from perdure.store.store import Store

RECONNECT_SECONDS = 1.0

Ending = asyncio.Future[dict[str, Any] | RunError]
"""A run's result as JSON, or why it has none."""


@dataclass(frozen=True)
class RunAddress:
    """`run` is the first Temporal run id, and `execution` one from which to follow rollovers."""

    id: str
    run: str
    execution: str
    task_queue: str


def gone(address: RunAddress) -> PerdureError:
    return PerdureError("pruned", f"the data of {address.id!r} has been pruned or deleted")


class Connection:
    def __init__(self, temporal: TemporalClient, store_url: str | None) -> None:
        self.temporal = temporal
        self._store_url = store_url
        self._store: Store | None = None
        self._opening = asyncio.Lock()
        self._endings: dict[RunAddress, Ending] = {}
        self._waiters: Counter[RunAddress] = Counter()

    def conversation(self, run_id: str) -> str:
        return names.conversation_key(self.temporal.namespace, run_id)

    async def store(self, *, create: bool = False) -> Store | None:
        """The store, if there is one within reach."""
        try:
            return await self.require_store(create=create)
        except StoreError:
            return None

    async def require_store(self, *, create: bool = False) -> Store:
        async with self._opening:
            if self._store is None:
                path = sqlite_path(url := self._store_url or "")
                if not url or (path and not (create or path.exists())):
                    where = f"there is no store at {path}" if path else "this client has no store"
                    raise StoreError("store_unavailable", f"{where}; set PERDURE_STORE")
                codec = self.temporal.data_converter.payload_codec
                self._store = await Store.open(url, codec, upgrade=False)
        return self._store

    async def close(self) -> None:
        if store := self._store:
            self._store = None
            await store.close()

    async def lighten(self, run_id: str, request: RunRequest | Injection) -> None:
        """Put input that Temporal can't carry in the store, and leave a reference."""
        size = len(request.to_json())
        if size <= MAX_PAYLOAD_BYTES - INLINE_BYTES or isinstance(request.input, Stored):
            return
        # A store that was named is the workers', even if none of them has opened it yet.
        if store := await self.store(create=self._store_url != default_url()):
            upload = [Injection(input=request.input)]
            request.input = await store.upload(self.conversation(run_id), upload)
        elif size > MAX_PAYLOAD_BYTES:
            raise PerdureError(
                "invalid_input",
                f"the input takes {size:,} bytes, and without a store the limit is "
                f"{MAX_PAYLOAD_BYTES:,}; set PERDURE_STORE to the workers' store",
            )

    @contextmanager
    def ending(self, address: RunAddress) -> Iterator[Ending]:
        """All who wait for one run share one poll of Temporal."""
        if address not in self._endings:
            self._endings[address] = asyncio.create_task(self._await_end(address))
        self._waiters[address] += 1
        try:
            yield self._endings[address]
        finally:
            self._waiters[address] -= 1
            if not self._waiters[address]:
                del self._waiters[address]
                self._endings.pop(address).cancel()

    async def _await_end(self, address: RunAddress) -> dict[str, Any] | RunError:
        handle = self.temporal.get_workflow_handle(
            address.id, run_id=address.execution, result_type=RawValue
        )
        while True:
            try:
                with translated(address.id):
                    return dict(from_json(json_of(await handle.result())))
            except RunError as error:
                return error
            except PerdureError as error:
                if error.kind != "unavailable":
                    raise
            await asyncio.sleep(RECONNECT_SECONDS)
