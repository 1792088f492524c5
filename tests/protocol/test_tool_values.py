"""What a tool returns is told to the model, unless it is an object with no form of its own."""

import itertools
import json
import sqlite3
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from types import SimpleNamespace

import numpy as np
import pytest

from perdure import Content, tool
from perdure.activities.tools.results import succeeded
from perdure.protocol.tool_values import MAX_ITEMS

CALL = Content.from_function_call("1", "book")


class Receipt:
    def __str__(self):
        return "receipt 4417"


class Broken:
    def __str__(self):
        raise RuntimeError("closed")


class Record:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slots:
    __slots__ = ("_token", "id", "unset")

    def __init__(self):
        self.id, self._token = 7, "t"


class Colour(Enum):
    RED = "red"


@dataclass
class Total:
    amount: object


def rows(columns="4417 as total"):
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        return database.execute(f"select {columns}").fetchall()


def cycle():
    items = [1]
    items.append(items)
    return items


def failing():
    yield 1
    raise OSError("gone")


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"total": np.int64(4417), np.int64(2): np.True_}, '{"total": 4417, "2": true}'),
        (np.array([[1.5], [2]]), "[[1.5], [2.0]]"),
        (np.datetime64("2026-01-31", "ns"), '"2026-01-31T00:00:00.000000000"'),
        (Total(np.int64(3)), '{"amount": 3}'),
        (rows(), '[{"total": 4417}]'),
        ([Decimal("1.10"), date(2026, 1, 31), Colour.RED], '["1.10", "2026-01-31", "red"]'),
        ([float("nan"), float("inf")], "[NaN, Infinity]"),
        ([deque([1]), range(2), {"a": 1}.keys()], '[[1], [0, 1], ["a"]]'),
        ({"raw": b"A"}, '{"raw": "data:application/octet-stream;base64,QQ=="}'),
        (rows("1 as a, 2 as a, 3 as A"), '[{"a": 1, "a (2)": 2, "A": 3}]'),
        ({1: "a", "1": "b"}, '{"1": "a", "1 (2)": "b"}'),
        ([np.longdouble(1.5), np.array([2.5], np.longdouble)], "[1.5, [2.5]]"),
        (np.clongdouble(1 + 2j), '"1+2j"'),
        (Receipt(), '"receipt 4417"'),
        (map(json.loads, ["secret"]), '["<reading more items failed: JSONDecodeError>"]'),
        ([ValueError("no stock")], '["ValueError: no stock"]'),
        ([1, Broken()], '[1, "<Broken that can\'t be read: RuntimeError: closed>"]'),
        (cycle(), '[1, "<a reference to a value that holds this one>"]'),
        ([[1]] * 2, "[[1], [1]]"),
        ((n * n for n in range(3)), "[0, 1, 4]"),
        (failing(), '[1, "<reading more items failed: OSError: gone>"]'),
        pytest.param([10**5000], f'["1{"0" * 5000}"]', id="long integer"),
    ],
)
def test_a_value_that_is_not_json_is_told(value, text):
    result = succeeded(CALL, value)
    assert (result.result, result.exception) == (text, None)


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (Record(password_hash="x1"), "Record"),
        (Slots(), "Slots"),
        (SimpleNamespace(password_hash="x1"), "SimpleNamespace"),
        ({"users": [Record(password_hash="x1")]}, "Record"),
        (Total(Record(password_hash="x1")), "Record"),
        (iter([Record(password_hash="x1")]), "Record"),
    ],
)
def test_a_plain_object_is_an_error_that_shows_no_attribute(value, kind):
    with pytest.raises(TypeError, match=f"the tool ran, .* class {kind},") as caught:
        succeeded(CALL, value)
    assert "x1" not in str(caught.value)


def test_an_endless_iterator_is_cut_and_says_so():
    items = json.loads(succeeded(CALL, itertools.count()).result)
    assert items == [*range(MAX_ITEMS), "<only the first 100,000 items were read>"]


def test_deep_nesting_is_cut_and_says_so():
    value = []
    for _ in range(5000):
        value = [value]
    assert succeeded(CALL, value).result.strip("[]") == '"<nested too deeply>"'


def test_a_broken_file_does_not_hide_the_rest_of_a_result():
    result = succeeded(CALL, [Receipt(), Content.from_data(b"", "image/png")])
    assert result.result == '"receipt 4417"\nA file was left out, at result.1: the file is empty'
    assert [item.type for item in result.items] == ["text", "text"]


async def test_a_cursor_is_read_in_the_thread_of_its_tool():
    @tool
    def totals():
        """List the totals."""
        return sqlite3.connect(":memory:").execute("select 4417")

    assert await totals.bind({})(None) == [(4417,)]
