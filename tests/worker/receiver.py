"""An HTTP server on loopback that keeps what is posted to it."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Receiver:
    def __init__(self):
        self.posts = []
        self.answers = []
        """Statuses for the next posts. `hang` sends nothing, and `endless` half of a 200."""

    async def handle(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers.get("content-length", 0)))
            self.posts.append((first.split()[1], headers, body))
            answer = self.answers.pop(0) if self.answers else 200
            if answer == "endless":
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 1000000000000\r\n\r\nmore")
            elif answer != "hang":
                rest = "location: /moved\r\ncontent-length: 0\r\nconnection: close"
                writer.write(f"HTTP/1.1 {answer} X\r\n{rest}\r\n\r\n".encode())
            await reader.read()
        writer.close()


@asynccontextmanager
async def receiving():
    receiver = Receiver()
    server = await asyncio.start_server(receiver.handle, "127.0.0.1", 0)
    receiver.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield receiver
    finally:
        server.close()
