"""Updates as server-sent events."""

import asyncio
import socket
import uuid

import httpx
import pytest
from event_streams import events_of, read_updates, refusal

from perdure import AgentResponseUpdate
from perdure.gateway import create_app
from perdure.gateway.server import serving
from perdure.testing import Fault, Reply
from support import assert_folds_to, eventually, read_until

TEXT = "One\n\ndata: two\r\u2028 three \x85 four"


@pytest.mark.slow
@pytest.mark.parametrize("reply", [TEXT, Fault(400)])
async def test_a_stream_resumes_from_every_offset_and_then_stops_its_reader(rig, gateway, reply):
    run = await (await rig.serve([reply])).start("Hi")
    http = await gateway()
    updates = await read_updates(http, run.id)
    assert (updates[-1]["event"]["kind"] == "completed") == (reply is TEXT)
    if reply is TEXT:
        assert_folds_to(map(AgentResponseUpdate.model_validate, updates), await run.result())
    for index, update in enumerate(updates[:-1], 1):
        resuming = {"params": {"after": 1}, "headers": {"last-event-id": str(update["offset"])}}
        assert await read_updates(http, run.id, **resuming) == updates[index:]
    path = f"/runs/{run.id}/updates"
    assert (await http.get(path, params={"after": updates[-1]["offset"]})).status_code == 204
    assert refusal(await http.get(path, params={"after": "-1"})) == (400, "invalid_input")


async def test_resuming_past_one_turn_gives_all_of_the_next(rig, gateway):
    handle, http, id = await rig.serve(["One", "Two"]), await gateway(), str(uuid.uuid4())
    await handle.run("Hi", session=id)
    end = (await read_updates(http, id))[-1]["offset"]
    await handle.run("Again", session=id)
    assert await read_updates(http, id, params={"after": end}) == await read_updates(http, id)


async def test_a_quiet_stream_is_kept_alive_and_leaving_cancels_nothing(rig, gateway):
    hold = asyncio.Event()
    run = await (await rig.serve([Reply("Still here", hold=hold)])).start("Hi")
    http = await gateway(keep_alive=0.05)
    async with http.stream("GET", f"/runs/{run.id}/updates") as response:
        await read_until(response.aiter_lines(), lambda line: line.startswith(":"))
    with pytest.raises(httpx.ReadTimeout):
        await http.get(f"/runs/{run.id}/result", timeout=httpx.Timeout(50, read=0.2))
    await eventually(lambda: not rig.client._connection._endings)
    hold.set()
    assert (await run.result()).text == "Still here"


@pytest.mark.slow
async def test_500_subscribers_get_everything_and_leave_no_trace(rig, gateway):
    hold, text = asyncio.Event(), "word " * 20
    handle, http = await rig.serve([text, Reply(text, hold=hold)]), await gateway()
    alone = await handle.start("Hi")
    await alone.result()
    run, attached = await handle.start("Hi"), []

    async def subscribe():
        # A transport each, because one pool takes quadratic time over so many requests.
        async with (
            httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(verify=False), timeout=50) as own,
            own.stream("GET", http.base_url.join(f"/runs/{run.id}/updates")) as response,
        ):
            attached.append(response)
            return [update async for update in events_of(response)]

    streams = asyncio.gather(*(subscribe() for _ in range(500)))
    await eventually(lambda: len(attached) == 500 or streams.done())
    hold.set()
    first, *others = await streams
    assert_folds_to(map(AgentResponseUpdate.model_validate, first), await run.result())
    assert others == [first] * 499
    [quiet], [watched] = await rig.histories(alone.id), await rig.histories(run.id)
    assert [e.event_type for e in watched.events] == [e.event_type for e in quiet.events]


@pytest.mark.slow
async def test_a_stalled_reader_is_not_buffered_for_and_delays_no_shutdown(rig):
    size, sent = 24_000_000, []
    run = await (await rig.serve([Reply(["x" * 100_000] * (size // 100_000))])).start("Hi")
    app = create_app(rig.client, open=True)

    async def counting(scope, receive, send):
        async def count(message):
            if scope.get("query_string") == b"stalled":
                sent.append(len(message.get("body", b"")))
            await send(message)

        await app(scope, receive, count)

    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        async with serving(counting) as url:
            stalled.connect(("127.0.0.1", httpx.URL(url).port))
            request = f"GET /runs/{run.id}/updates?stalled HTTP/1.1\r\nHost: localhost\r\n\r\n"
            stalled.sendall(request.encode())
            async with httpx.AsyncClient(base_url=url, timeout=50, trust_env=False) as http:
                assert (await read_updates(http, run.id))[-1]["event"]["kind"] == "completed"
            assert 0 < sum(sent) < size / 2
