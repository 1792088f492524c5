"""Reading the gateway's server-sent events."""

import json


async def events_of(response):
    """Each update, once its event's id has been checked against its offset."""
    assert response.status_code == 200
    async for line in response.aiter_lines():
        if line.startswith("id: "):
            id = int(line[4:])
        elif line.startswith("data: "):
            update = json.loads(line[6:])
            assert update["offset"] == id
            yield update


async def read_updates(http, run_id, **request):
    async with http.stream("GET", f"/runs/{run_id}/updates", **request) as response:
        return [update async for update in events_of(response)]


def refusal(response):
    assert response.json()["message"]
    return response.status_code, response.json()["kind"]
