"""The connections of the shared clients: TLS, proxies, and servers that misbehave below HTTP."""

import asyncio
import os
import ssl
import subprocess
from contextlib import asynccontextmanager

import httpx2
import pytest

from perdure.testing import Fault
from programs import require_program


@pytest.fixture(params=["chat", "claude"])
def talk(request, monkeypatch):
    """Each SDK, with new connections, because they read the environment when they are made."""
    talk = request.getfixturevalue(request.param)
    monkeypatch.setattr(talk.model._shared_client, "_by_loop", {})
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return talk


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "both.pem"
    command = [require_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=provider"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", "-", "-keyout", "-"]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path


@asynccontextmanager
async def listening(handle, tls=None):
    """The address of a server that gives each connection to `handle`, and then closes it."""
    writers = []

    async def serve(reader, writer):
        writers.append(writer)
        await handle(reader, writer)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for writer in writers:
            writer.transport.abort()


async def relay(provider, reader, writer, first=b""):
    async def pipe(source, sink):
        while data := await source.read(65_536):
            sink.write(data)
        sink.close()

    answers, requests = await asyncio.open_connection("127.0.0.1", httpx2.URL(provider.url).port)
    requests.write(first)
    await asyncio.gather(pipe(reader, requests), pipe(answers, writer), return_exceptions=True)


def move(talk, url):
    talk.model = talk.adapter("m", base_url=url, api_key=talk.key)


@pytest.mark.parametrize("is_trusted", [True, False])
async def test_a_certificate_is_checked(talk, server, certificate, monkeypatch, is_trusted):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate)
    if is_trusted:
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    async with listening(lambda *streams: relay(server, *streams), tls) as address:
        move(talk, f"https://{address}/v1")
        if is_trusted:
            assert (await talk.ask("Ok")).text == "Ok"
        else:
            error = await talk.fail("Ok")
            assert (error.kind, error.replay_safety) == ("network", "safe")
            assert "CERTIFICATE_VERIFY_FAILED" in error.message


@pytest.mark.parametrize("scheme", ["http", "socks", "socks5"])
async def test_requests_go_through_the_environments_proxy(talk, server, monkeypatch, scheme):
    openings = []

    async def proxy(reader, writer):
        if scheme == "http":
            openings.append(line := await reader.readline())
            first = line.replace(server.url.removesuffix("/v1").encode(), b"")
        else:
            await reader.readexactly(3)
            writer.write(b"\5\0")
            openings.append(await reader.readexactly(10))
            writer.write(b"\5\0\0\1" + bytes(6))
            first = b""
        await relay(server, reader, writer, first)

    async with listening(proxy) as address:
        monkeypatch.setenv("all_proxy", f"{scheme}://{address}")
        assert (await talk.ask("Ok")).text == "Ok"
    assert len(openings) == 1


@pytest.mark.parametrize("reply", [b"", b"SSH-2.0\r\n\r\n"], ids=["nothing", "not HTTP"])
async def test_a_request_that_arrived_is_not_taken_for_unsent(talk, reply):
    async def hang_up(reader, writer):
        await reader.readuntil(b"}")
        writer.write(reply)

    async with listening(hang_up) as address:
        move(talk, f"http://{address}/v1")
        error = await talk.fail("Ok")
    assert (error.kind, error.replay_safety) == ("network", "unknown")


async def test_a_server_that_never_answers_times_out(talk):
    async with listening(lambda reader, _: reader.read()) as address:
        move(talk, f"http://{address}/v1")
        assert (await talk.fail("Ok", options={"idle_timeout": 0.05})).kind == "timeout"


async def test_a_long_header_is_read(talk):
    assert (await talk.fail(Fault(429, headers={"x-trace": "a" * 20_000}))).status == 429


async def test_a_named_hosts_cookie_reaches_no_other_tenant(talk, server):
    url = server.url.replace("127.0.0.1", "localhost")
    move(talk, url)
    await talk.fail(Fault(500, headers={"set-cookie": "session=first"}))
    talk.model = talk.adapter("m", base_url=url, api_key="another-key")
    await talk.ask("Ok")
    assert "cookie" not in server.requests[-1].headers
