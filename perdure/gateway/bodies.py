"""Reading a JSON body, within limits."""

import json
import re
from typing import Any, NoReturn

from starlette.requests import ClientDisconnect, Request

from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.values import plain

MAX_BODY_BYTES = 32 * 2**20
"""Room for a 20 MB file in base64."""
MAX_DEPTH = 64
MAX_TOKENS = 500_000

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)


async def read_json(request: Request, max_bytes: int) -> Any:
    """The body as plain data. No body is an empty object."""
    media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    # A page can post a form or plain text anywhere without asking, but not JSON.
    unsupported = PerdureError("unsupported_media_type", "send Content-Type: application/json")
    if media_type not in ("application/json", ""):
        raise unsupported
    if not (body := await _read(request, max_bytes)):
        return {}
    if not media_type:
        raise unsupported
    with invalid_input("the body is not JSON"):
        text = body.decode("utf-8-sig")
        _check_shape(text)
        return plain(json.loads(text, parse_constant=_refuse_constant))


async def _read(request: Request, max_bytes: int) -> bytearray:
    too_large = PerdureError("too_large", f"the body is over the limit of {max_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise too_large
    except ClientDisconnect:
        raise PerdureError("invalid_input", "the body was cut short") from None
    return body


def _check_shape(text: str) -> None:
    """Look before parsing: tiny values cost many times their size in memory and time."""
    depth = 0
    for count, token in enumerate(_TOKEN.finditer(text), 1):
        mark = text[token.start()]
        depth += (mark in "[{") - (mark in "]}")
        if depth > MAX_DEPTH:
            raise PerdureError("too_large", f"the body is nested over {MAX_DEPTH} levels deep")
        if count > MAX_TOKENS:
            reason = f"the body has over {MAX_TOKENS:,} strings, brackets and commas"
            raise PerdureError("too_large", reason)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")
