"""The routes that read a run's workspace. Their bodies are streamed, and are never a page."""

import tarfile
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from urllib.parse import parse_qs

from starlette.responses import Response, StreamingResponse

from perdure.client.run import Run
from perdure.client.workspace import WorkspaceView
from perdure.gateway.routing import Endpoint, list_response
from perdure.gateway.runs import BYTES, RUN, download_headers
from perdure.gateway.scope import RequestScope
from perdure.pacing import paced
from perdure.protocol.attachments import safe_name
from perdure.protocol.content import UriContent
from perdure.protocol.values import Wire
from perdure.protocol.workspace_entries import ListedEntry, WorkspaceEntry

SEND_BYTES = 256_000
_TAR_TYPES = {"file": tarfile.REGTYPE, "folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}


class _PathQuery(Wire):
    """Which part of the workspace to read, and after which step."""

    path: str = ""
    step: int | None = None


class _DiffQuery(_PathQuery):
    """Which changes to read."""

    since: int | None = None


async def workspace(call: RequestScope, query: _PathQuery) -> Response:
    """List the files, links and folders of a run's workspace, or those under `path`."""
    found = await (await _run(call)).workspace.files(_path(call), step=query.step)
    return await list_response(ListedEntry.of(entry).to_dict() for entry in found)


async def workspace_file(call: RequestScope, query: _PathQuery) -> Response:
    """Download the file at `path` in a run's workspace."""
    view = await (await _run(call)).workspace._view(_path(call), query.step)
    length = {"Content-Length": str((await view.file()).size)}
    headers = download_headers(safe_name(UriContent.model_construct(name=view.path))) | length
    return StreamingResponse(view.contents(), headers=headers, media_type=BYTES)


async def workspace_diff(call: RequestScope, query: _DiffQuery) -> Response:
    """Download the agent's changes to its workspace, as a patch that `git apply` takes."""
    view = await (await _run(call)).workspace._view(_path(call), query.step, query.since)
    parts = view.patch()
    first = await anext(parts, "")  # A refusal must come before the status has been sent.

    async def body() -> AsyncGenerator[str, None]:
        async with aclosing(parts):
            yield first
            async for part in parts:
                yield part

    return StreamingResponse(body(), headers=download_headers("workspace.patch"), media_type=BYTES)


async def workspace_archive(call: RequestScope, query: _PathQuery) -> Response:
    """Download a run's workspace, or what is at `path`, as a tar file."""
    view = await (await _run(call)).workspace._view(_path(call), query.step)
    body = _tar(view, await view.entries_to_save())
    return StreamingResponse(body, headers=download_headers("workspace.tar"), media_type=BYTES)


async def _tar(
    view: WorkspaceView, entries: Sequence[WorkspaceEntry]
) -> AsyncGenerator[bytes, None]:
    waiting, left, now = bytearray(), memoryview(b""), int(time.time())
    async with aclosing(view.contents()) as contents:
        async for entry in paced(entries):
            header = tarfile.TarInfo(entry.path)
            header.type, header.linkname = _TAR_TYPES[entry.kind], entry.link or ""
            header.mode, header.mtime = entry.mode, now
            header.size = missing = entry.size if entry.kind == "file" else 0
            waiting += header.tobuf()
            while missing or len(waiting) >= SEND_BYTES:
                if len(waiting) >= SEND_BYTES:
                    yield bytes(waiting)
                    waiting.clear()
                    continue
                left = left or memoryview(await anext(contents))
                waiting += (part := left[:missing])
                left, missing = left[len(part) :], missing - len(part)
            waiting += bytes(-header.size % tarfile.BLOCKSIZE)
    yield bytes(waiting) + bytes(2 * tarfile.BLOCKSIZE)


def _path(call: RequestScope) -> str:
    """Read `path` from the raw query, since a file's name need not be UTF-8."""
    query = call.request.scope["query_string"].decode(errors="surrogateescape")
    return str(parse_qs(query, errors="surrogateescape").get("path", [""])[-1])


async def _run(call: RequestScope) -> Run:
    return await call.run(call.request.path_params["id"])


routes = [
    Endpoint("GET", f"{RUN}/workspace", workspace, responses={200: list[ListedEntry]}),
    Endpoint("GET", f"{RUN}/workspace/file", workspace_file, responses={200: BYTES}),
    Endpoint("GET", f"{RUN}/workspace/diff", workspace_diff, responses={200: BYTES}),
    Endpoint("GET", f"{RUN}/workspace/archive", workspace_archive, responses={200: BYTES}),
]
