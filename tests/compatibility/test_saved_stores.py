import json

import pytest

from compatibility.stores import DATABASES, FILE, INPUT_ID, SESSION, dump_file, read, restore
from perdure.client import pairing
from perdure.store.schema import MIGRATIONS
from perdure.store.store import Store

VERSIONS = range(1, len(MIGRATIONS) + 1)
SAVED_STORES = [(database, dump_file(v, database)) for v in VERSIONS for database in DATABASES]


def cut_to(value, saved):
    """Without the fields that were added since."""
    if isinstance(value, dict) and isinstance(saved, dict):
        return {key: cut_to(value[key], saved[key]) for key in value if key in saved}
    if isinstance(value, list) and isinstance(saved, list) and len(value) == len(saved):
        return list(map(cut_to, value, saved))
    return value


def test_each_migration_has_saved_stores():
    assert [file.name for _, file in SAVED_STORES if not file.exists()] == [], "run `make record`"


@pytest.mark.parametrize(
    ("store_url", "file"),
    SAVED_STORES,
    indirect=["store_url"],
    ids=[file.stem for _, file in SAVED_STORES],
)
async def test_it_opens_whole_and_its_session_continues(rig, file):
    await restore(file, rig.store)
    saved = json.loads(file.with_suffix(".json").read_text("utf-8"))
    assert cut_to(await read(rig.store, saved["streams"]), saved) == saved

    if file.name >= "0003":  # From this format on, a store knows the server that it came from.
        store = await Store.open(rig.store)
        assert await pairing.move(rig.temporal, rig.task_queue, store)
        await store.close()
    handle = await rig.serve(lambda request: "Welcome back.")
    run = await handle.start("It's me again", session=SESSION)
    assert (await run.result()).answer == "Welcome back."
    [request] = rig.provider.requests
    said = [text for text in request.user_texts if text]
    assert said == ["Where is this?", "This fails", "Bye", "It's me again"]
    assert request.tool_results[0].startswith("Order 7 has shipped.")
    assert FILE.uri in json.dumps(request.body)
    offsets = [update["offset"] for stream in saved["streams"].values() for update in stream]
    assert min([update.offset async for update in run.stream() if update.offset]) > max(offsets)

    resent = await handle.start("Where is this?", session=SESSION, input_id=INPUT_ID)
    await resent.result()
    texts = [message.text for message in await resent.transcript()]
    assert texts.count("Where is this?") == 1
