"""examples/invoices, in batches, while the caller, the workers and Temporal are killed."""

import asyncio
import csv
import json
import re
import sys
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from perdure.testing import Reply, ToolCall
from servers import RestartableTemporal
from support import Rig, eventually, kill

EXAMPLE = Path(__file__).parents[2] / "examples" / "invoices"
WORKER = f"""
    import os, sys

    os.environ["PERDURE_HEARTBEAT_SECONDS"] = "3"
    sys.path.insert(0, {str(EXAMPLE)!r})
    from agents import extract
"""
EXPECTED = [
    ["alder-2041.txt", "2041", "S-101", "2026-04-30", 201.6, "GBP", ""],
    ["alder-2058.txt", "2058", "S-101", "", -25.2, "GBP", ""],
    ["brightwater-77.md", "BC-77", "S-102", "2026-05-15", 361, "USD", ""],
    ["nordvik-9310.txt", "9310", "S-103", "2026-05-02", 4250, "NOK", ""],
    ["quill-5.txt", "5", "", "2026-06-01", 140, "EUR", ""],
]


def script(request):
    """Play the model, from what the request holds."""
    [text] = request.user_texts
    supplier, number = re.search(r"<file.*>\n(.*)\n+.* (\S+)\n", text).groups()
    if not request.tool_results:
        return Reply(calls=[ToolCall("find_supplier", {"name": supplier})])
    [found] = request.tool_results
    total, currency = re.search(r"Total.*? (-?\d+\.\d+) (\w+)", text).groups()
    invoice = {
        "number": number,
        "supplier_id": found if found.startswith("S-") else None,
        "due": next(iter(re.findall(r"\d{4}-\d\d-\d\d", text)), None),
        "total": float(total),
        "currency": currency,
    }
    return json.dumps(invoice)


@pytest.mark.slow
async def test_each_document_has_one_result_though_everything_dies_in_each_step(tmp_path):
    async def start_all():
        workers = [await rig.spawn(WORKER), await rig.spawn(WORKER)]
        command = ("map", "extract", EXAMPLE / "documents", "-o", out, "--batch", "--max-cost=1")
        caller = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "perdure", *command, env=rig.env, cwd=tmp_path
        )
        stack.push_async_callback(kill, caller)
        return [caller, *workers]

    def has_batch_of_step(step):
        assert [process.returncode for process in processes] == [None] * 3
        for batch in provider.batches:
            if any(len(request.tool_results) == step for request in batch.requests):
                return True
            batch.release()
        return False

    out = tmp_path / "invoices.csv"
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(RestartableTemporal(tmp_path))
        rig = Rig(server, "queue", f"sqlite:///{tmp_path}/store.db", tmp_path)
        provider = (await stack.enter_async_context(rig)).provider
        provider.script, provider.hold_batches = script, True
        processes = await start_all()

        for step in range(2):
            # The kill comes as the batch is created, perhaps before its worker has stored its id.
            await eventually(lambda step=step: has_batch_of_step(step))
            await asyncio.gather(*map(kill, processes), server.kill())
            assert not out.exists()
            await server.start()
            processes = await start_all()

        provider.hold_batches = False
        for batch in provider.batches:
            batch.release()
        assert await processes[0].wait() == 0
        await eventually(lambda: not provider.files)

    with out.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert header[:-2] == ["key", "number", "supplier_id", "due", "total", "currency", "error"]
    assert [row[:-2] for row in rows] == EXPECTED
    assert all(cost > 0 for *_, cost, _ in rows)
    batched = [request for batch in provider.batches for request in batch.requests]
    for requests in (batched, provider.requests):
        seen = Counter((request.user_texts[0], len(request.tool_results)) for request in requests)
        assert list(seen.values()) == [1] * 2 * len(EXPECTED)
