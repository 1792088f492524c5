"""Temporal behind a proxy: which of its answers are waited out, and a real outage."""

import asyncio
import uuid
from types import SimpleNamespace

import httpx
import pytest
from temporalio.client import Client as TemporalClient
from temporalio.service import RetryConfig, RPCError
from temporalio.service import RPCStatusCode as Code

from perdure import PerdureError, tool
from perdure.gateway import create_app
from perdure.temporal.failures import translated
from perdure.testing import Reply, ToolCall
from servers import HOST, Nginx, SilentProxy
from support import Rig, agent, eventually


def page(status):
    """How the SDK reports a proxy's response that has a body."""
    flag = "received message with invalid compression flag: 60 (valid flags are 0 and 1)"
    return Code.INTERNAL, f"protocol error: {flag} while receiving response with status: {status}"


def bare(code, status):
    """How it reports one that has none."""
    return code, f"grpc-status header missing, mapped from HTTP status code {status}"


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        (page("500 Internal Server Error"), "unavailable"),
        (page("502 Bad Gateway"), "unavailable"),
        (page("503 Service Unavailable"), "unavailable"),
        (page("504 Gateway Timeout"), "unavailable"),
        (page("522 <unknown status code>"), "unavailable"),
        (page("404 Not Found"), "unavailable"),
        (page("408 Request Timeout"), "unavailable"),
        (page("429 Too Many Requests"), "unavailable"),
        (page("200 OK"), "unavailable"),
        (bare(Code.UNAVAILABLE, 502), "unavailable"),
        (bare(Code.UNKNOWN, 500), "unavailable"),
        (bare(Code.UNIMPLEMENTED, 404), "unavailable"),
        ((Code.UNIMPLEMENTED, ""), "unavailable"),
        ((Code.UNAVAILABLE, "no healthy upstream"), "unavailable"),
        ((Code.DEADLINE_EXCEEDED, "upstream request timeout"), "unavailable"),
        ((Code.INTERNAL, "h2 protocol error: error reading a body from connection"), "unavailable"),
        ((Code.INTERNAL, "Unexpected EOF decoding stream."), "unavailable"),
        (page("401 Unauthorized"), "temporal"),
        (page("403 Forbidden"), "temporal"),
        (page("301 Moved Permanently"), "temporal"),
        (bare(Code.INTERNAL, 400), "temporal"),
        (page("413 Payload Too Large"), "invalid_input"),
        ((Code.UNIMPLEMENTED, "unknown method Pause"), "temporal"),
        ((Code.PERMISSION_DENIED, "Request unauthorized."), "temporal"),
        ((Code.INVALID_ARGUMENT, "bad id: response with status: 502"), "invalid_input"),
    ],
)
def test_an_outage_passes_and_a_refusal_does_not(error, kind):
    code, message = error
    with pytest.raises(PerdureError) as raised, translated("run"):
        raise RPCError(message, code, b"")
    assert raised.value.kind == kind
    assert "compression flag" not in raised.value.message


@pytest.mark.slow
async def test_callers_and_a_worker_wait_out_an_outage_behind_nginx(
    temporal, store_url, tmp_path, monkeypatch
):
    began, may_end = asyncio.Event(), asyncio.Event()

    @tool
    async def slow() -> str:
        began.set()
        await may_end.wait()
        return "done"

    async def streamed(run):
        return "".join([update.text async for update in run.stream() if update.role != "user"])

    frontend = SilentProxy(int(temporal.address.rpartition(":")[2]))
    async with frontend, Nginx(f"{HOST}:{frontend.port}", tmp_path) as nginx:
        # The SDK's own retries would hide an outage of under ten seconds.
        client = await TemporalClient.connect(
            nginx.address, retry_config=RetryConfig(max_retries=1)
        )
        server = SimpleNamespace(client=client, address=nginx.address)
        async with Rig(server, f"queue-{uuid.uuid4()}", store_url, tmp_path) as rig:
            for name, value in rig.provider.env.items():
                monkeypatch.setenv(name, value)
            served = await rig.serve([Reply(calls=[ToolCall("slow")]), "Back."], agent(slow))
            run = await served.start("Go")
            relayed = rig.remote.get_run(run.id)
            await relayed.status()
            await began.wait()

            await frontend.__aexit__()
            waits = asyncio.gather(run.result(), streamed(run), streamed(relayed), run.status())
            may_end.set()

            async def is_away():
                try:
                    await rig.client.list_runs()
                except PerdureError as error:
                    return error.kind == "unavailable" and "HTTP status 502" in error.message

            await eventually(is_away)
            app = httpx.ASGITransport(create_app(rig.client, token="secret"))
            headers = {"authorization": "Bearer secret"}
            async with httpx.AsyncClient(transport=app, headers=headers) as http:
                assert (await http.get(f"http://{HOST}/runs/{run.id}/result")).status_code == 503
            assert not waits.done()

            await frontend.__aenter__()
            response, *texts, _ = await waits
            assert [response.text, *texts] == ["Back."] * 3
            assert len(rig.provider.requests) == 2
