"""Finding the message that opens a conversation."""

import pytest

from perdure import Message
from perdure.store import store as store_module
from support import agent, on_both_stores


@on_both_stores
@pytest.mark.parametrize(
    ("before", "after", "fetched"), [(1, 70, [8]), (9, 70, [8, 64]), (3, 0, [3])]
)
async def test_only_the_opening_messages_are_fetched(rig, monkeypatch, before, after, fetched):
    messages = [Message("system", "Rule")] * before + [
        Message("user", str(n)) for n in range(after)
    ]
    await (await rig.serve([], agent())).add_messages(messages, session=rig.task_queue)
    connection, select, counts = rig.client._connection, store_module.select_opening, []

    def counted(tx, **arguments):
        counts.append(len(bodies := select(tx, **arguments)))
        return bodies

    monkeypatch.setattr(store_module, "select_opening", counted)
    store = await connection.require_store()
    first = await store.first_user_message(connection.conversation(rig.task_queue))
    assert (first and first.text, counts) == ("0" if after else None, fetched)
