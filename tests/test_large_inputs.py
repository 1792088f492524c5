"""Work that grows with its input lets the event loop go on, and gives what small work gives."""

import asyncio
import json
import threading
from dataclasses import dataclass

import pytest

from perdure.activities.tools import results
from perdure.gateway.routing import list_response
from perdure.protocol.content import FunctionCallContent
from perdure.protocol.tool_values import MANY_ITEMS, has_many_items

MANY = list(range(MANY_ITEMS + 1))


@dataclass
class Page:
    """A result that holds its rows in a field."""

    rows: list


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "is_many"),
    [
        ("x" * 10**6, False),
        ({"rows": [1, 2]}, False),
        (Page, False),
        (MANY, True),
        ({"data": {"rows": MANY}}, True),
        ([[1, 2]] * MANY_ITEMS, True),
        (Page(MANY), True),
        (cycle(), True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_result_s_items_are_counted_at_any_depth(value, is_many):
    assert has_many_items(value) is is_many


@pytest.mark.parametrize(("count", "is_on_loop"), [(3, True), (MANY_ITEMS, False)])
async def test_only_a_large_table_is_read_in_a_thread(count, is_on_loop):
    class Thread:
        """A cell that tells where it was read."""

        def to_dict(self):
            return threading.current_thread() is threading.main_thread()

    rows = [{"name": "é\n", "price": 1.5}] * count
    result = await results.of_value(FunctionCallContent(call_id="1", name="f"), [Thread(), *rows])
    assert result.result == json.dumps([is_on_loop, *rows], ensure_ascii=False)


@pytest.mark.parametrize("count", [0, 1, 1000])
async def test_other_requests_go_on_while_a_long_list_is_encoded(count):
    other = asyncio.create_task(asyncio.sleep(0))
    response = await list_response({"n": n, "waited": other.done()} for n in range(count))
    items = json.loads(response.body)
    assert [item["n"] for item in items] == list(range(count))
    assert any(item["waited"] for item in items) is (count == 1000)
    await other
