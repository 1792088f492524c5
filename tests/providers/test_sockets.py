"""The sockets of the shared clients, against servers that misbehave below HTTP."""

import asyncio
import socket
import ssl
import struct
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest

from perdure.providers.sockets import BUFFER_BYTES, _Socket, use_asyncio_sockets
from programs import require_program

LARGE = b"0123456789abcdef" * BUFFER_BYTES * 16


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = [require_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=provider"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", "-", "-keyout", "-"]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path


@pytest.fixture(params=["http", "https"])
def serving(request, certificate):
    @asynccontextmanager
    async def serve(handle, trusted=True):
        tls = None
        if request.param == "https":
            tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            tls.load_cert_chain(certificate)
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if trusted:
            trust.load_verify_locations(certificate)
        server = await asyncio.start_server(handle, "127.0.0.1", 0, ssl=tls)
        url = f"{request.param}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with httpx2.AsyncClient(base_url=url, verify=trust, trust_env=False) as client:
            use_asyncio_sockets(client)
            try:
                yield client
            finally:
                server.close()

    return serve


def head(length):
    return b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % length


def socket_of(response):
    found = response.extensions["network_stream"]
    assert isinstance(found, _Socket)
    return found


async def closed(connection):
    assert await connection._until(lambda: False, 60)


async def test_large_bodies_pass_and_a_connection_is_reused_until_it_ends(serving):
    async def echo_twice(reader, writer):
        for _ in range(2):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(head(len(LARGE)) + await reader.readexactly(len(LARGE)))
            await writer.drain()
        writer.close()

    async with serving(echo_twice) as client:
        first, second = [await client.post("/", content=LARGE, timeout=60) for _ in range(2)]
        await closed(socket_of(second))
        third = await client.post("/", content=LARGE, timeout=60)
    assert first.content == second.content == third.content == LARGE
    assert socket_of(first) is socket_of(second) is not socket_of(third)


async def test_what_came_before_a_reset_is_read(serving):
    has_head = asyncio.Event()

    async def reset(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(head(100))
        await has_head.wait()
        writer.write(b"last words")
        linger = struct.pack("ii", 1, 0)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        writer.transport.abort()

    async with serving(reset) as client, client.stream("GET", "/") as response:
        has_head.set()
        await closed(socket_of(response))
        chunks = response.aiter_bytes()
        assert await anext(chunks) == b"last words"
        with pytest.raises(httpx2.ReadError):
            await anext(chunks)


@pytest.mark.parametrize("body", [b"", LARGE], ids=["small", "unread"])
async def test_a_silent_server_times_out(serving, body):
    writers = []
    async with serving(lambda _, writer: writers.append(writer)) as client:
        with pytest.raises((httpx2.ReadTimeout, httpx2.WriteTimeout)):
            await client.post("/", content=body * 4, timeout=httpx2.Timeout(0.1, connect=60))
    writers[0].transport.abort()


@pytest.mark.parametrize("serving", ["https"], indirect=True)
async def test_an_unknown_certificate_is_a_failure_to_connect(serving):
    async with serving(lambda *_: None, trusted=False) as client:
        with pytest.raises(httpx2.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await client.get("/")
