"""Keeping a worker from its store unless the store is paired with the worker's task queue."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from temporalio import activity
from temporalio.client import Client

from perdure.activities.runtime import Runtime
from perdure.client.pairing import OtherNamespace, Refusal, pair, separate_namespaces
from perdure.log import log
from perdure.protocol import names
from perdure.store.database import StoreError
from perdure.timings import TIMINGS

A = TypeVar("A")
R = TypeVar("R")


class PairingGuard:
    """Knows, for each task queue that a plugin serves, whether its activities may run."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._refusals: dict[tuple[str, str], Refusal] = {}

    def guard(
        self, work: Callable[[Runtime, A], Awaitable[R]]
    ) -> Callable[[Runtime, A], Awaitable[R]]:
        """Make an activity fail while its worker is refused. The run waits, and shows why."""

        async def guarded(runtime: Runtime, argument: A) -> R:
            info = activity.info()
            if refusal := self._refusals.get((info.namespace, info.task_queue)):
                raise StoreError(refusal.kind, refusal.message)
            return await work(runtime, argument)

        return guarded

    @asynccontextmanager
    async def watching(self, client: Client, task_queue: str) -> AsyncIterator[None]:
        """Pair a starting worker and publish its agents, then notice any move during the block.

        A refused worker doesn't start, since it would take the right workers' tasks. Only one on a
        second server does: no other worker is there to tell the runs why they wait.
        """
        is_first = True

        async def check() -> None:
            nonlocal is_first
            store = self._runtime.store
            agents = self._runtime.catalog() if is_first else ()
            is_marked = await pair(client, task_queue, store, agents)
            if is_first:
                if not is_marked:
                    log.warning("this worker may not start workflows, so it can't mark its store")
                await separate_namespaces(client, store.database)
                is_first = False
            self._note(client.namespace, task_queue, None)

        async def keep_checking() -> None:
            while True:
                await asyncio.sleep(TIMINGS.pairing_check)
                try:
                    await check()
                except Refusal as refusal:
                    self._note(client.namespace, task_queue, refusal)
                except Exception as error:  # An outage changes no pairing.
                    log.debug("could not check the store's pairing", error=str(error))

        try:
            await check()
        except OtherNamespace as refusal:
            self._note(client.namespace, task_queue, refusal)
        task = asyncio.create_task(keep_checking())
        try:
            yield
        finally:
            task.cancel()

    def _note(self, namespace: str, task_queue: str, refusal: Refusal | None) -> None:
        keys = [(namespace, task_queue), (namespace, names.reader_queue(task_queue))]
        was_refused = keys[0] in self._refusals
        if refusal:
            self._refusals.update(dict.fromkeys(keys, refusal))
            if not was_refused:
                log.error("refusing all work", kind=refusal.kind, error=refusal.message)
        elif was_refused:
            for key in keys:
                del self._refusals[key]
            log.info("the store is paired now")
