"""The activity that reads a page for a caller without a store."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from pydantic_core import to_json
from temporalio import activity

from perdure.activities.runtime import Runtime, conversation
from perdure.protocol.pages import Page, PageRequest
from perdure.store.endings import read_record
from perdure.store.store import Store

WAIT_SECONDS = 5.0
PAGE_BYTES = 400_000
FRAGMENT_LENGTH = 300_000


async def read_page(runtime: Runtime, request: PageRequest) -> Page:
    page, size = Page(store=runtime.store.identity), 0
    async with aclosing(_items(runtime.store, request)) as items:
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
        page.missing = not await runtime.store.has_run(conversation(request.id), request.run)
    return page


async def _items(store: Store, request: PageRequest) -> AsyncGenerator[dict[str, Any], None]:
    key = conversation(request.id)
    if request.of == "transcript":
        for message in (await store.transcript(key))[request.after :]:
            yield message.to_dict()
        return
    if request.of == "steps":
        steps = await store.steps(activity.info().namespace, request.id, request.run)
        for step in steps[request.after :]:
            yield step.to_dict()
        return
    if request.of == "request":
        if sent := await store.request(key, request.run, request.after):
            yield sent.to_dict()
        return
    if request.of == "next_run":
        if run := await store.next_run(key, request.run, request.after):
            yield {"run": run}
        return
    if request.of == "run_of_input":
        if run := await store.run_of_input(key, request.run):
            yield {"run": run}
        return
    if request.of == "record":
        if not request.after and (record := await read_record(store, key, request.run)):
            yield record.to_dict()
        return
    until: asyncio.Future[None] = asyncio.ensure_future(asyncio.sleep(WAIT_SECONDS))
    if not request.wait:
        until.cancel()
    try:
        async with aclosing(store.follow(key, request.run, request.after, until)) as log:
            for row in await anext(log, []):
                yield (await store.update(row)).to_dict()
    finally:
        until.cancel()
