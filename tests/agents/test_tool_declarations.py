from __future__ import annotations

import asyncio
import contextvars
import functools
import json
import sys
import threading
from datetime import date, timedelta
from typing import TYPE_CHECKING, Annotated

import pytest
from pydantic import BaseModel, Field, Strict

from perdure.agents.context import ToolContext
from perdure.agents.tool import Tool, tool
from perdure.protocol.content import Content

if TYPE_CHECKING:
    from decimal import Decimal


class Address(BaseModel):
    city: str


async def call(declared, arguments=None, inject=None):
    context = ToolContext(
        run_id="run",
        call_id="call",
        context={"user": "u1"},
        idempotency_key="key",
        _inject=inject,
        _loop=asyncio.get_running_loop(),
    )
    return await declared.bind(arguments or {})(context)


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    order: The order's number.",
        "Parameters\n----------\norder : str\n    The order's number.",
        ":param order: The order's number.",
    ],
)
def test_docstring_styles(section):
    def lookup(order: str): ...

    lookup.__doc__ = f"Look an order up.\n\nIt may be archived.\n\n{section}"
    spec = tool(lookup).spec
    assert (spec.name, spec.description) == ("lookup", "Look an order up.\n\nIt may be archived.")
    assert spec.parameters == {
        "type": "object",
        "properties": {"order": {"type": "string", "description": "The order's number."}},
        "required": ["order"],
        "additionalProperties": False,
    }


@tool(name="ship-it", description="Ship.", timeout=timedelta(minutes=1), retry_safe=True)
def ship(
    to: Address,
    context: ToolContext,
    /,
    day: Annotated[date, Strict(), "When."],
    *,
    boxes: Annotated[int, Field(gt=0, description="How many.")] = 1,
    note: str = Field("none", description="For the driver."),
) -> Decimal:
    return to.city, context.context["user"], day, boxes, note


async def test_arguments_arrive_as_their_types_and_the_context_is_hidden():
    properties = ship.spec.parameters["properties"]
    assert {name: schema.get("description") for name, schema in properties.items()} == {
        "to": None,
        "day": "When.",
        "boxes": "How many.",
        "note": "For the driver.",
    }
    assert (ship.name, ship.timeout, ship.retry_safe) == ("ship-it", 60, True)
    result = await call(ship, {"to": {"city": "Oslo"}, "day": "2030-01-02"})
    assert result == ("Oslo", "u1", date(2030, 1, 2), 1, "none")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"boxes": 0}, "boxes: Input should be greater than 0"),
        ({"to": {}}, "to.city: Field required"),
        ({"context": {}}, "unknown field 'context'"),
        ({"bxes": 2}, "unknown field 'bxes'"),
    ],
)
def test_bad_arguments_name_the_field(change, complaint):
    with pytest.raises(ValueError, match=complaint):
        ship.bind({"to": {"city": "Oslo"}, "day": "2030-01-02", **change})


async def test_names_that_pydantic_reserves():
    @tool
    async def awkward(schema: int, model_config: int, _x: int, field_0: int):
        return [schema, model_config, _x, field_0]

    arguments = {"schema": 1, "model_config": 2, "_x": 3, "field_0": 4}
    assert awkward.spec.parameters["required"] == list(arguments)
    assert await call(awkward, arguments) == await awkward(1, 2, 3, 4) == [1, 2, 3, 4]


async def test_methods_partials_and_callable_objects():
    class Shop:
        async def __call__(self, item: str, currency: str = "EUR"):
            """Price an item."""
            return f"{item} {currency}"

    fixed = tool(functools.partial(Shop(), currency="NOK"))
    assert list(fixed.spec.parameters["properties"]) == ["item"]
    assert await call(fixed, {"item": "tea"}) == "tea NOK"
    assert await call(tool(Shop().__call__), {"item": "tea"}) == "tea EUR"
    assert tool(Shop()).spec.description == "Price an item."


async def test_sync_tools_all_run_at_once_and_see_context_variables():
    variable = contextvars.ContextVar("variable")
    variable.set("seen")
    everyone = threading.Barrier(100, timeout=60)

    @tool
    def block():
        everyone.wait()
        return variable.get(), threading.current_thread().daemon

    assert set(await asyncio.gather(*(call(block) for _ in range(100)))) == {("seen", True)}


async def test_a_timeout_does_not_wait_for_a_stuck_tool():
    release = threading.Event()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(call(tool(lambda: release.wait(), name="stuck")), 0.01)
    release.set()


def exits():
    sys.exit(3)


async def exits_async():
    sys.exit(3)


def exhausted():
    next(iter([]))


async def awaits_cancelled():
    future = asyncio.Future()
    future.cancel()
    await future


@pytest.mark.parametrize("function", [exits, exits_async, exhausted, awaits_cancelled])
async def test_any_way_out_of_a_tool_is_an_ordinary_exception(function):
    with pytest.raises(RuntimeError):
        await call(tool(function))


async def test_injecting_from_sync_and_async_tools():
    sent = []

    async def inject(input, mode):
        sent.append((input, mode))

    def from_thread(context: ToolContext):
        context.inject_sync("one", mode="queue")

    async def from_loop(context: ToolContext | None = None):
        await context.inject("two")
        context.inject_sync("would deadlock")

    await call(tool(from_thread), inject=inject)
    with pytest.raises(RuntimeError, match="await inject"):
        await call(tool(from_loop), inject=inject)
    assert sent == [("one", "queue"), ("two", "steer")]


def variadic(*words: str): ...
def unresolved(amount: Decimal): ...
def opaque(lock: threading.Event): ...
def method(self): ...
def streams():
    yield


@pytest.mark.parametrize(
    ("function", "settings", "complaint"),
    [
        (variadic, {}, "'variadic'.*name each parameter"),
        (unresolved, {}, "'Decimal' is not defined"),
        (opaque, {}, "can't be sent as JSON.*Event"),
        (method, {}, "unbound method"),
        (streams, {}, "yields"),
        (lambda: 1, {}, "pass `name=`"),
        (exits, {"timeout": 0}, "timeout must be"),
        ("lookup", {}, "made from a function, not a str"),
    ],
)
def test_bad_declarations(function, settings, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        tool(function, **settings)


@pytest.mark.parametrize(
    ("entry", "rest"),
    [
        (
            "Args:\n    order (str): Its\n        number.\n\n",
            "Returns:\n    Cents.\n\nNote:\n    Once.",
        ),
        ("Args:\n    order: Its number.\n\n", "Ask first.\n\nExample:\n    order: 7"),
        (
            "Parameters\n----------\norder : str\n    Its number.\n\n",
            "Returns\n-------\nint\n    Cents.",
        ),
        (":param order: Its number.\n:type order: str\n", ":raises KeyError: Don't retry."),
    ],
)
def test_the_whole_docstring_reaches_the_model(entry, rest):
    def refund(order: Annotated[str, "Digits."]): ...

    refund.__doc__ = f"Refund.\n\n{entry}{rest}"
    spec = tool(refund).spec
    assert spec.description == f"Refund.\n\n{rest}"
    assert spec.parameters["properties"]["order"]["description"].split() == [
        "Digits.",
        "Its",
        "number.",
    ]


@pytest.mark.parametrize(
    "text", ["Args:\n    ordr: A typo.", "Args:\n    no colon here", "Args:\norder: Not indented."]
)
def test_what_describes_no_parameter_stays_in_the_description(text):
    def refund(order: str): ...

    refund.__doc__ = f"Refund.\n\n{text}"
    assert tool(refund).spec.description == refund.__doc__


@tool
def label(
    tags: list[str] | None = None,
    stops: tuple[Address, ...] = (),
    point: tuple[float, float] = (0, 0),
    note: str = "none",
):
    return {"tags": tags, "stops": [stop.city for stop in stops], "point": point, "note": note}


@pytest.mark.parametrize(
    ("sent", "meant"),
    [
        ({"tags": '["a", "[1]"]', "note": "[1]"}, {"tags": ["a", "[1]"], "note": "[1]"}),
        ({"tags": "null"}, {}),
        ({"stops": '["{\\"city\\": \\"Oslo\\"}"]'}, {"stops": [{"city": "Oslo"}]}),
        ({"point": "[1.5, 2]"}, {"point": [1.5, 2]}),
        ({"note": 7, "tags": "[8]"}, {"note": "7", "tags": ["8"]}),
        ({"note": None}, {}),
    ],
)
async def test_the_usual_slips_of_models_are_repaired(sent, meant):
    by_schema = Tool(lambda arguments: arguments, name="copy", parameters=label.spec.parameters)
    untouched = json.dumps(sent)
    assert await call(label, sent) == await call(label, meant)
    assert {k: v for k, v in (await call(by_schema, sent)).items() if v is not None} == meant
    assert json.dumps(sent) == untouched


@pytest.mark.parametrize(
    "sent", [{"tags": "a, b"}, {"tags": '["a"'}, {"note": 1.10}, {"note": True}, {"point": "[1]"}]
)
def test_ambiguous_arguments_are_refused(sent):
    with pytest.raises(ValueError, match=next(iter(sent))):
        label.bind(sent)


def test_arguments_that_were_encoded_twice():
    twice = Content.from_function_call("c", "f", json.dumps('{"a": 1}'))
    assert (twice.parse_arguments(), twice.arguments_json) == ({"a": 1}, '{"a": 1}')


def test_a_return_type_describes_the_result_to_programs():
    def locate() -> Address: ...
    def greet() -> str: ...
    def price() -> Decimal: ...

    found, *others = (
        tool(function, allowed_callers=["programmatic"]).spec.output_schema
        for function in (locate, greet, price)
    )
    assert found["properties"] == {"city": {"type": "string"}}
    assert [*others, tool(locate).spec.output_schema] == [None, None, None]
