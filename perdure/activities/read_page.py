"""The activity that reads a page for a caller without a store."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from temporalio import activity

from perdure.activities.runtime import Runtime
from perdure.protocol.pages import Page, PageRequest
from perdure.protocol.values import Wire
from perdure.readers import StoreReader

WAIT_SECONDS = 5.0
PAGE_BYTES = 400_000
FRAGMENT_LENGTH = 300_000


class _FoundRun(Wire):
    """The item that answers a search for a run."""

    run: str


async def read_page(runtime: Runtime, request: PageRequest) -> Page:
    """Fill a page with whole items, or with a fragment of one that is too large."""
    reader = StoreReader(runtime.store, activity.info().namespace, request.id, request.run)
    page, size = Page(store=runtime.store.identity), 0
    async with aclosing(_items(reader, request)) as items:
        async for item in items:
            json = to_json(item)
            if (size := size + len(json)) <= PAGE_BYTES:
                page.items.append(item)
                continue
            if not page.items:
                text, end = json.decode(), request.skip + FRAGMENT_LENGTH
                page.fragment, page.more = text[request.skip : end], end < len(text)
            break
    if not (page.items or request.wait):
        page.missing = not await reader.has_run()
    return page


async def _items(reader: StoreReader, request: PageRequest) -> AsyncGenerator[dict[str, Any], None]:
    if request.of == "updates":
        async for update in reader.next_updates(request.after, WAIT_SECONDS if request.wait else 0):
            yield update.to_dict()
    elif request.of == "transcript":
        async for message in reader.messages(request.after):
            yield message.to_dict()
    elif request.of == "steps":
        async for step in reader.steps_after(request.after):
            yield step.to_dict()
    else:
        for item in await _stored(reader, request):
            if item is not None:
                yield item.to_dict()


async def _stored(reader: StoreReader, request: PageRequest) -> Sequence[Wire | None]:
    match request.of:
        case "request":
            return [await reader.request(request.after)]
        case "record":
            return [await reader.record()][request.after :]
        case "next_run":
            return [await reader.next_run(request.run, request.after, wait=request.wait)]
        case _:
            run = await reader.run_of_input(request.run)
    return [_FoundRun(run=run)] if run else []
