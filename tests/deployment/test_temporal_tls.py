"""TLS and API keys, against a TLS endpoint in front of the tests' Temporal server."""

import asyncio
import ssl
import subprocess
from contextlib import suppress

import hpack
import pytest

import perdure
from programs import require_program

HTTP2_PREFACE_BYTES, FRAME_HEADER_BYTES, HEADERS_FRAME = 24, 9, 1


def certificate(folder, name):
    files = folder / f"{name}.pem", folder / f"{name}.key"
    subprocess.run(
        [
            *(require_program("openssl"), "req", "-x509", "-nodes", "-subj", f"/CN={name}"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"),
            *("-addext", f"subjectAltName=DNS:{name}", "-addext", "basicConstraints=CA:FALSE"),
            *("-out", files[0], "-keyout", files[1]),
        ],
        check=True,
        capture_output=True,
    )
    return files


def headers(sent):
    """Those of each request in what a client sent over one HTTP/2 connection."""
    decoder, rest = hpack.Decoder(), bytes(sent[HTTP2_PREFACE_BYTES:])
    while rest:
        end = FRAME_HEADER_BYTES + int.from_bytes(rest[:3])
        if rest[3] == HEADERS_FRAME:
            yield dict(decoder.decode(rest[FRAME_HEADER_BYTES:end]))
        rest = rest[end:]


async def pipe(reader, writer, seen):
    with suppress(OSError):
        while data := await reader.read(65536):
            seen += data
            writer.write(data)
    writer.close()


@pytest.fixture
async def connections(rig, monkeypatch):
    """What clients have sent to an endpoint that wants their certificate, as the settings say."""
    server, client = certificate(rig.folder, "temporal.test"), certificate(rig.folder, "client")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client[0])
    context.load_cert_chain(*server)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    sent = []

    async def forward(reader, writer):
        back, onward = await asyncio.open_connection(*rig.server.address.split(":"))
        sent.append(seen := bytearray())
        await asyncio.gather(pipe(reader, onward, seen), pipe(back, writer, bytearray()))

    endpoint = await asyncio.start_server(forward, "127.0.0.1", 0, ssl=context)
    settings = {
        "ADDRESS": f"127.0.0.1:{endpoint.sockets[0].getsockname()[1]}",
        "API_KEY": "the-api-key\n",  # As a secret that was saved in a file ends.
        "TLS_SERVER_NAME": "temporal.test",
        "TLS_SERVER_CA_CERT_PATH": server[0],
        "TLS_CLIENT_CERT_PATH": client[0],
        "TLS_CLIENT_KEY_PATH": client[1],
    }
    for name, value in settings.items():
        monkeypatch.setenv(f"TEMPORAL_{name}", str(value))
    monkeypatch.setattr(type(rig), "env", {**rig.env, "TEMPORAL_ADDRESS": settings["ADDRESS"]})
    yield sent
    endpoint.close()


@pytest.mark.slow
async def test_a_worker_and_a_client_use_tls_and_send_the_key(rig, connections):
    rig.provider.script = ["Hello."]
    await rig.spawn()
    async with await perdure.connect(task_queue=rig.task_queue, store=False) as client:
        stream = client.agent("agent").run("Hi", stream=True)
        assert (await stream.get_final_response()).text == "Hello."

    requests = [request for sent in connections for request in headers(sent)]
    methods = {request[":path"].rpartition("/")[2] for request in requests}
    assert {"PollActivityTaskQueue", "StartWorkflowExecution", "ExecuteMultiOperation"} <= methods
    assert {request.get("authorization") for request in requests} == {"Bearer the-api-key"}


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("TLS_SERVER_NAME", "other.test", "unavailable: .* check the address, the certificates"),
        ("TLS_SERVER_CA_CERT_PATH", "client.pem", "unavailable: .* the certificates"),
        ("TLS_CLIENT_KEY_PATH", "missing.key", "invalid_input: .*missing.key"),
        ("TLS_CLIENT_KEY_DATA", "twice", "invalid_input: TEMPORAL_ settings"),
        ("ADDRESS", "127.0.0.1:port", "invalid_input: TEMPORAL_ settings"),
        ("PROFILE", "missing", "invalid_input: .*missing"),
    ],
)
async def test_wrong_settings_are_refused(rig, connections, monkeypatch, name, value, error):
    monkeypatch.chdir(rig.folder)
    monkeypatch.setenv(f"TEMPORAL_{name}", value)
    with pytest.raises(perdure.PerdureError, match=error):
        await perdure.connect()
    assert not any(connections)
