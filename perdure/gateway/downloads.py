"""The routes that list and download the files that tools attached."""

from urllib.parse import quote

from starlette.responses import Response

from perdure.gateway.routing import Endpoint, json_response
from perdure.gateway.scope import RequestScope
from perdure.protocol.attachments import File, file_id, files_in, safe_name
from perdure.protocol.content import DataContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import Wire, preview

BYTES = "application/octet-stream"
"""The type of every download. A file's own could make a browser run it, as a script or a page."""


class FileEntry(Wire):
    """An attached file. One with a `size` can be downloaded by `id`, and a link has a `uri`."""

    id: str
    name: str
    media_type: str | None = None
    size: int | None = None
    uri: str | None = None


async def files(call: RequestScope) -> Response:
    """List the files that tools have attached so far, also in a session's earlier runs."""
    return json_response([_entry(file).to_dict() for file in await _attached(call)])


async def download(call: RequestScope) -> Response:
    """Download the attached file whose id is `file`."""
    attached = await _attached(call)
    wanted = call.request.query_params.get("file", "").strip()
    if not wanted:
        raise PerdureError("invalid_input", "name a file with ?file=, by an id from /files")
    for file in attached:
        if isinstance(file, DataContent) and file_id(file) == wanted:
            return Response(file.data, media_type=BYTES, headers=_headers(safe_name(file)))
    raise PerdureError("not_found", f"the run has no file {preview(wanted)!r} to download")


async def _attached(call: RequestScope) -> list[File]:
    run = await call.run(call.request.path_params["id"])
    return files_in(await run.transcript())


def _entry(file: File) -> FileEntry:
    entry = FileEntry(id=file_id(file), name=safe_name(file), media_type=file.media_type)
    if isinstance(file, DataContent):
        entry.size = len(file.data)
    else:
        entry.uri = file.uri
    return entry


def _headers(name: str) -> dict[str, str]:
    plain = "".join(c if c.isascii() and c not in "%;" else "_" for c in name)
    exact = quote(name, safe="")
    return {
        "Content-Disposition": f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}",
        "X-Content-Type-Options": "nosniff",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cache-Control": "no-store",
    }


routes = [
    Endpoint("GET", "/runs/{id:path}/files", files, responses={200: list[FileEntry]}),
    Endpoint(
        "GET", "/runs/{id:path}/download", download, responses={200: BYTES}, query={"file": str}
    ),
]
