"""Activities and workflows as tools, served by a worker that knows nothing of Perdure."""

import asyncio
import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta

import pytest
from calling import calling, results_in, results_of
from pydantic import BaseModel
from pydantic.dataclasses import dataclass
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue, RetryPolicy
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure import RunError
from perdure.tools import activity_tool, workflow_tool
from support import agent, eventually, waiting

seen = []


@dataclass
class Order:
    number: int
    note: str | None = None


class Parcel(BaseModel):
    due: date


@activity.defn
async def find(order: Order, copies: int = 2) -> list[Order]:
    """Find an order."""
    seen.append(order)
    return [order] * copies


@activity.defn(name="Ship")
def ship(parcel: Parcel) -> str:
    return f"due on a {parcel.due:%A}"


@activity.defn
async def nothing() -> None:
    pass


@activity.defn
async def fail() -> None:
    seen.append("failed")
    raise ValueError("out of stock")


@activity.defn
async def produce(text: str, times: int = 1, encoding: str = "json/plain") -> RawValue:
    data = text.replace("*", text[1:].partition("*")[0] * times).encode()
    return RawValue(Payload(metadata={"encoding": encoding.encode()}, data=data))


@activity.defn
async def stall() -> str:
    if activity.info().attempt > 1:
        return "second attempt"
    seen.append("activity began")
    try:
        while True:
            activity.heartbeat()
            await asyncio.sleep(0.02)
    finally:
        seen.append("activity ended")


class Stock:
    @activity.defn
    async def count(self, item: str) -> int:
        return len(item)


@workflow.defn
class Fulfil:
    """Fulfil an order."""

    @workflow.run
    async def run(self, order: Order, speed: str = "slow") -> str:
        if order.number < 0:
            once, minute = RetryPolicy(maximum_attempts=1), timedelta(minutes=1)
            await workflow.execute_activity(fail, start_to_close_timeout=minute, retry_policy=once)
        if order.number == 0:
            raise ApplicationError("no such order", type="NotFound")
        return f"{order.number} goes {speed}"


@workflow.defn
class Track:
    @workflow.run
    async def run(self, order: Order) -> str:
        return f"{order.number} has left"


@workflow.defn
class Linger:
    @workflow.run
    async def run(self) -> None:
        seen.append("workflow began")
        try:
            await workflow.wait_condition(lambda: False)
        except asyncio.CancelledError:
            seen.append("workflow cancelled")
            raise


@pytest.fixture
async def there(rig):
    seen.clear()
    client = Client(**{**rig.temporal.config(), "data_converter": pydantic_data_converter})
    with ThreadPoolExecutor(100) as threads:
        async with Worker(
            client,
            task_queue=f"{rig.task_queue}-plain",
            activities=[find, ship, nothing, fail, produce, stall, Stock().count],
            workflows=[Fulfil, Track, Linger],
            activity_executor=threads,
            workflow_runner=UnsandboxedWorkflowRunner(),
            default_heartbeat_throttle_interval=timedelta(seconds=0.1),
        ) as worker:
            yield {"task_queue": worker.task_queue}


@pytest.mark.slow
async def test_arguments_and_results_travel(rig, there):
    tools = [
        *(activity_tool(function, **there) for function in (find, ship, nothing, Stock.count)),
        activity_tool(Stock().count, name="bound", **there),
        activity_tool("Ship", name="by_class", parameters=Parcel, **there),
        activity_tool("Ship", name="by_schema", parameters={"required": ["due"]}, **there),
        activity_tool("nothing", name="bare", **there),
        workflow_tool(Fulfil, **there),
        workflow_tool("Track", name="by_name", parameters={"type": "object"}, **there),
    ]
    cases = [
        ("find", {"order": {"number": 7}, "copies": 1}, [{"number": 7, "note": None}]),
        ("find", {"order": {"number": 7, "note": "é"}}, [{"number": 7, "note": "é"}] * 2),
        ("Ship", {"parcel": {"due": "2030-01-01"}}, "due on a Tuesday"),
        ("nothing", {}, ""),
        ("count", {"item": "nail"}, 4),
        ("bound", {"item": "nails"}, 5),
        ("by_class", {"due": "2030-01-02"}, "due on a Wednesday"),
        ("by_schema", {"due": "2030-01-03"}, "due on a Thursday"),
        ("bare", {}, ""),
        ("Fulfil", {"order": {"number": 7}}, "7 goes slow"),
        ("by_name", {"number": 8}, "8 has left"),
    ]
    results = await results_of(rig, tools, *(case[:2] for case in cases))
    for result, (*_, expected) in zip(results, cases, strict=True):
        assert (result if isinstance(expected, str) else json.loads(result)) == expected
    described = {tool.name: tool.spec.description for tool in tools}
    assert (described["find"], described["Fulfil"]) == ("Find an order.", "Fulfil an order.")
    assert described["by_name"] == described["nothing"] == ""


def test_an_argument_can_be_a_standard_dataclass():
    @activity.defn
    async def weigh(box: dataclasses.make_dataclass("Box", [("kilos", int)])) -> None:
        pass

    assert activity_tool(weigh).spec.parameters["$defs"]["Box"]["required"] == ["kilos"]


@pytest.mark.slow
async def test_the_model_is_told_what_went_wrong(rig, there):
    nowhere = {"task_queue": "nowhere", "timeout": 1}
    tools = [
        *(activity_tool(function, **there) for function in (find, fail, produce)),
        activity_tool("Ship", parameters=Parcel, **there),
        activity_tool("unknown", **there),
        activity_tool(stall, timeout=2, **there),
        activity_tool(nothing, **nowhere),
        workflow_tool(Fulfil, **there),
        workflow_tool(Linger, **nowhere),
    ]
    cases = [
        ("find", {"order": 7}, "Invalid arguments"),
        ("Ship", {"due": "soon"}, "Invalid arguments"),
        ("find", {"order": {"number": 1, "note": "x" * 1_600_000}}, "The arguments take"),
        ("fail", {}, "ValueError: out of stock"),
        ("unknown", {}, "is not registered"),
        ("stall", {}, "timed out after 2 s, and may have had its effect"),
        ("nothing", {}, "No worker on the task queue nowhere took"),
        ("produce", {"text": "{"}, "not JSON"),
        ("produce", {"text": "12", "encoding": "binary/plain"}, "not JSON"),
        ("produce", {"text": '"x*"', "times": 1_600_000}, "the limit is 1,500,000"),
        ("produce", {"text": "[1e15,*0]", "times": 200_000}, "the limit is 1,500,000"),
        ("produce", {"text": '"x*"', "times": 2_500_000}, "limit"),
        ("Fulfil", {"order": {"number": 0}}, "NotFound: no such order"),
        ("Fulfil", {"order": {"number": -1}}, "ValueError: out of stock"),
        ("Linger", {}, "timed out after 1 s"),
    ]
    results = await results_of(rig, tools, *(case[:2] for case in cases))
    assert [
        (result, words)
        for result, (*_, words) in zip(results, cases, strict=True)
        if not (result.startswith("Error: ") and words in result)
    ] == []
    assert (seen.count("failed"), seen.count("activity began")) == (2, 1)


async def test_a_retry_safe_activity_outlasts_an_attempt_that_never_reports(rig, there):
    tool = activity_tool(stall, retry_safe=True, timeout=2, **there)
    assert await results_of(rig, [tool], "stall") == ["second attempt"]


@pytest.mark.slow
async def test_many_large_results_at_once(rig, there):
    calls = [("produce", {"text": '"x*"', "times": 1_400_000})] * 6
    results = await results_of(rig, [activity_tool(produce, **there)], *calls)
    assert [len(result) for result in results] == [1_400_001] * 6


async def test_an_approval_can_edit_the_arguments(rig, there):
    tool = activity_tool(find, approval=lambda order: order.number > 5, **there)
    handle = await rig.serve(calling(("find", {"order": {"number": 7}})), agent(tool))
    run = await handle.start("Go")
    [pending] = (await waiting(run)).pending_approvals
    assert seen == []
    await run.approve(pending.call_id, arguments={"order": {"number": 8}})
    [result] = results_in(await run.result())
    assert "other arguments" in result
    assert seen == [Order(8)]


async def test_a_cancel_reaches_them(rig, there):
    tools = activity_tool(stall, **there), workflow_tool(Linger, **there)
    run = await (await rig.serve(calling("stall", "Linger"), agent(*tools))).start("Go")
    await eventually(lambda: {"activity began", "workflow began"} <= set(seen))
    await run.cancel()
    with pytest.raises(RunError, match="cancelled"):
        await run.result()
    await eventually(lambda: {"activity ended", "workflow cancelled"} <= set(seen))


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: activity_tool(lambda: 0), "activity.defn"),
        (lambda: workflow_tool(Order), "workflow.defn"),
        (lambda: activity_tool(find, parameters=Parcel), "only with a name"),
        (lambda: activity_tool("find", parameters=Order), "JSON schema or a pydantic class"),
        (lambda: activity_tool("orders.find"), "pass `name=`"),
        (lambda: activity_tool("", name="find"), "empty"),
    ],
)
def test_mistakes_are_reported_at_once(make, words):
    with pytest.raises((TypeError, ValueError), match=words):
        make()
