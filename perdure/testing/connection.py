"""As much HTTP/1.1 as a provider's SDK uses."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from http.client import responses as reasons
from urllib.parse import parse_qsl


@dataclass(frozen=True)
class HttpRequest:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes


async def read_request(reader: asyncio.StreamReader) -> HttpRequest:
    """Raises EOFError or ConnectionError if the client hangs up, and ValueError on nonsense."""
    head = await reader.readuntil(b"\r\n\r\n")
    start, *lines = head.decode("latin-1").strip().split("\r\n")
    method, target, _ = start.split()
    fields = (line.split(":", 1) for line in lines)
    headers = {name.lower(): value.strip() for name, value in fields}
    if headers.get("transfer-encoding") == "chunked":
        chunks = []
        while size := int(await reader.readline(), 16):
            chunks.append(await reader.readexactly(size))
            await reader.readline()
        await reader.readline()
        body = b"".join(chunks)
    else:
        body = await reader.readexactly(int(headers.get("content-length", 0)))
    path, _, query = target.partition("?")
    return HttpRequest(method, path, dict(parse_qsl(query)), headers, body)


class HttpResponse:
    """Writes one response. asyncio sets TCP_NODELAY, so each write leaves at once."""

    def __init__(self, writer: asyncio.StreamWriter, on_write: Callable[[], None]) -> None:
        self._writer = writer
        self._on_write = on_write
        self.started = False
        self.ended = False

    def whole(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        defaults = {"content-type": "application/json", "content-length": str(len(body))}
        self.ended = True
        self._write(_head(status, defaults, headers) + body)

    def start_stream(self, status: int = 200, headers: Mapping[str, str] | None = None) -> None:
        defaults = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self._write(_head(status, defaults, headers))

    async def send(self, chunks: Iterable[bytes]) -> None:
        self._write(_chunked(chunks))
        await self._writer.drain()

    def end_stream(self, chunks: Iterable[bytes] = ()) -> None:
        # One write, so a client that hangs up on the terminal event has not left early.
        self.ended = True
        self._write(_chunked(chunks) + b"0\r\n\r\n")

    def cut(self) -> None:
        self.ended = True
        self._writer.close()

    def _write(self, data: bytes) -> None:
        self.started = True
        self._writer.write(data)
        self._on_write()


def _head(status: int, defaults: dict[str, str], extra: Mapping[str, str] | None) -> bytes:
    headers = defaults | {name.lower(): value for name, value in (extra or {}).items()}
    fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} {reasons.get(status, 'Error')}\r\n{fields}\r\n".encode()


def _chunked(chunks: Iterable[bytes]) -> bytes:
    return b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks if chunk)
