"""The activity that reads a page for a caller without a store."""

import base64
from collections.abc import AsyncIterator, Sequence

from pydantic_core import to_json
from temporalio import activity

from perdure.activities.bookmarks import Bookmark, Item, Items
from perdure.activities.runtime import Runtime
from perdure.pacing import paced
from perdure.protocol.errors import PerdureError, failure_of, invalid_input
from perdure.protocol.jobs import job_of_conversation
from perdure.protocol.pages import Page, PagePart, PageRequest
from perdure.protocol.sent_files import workspace_path
from perdure.protocol.values import Wire
from perdure.protocol.workspace_entries import ListedEntry, unescape
from perdure.readers import StoreReader
from perdure.store.jobs import StoredJob

WAIT_SECONDS = 5.0
PAGE_BYTES = 400_000
FRAGMENT_LENGTH = 300_000


class _FoundRun(Wire):
    """The item that answers a search for a run."""

    run: str


async def read_page(runtime: Runtime, request: PageRequest) -> Page:
    """Read a page, or say in it what was not found."""
    try:
        return await _next_page(runtime, request)
    except PerdureError as error:
        if error.kind != "not_found":
            raise
        return Page(store=runtime.store.identity, error=failure_of(error))


async def _next_page(runtime: Runtime, request: PageRequest) -> Page:
    """Fill a page with whole items, or with a fragment of one that is too large."""
    info = activity.info()
    reader = StoreReader(runtime.store, info.namespace, request.id, request.run)
    page = Page(store=runtime.store.identity)
    is_of_job = request.of in ("job", "results")
    # Each reader has a workflow of its own, so none is served what was read before it began.
    reading = (info.workflow_id, request.id, request.run, request.of, _subject(request))
    place = runtime.bookmarks.take((reading, request.after, request.skip))
    if not (place and await reader.has_run()):
        place = await _next_of(_of_job(runtime, request) if is_of_job else _items(reader, request))
    place = await _fill(page, place, request.skip)
    if place and page.more:
        runtime.bookmarks.keep((reading, request.after, request.skip + FRAGMENT_LENGTH), place)
    elif place:
        sent = page.items or [place.item]
        if not page.items:
            place = await _next_of(place.rest)
        if place:
            runtime.bookmarks.keep((reading, _after(request, sent), 0), place)
    if not (page.items or request.wait or is_of_job):
        page.missing = not await reader.has_run()
    return page


def _subject(request: PageRequest) -> object:
    """What a request reads of a workspace."""
    return request.state and (request.state.to_json(), request.path)


async def _fill(page: Page, place: Bookmark | None, skip: int) -> Bookmark | None:
    """Add items from this place on, and return the place of the first that doesn't fit."""
    size = 0
    while place and not place.text:
        json = to_json(place.item)
        if (size := size + len(json)) <= PAGE_BYTES:
            page.items.append(place.item)
            place = await _next_of(place.rest)
        elif page.items:
            return place
        else:
            place.text = json.decode()
    if place:
        end = skip + FRAGMENT_LENGTH
        page.fragment, page.more = place.text[skip:end], end < len(place.text)
    return place


async def _next_of(items: Items) -> Bookmark | None:
    item = await anext(items, None)
    return None if item is None else Bookmark(item, items)


def _after(request: PageRequest, sent: Sequence[Item]) -> int:
    """The `after` of the request that follows these items."""
    return int(sent[-1]["offset"]) if request.of == "updates" else request.after + len(sent)


async def _items(reader: StoreReader, request: PageRequest) -> Items:
    if request.of == "updates":
        async for update in reader.next_updates(request.after, WAIT_SECONDS if request.wait else 0):
            yield update.to_dict()
    elif request.of == "transcript":
        async for message in reader.messages(request.after):
            yield message.to_dict()
    elif request.of == "steps":
        async for step in reader.steps_after(request.after):
            yield step.to_dict()
    elif request.of in ("entries", "contents", "patch"):
        async for part in _of_workspace(reader, request):
            yield part.to_dict()
    else:
        for item in await _stored(reader, request):
            if item is not None:
                yield item.to_dict()


async def _of_job(runtime: Runtime, request: PageRequest) -> Items:
    job = StoredJob(runtime.store, activity.info().namespace, job_of_conversation(request.id) or "")
    if request.of == "job":
        yield (await job.view()).to_dict()
        return
    async for item in job.results(request.after, ordered=request.ordered, skips=request.skips):
        yield item.to_dict()


async def _of_workspace(reader: StoreReader, request: PageRequest) -> AsyncIterator[Wire]:
    state, after = request.state, request.after
    if state is None:
        raise PerdureError("invalid_input", "read the `workspace` first, and send it as `state`")
    with invalid_input("path"):
        path = workspace_path(unescape(request.path or ""))
    if request.of == "entries":
        async for entry in paced((await reader.entries(state, path))[after:]):
            yield ListedEntry.of(entry)
    elif request.of == "contents":
        async for data in reader.contents(state, path, after):
            yield PagePart(base64=base64.b64encode(data).decode())
    else:
        async for text in reader.patch(state, path, after):
            yield PagePart(text=text)


async def _stored(reader: StoreReader, request: PageRequest) -> Sequence[Wire | None]:
    match request.of:
        case "request":
            return [await reader.request(request.after)]
        case "record":
            return [await reader.record()][request.after :]
        case "workspace":
            return [await reader.workspace(request.step, request.since)][request.after :]
        case "next_run":
            return [await reader.next_run(request.run, request.after, wait=request.wait)]
        case _:
            run = await reader.run_of_input(request.run)
    return [_FoundRun(run=run)] if run else []
