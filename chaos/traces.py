"""The search of the whole store and of all Temporal's histories for text that must not be there."""

import asyncio
import re
import time
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from temporalio.api.history.v1 import History
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError, RPCStatusCode

from chaos.records import Recorder
from postgres import Postgres

MARK = re.compile(rb"(card|diary|password)-of-([\w/-]+)\.")
"""Finds the marks that plan.py defines, with the tenant, run or message that each belongs to."""
QUERIES = ("", "TemporalNamespaceDivision = 'TemporalScheduler'")
"""Temporal lists the workflows behind its schedules only when it is asked for them."""
DELETION_SECONDS = 60
"""How long Temporal may take to delete a history, which it does in the background."""

Marks = set[tuple[str, str]]
Execution = tuple[str, str]


async def note_traces(
    temporal: TemporalClient, postgres: Postgres, erased: set[str], record: Recorder
) -> None:
    """Record where each mark is found. `erased` names tenants."""
    histories = await _search_temporal(
        temporal, {("diary", tenant) for tenant in erased}, record.folder / "histories"
    )
    places = {"store": await _search_store(postgres), "temporal": histories}
    found_in = set()
    for place, findings in places.items():
        wheres = defaultdict(list)
        for where, marks in findings.items():
            for mark in marks:
                wheres[mark].append(where)
        for (kind, owner), sites in wheres.items():
            run = owner.partition("/")[0]
            record("traces", run=run, mark=kind, of=owner, place=place, where=sites[:5])
            if kind == "diary":
                found_in.add(place)
    record("searches", run="all", found_in=sorted(found_in))


async def _search_store(postgres: Postgres) -> dict[str, Marks]:
    """Read every value of every table, whatever the schema is."""
    found = {}
    query = "SELECT relid::regclass::text FROM pg_stat_user_tables"
    for (table,) in await postgres.execute(query):
        rows = await postgres.execute(f"SELECT * FROM {table}")
        values = (v if isinstance(v, bytes) else str(v).encode() for row in rows for v in row)
        found[table] = _marks_in(b"\n".join(values))
    return found


async def _search_temporal(
    temporal: TemporalClient, doomed: Marks, folder: Path
) -> dict[str, Marks]:
    """Read and save every history. One with a `doomed` mark is read again until it has gone."""
    folder.mkdir()
    found: dict[Execution, Marks] = {}
    lanes = asyncio.Semaphore(10)

    async def read(id: str, run_id: str) -> None:
        try:
            async with lanes:
                history = await temporal.get_workflow_handle(id, run_id=run_id).fetch_history()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            found[id, run_id] = set()
        else:
            data = History(events=history.events).SerializeToString()
            (folder / f"{quote(id, safe='')}.{run_id}.pb").write_bytes(data)
            found[id, run_id] = _marks_in(data)

    left = [(e.id, e.run_id) for query in QUERIES async for e in temporal.list_workflows(query)]
    await asyncio.gather(*(read(*execution) for execution in left))
    deadline = time.monotonic() + DELETION_SECONDS
    while (left := [key for key in left if found[key] & doomed]) and time.monotonic() < deadline:
        await asyncio.sleep(2)
        await asyncio.gather(*(read(*execution) for execution in left))
    return {f"{id} ({run_id})": marks for (id, run_id), marks in found.items()}


def _marks_in(data: bytes) -> Marks:
    return {(kind.decode(), owner.decode()) for kind, owner in MARK.findall(data)}
