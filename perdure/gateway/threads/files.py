"""The files that a session's tools have attached, also in a step that is still open."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

from perdure.client.run import Run
from perdure.gateway.threads.events import open_calls
from perdure.protocol.attachments import File, file_id, files_in
from perdure.protocol.errors import RunError
from perdure.timings import TIMINGS

QUIET_SECONDS = 1
"""How long the log must bring no result for its end to count as reached. It has no end marker."""


async def attached_files(run: Run, wanted: str | None = None) -> AsyncGenerator[File, None]:
    """Yield the files in order. With `wanted`, stop waiting for more once that file's id has come.

    The transcript gets a step's results only when all its calls have ended. Until then they are
    only in the run's updates, from which a front end has its links.
    """
    last = None
    async for last in run._messages():
        for file in files_in([last]):
            yield file
    if not (last and last.role == "assistant" and open_calls(last)[1:]):
        return
    results: dict[str | None, list[File]] = {}
    is_reached, clock = False, asyncio.get_running_loop().time
    with suppress(TimeoutError, RunError):
        async with asyncio.timeout(TIMINGS.run_answer) as limit, run.stream() as updates:
            async for update in updates:
                is_reached = is_reached or update.message_id == last.message_id
                if is_reached and update.role == "tool":
                    limit.reschedule(clock() + QUIET_SECONDS)
                    results[update.message_id] = files_in([update])
                    if wanted and wanted in map(file_id, results[update.message_id]):
                        break
    for attached in results.values():
        for file in attached:
            yield file
