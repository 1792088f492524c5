"""What a tool raises, emits or injects goes only where it may."""

import asyncio
import json
import sqlite3
import threading

import httpx
import pytest
from temporalio import activity
from temporalio.api.failure.v1 import Failure
from temporalio.converter import DataConverter
from temporalio.worker import Worker

from perdure import Middleware, PerdureError, ToolContext, ToolError, tool
from perdure.credentials import without_credentials
from perdure.protocol.tool_errors import describe, describe_reported
from perdure.testing import Reply, ToolCall
from perdure.tools import activity_tool
from support import PATIENCE, agent, collect, events, eventually, waiting

KEY, EMAIL = "made-up-" + "weather", "ann@" + "mail.example"


def fetch():
    request = httpx.Request("GET", f"http://weather.invalid/now?appid={KEY}")
    httpx.Response(503, request=request).raise_for_status()


def own():
    raise LookupError("no order 7")


def wrapping(kind, text):
    def wrap():
        try:
            fetch()
        except httpx.HTTPError as error:
            raise kind(text(error)) from error

    return wrap


def reraising():
    try:
        fetch()
    except httpx.HTTPError as error:
        raise error


def raised_by(function):
    with pytest.raises(Exception) as caught:
        function()
    return caught.value


ERRORS = [
    (own, "LookupError: no order 7"),
    (lambda: {}["colour"], "KeyError: 'colour'"),
    (fetch, "HTTPStatusError (status 503)"),
    (reraising, "HTTPStatusError (status 503)"),
    (lambda: json.loads(KEY), "JSONDecodeError"),
    (lambda: sqlite3.connect(f"/no/{KEY}"), "OperationalError"),
    (lambda: open(f"/no/{KEY}"), "FileNotFoundError"),  # noqa: SIM115
    (wrapping(ValueError, "down: {}".format), "ValueError: down: HTTPStatusError (status 503)"),
    (
        wrapping(ValueError, lambda error: str(error.request.url)),
        "ValueError: http://weather.invalid/now?appid=[redacted]",
    ),
    (wrapping(ToolError, lambda error: "try later"), "ToolError: try later"),
]


@pytest.mark.parametrize(("function", "told"), ERRORS)
def test_the_place_of_the_raise_decides_what_is_told(function, told):
    assert describe(raised_by(function)) == told


@pytest.mark.parametrize(("function", "told"), ERRORS)
def test_it_decides_alike_for_a_failure_that_temporal_reports(function, told):
    converter, failure = DataConverter.default, Failure()
    arguments = (converter.payload_converter,)
    converter.failure_converter.to_failure(raised_by(function), *arguments, failure)
    assert describe_reported(converter.failure_converter.from_failure(failure, *arguments)) == told


def test_a_cause_that_is_hidden_is_not_quoted_either():
    error = raised_by(wrapping(ValueError, repr))
    error.__cause__ = None  # As `from None` leaves it.
    assert describe(error) == "ValueError: HTTPStatusError (status 503)"


def test_each_error_of_a_group_is_judged_by_itself():
    group = ExceptionGroup(KEY, [raised_by(own), raised_by(fetch)])
    told = "ExceptionGroup: LookupError: no order 7; HTTPStatusError (status 503)"
    assert describe(group) == told


@pytest.mark.parametrize(
    ("package", "statement", "told"),
    [
        ("shop", "raise ValueError('no stock')", "ValueError: no stock"),
        ("other", "raise ValueError('no stock')", "ValueError"),
        ("other", "raise ToolError('no stock')", "ToolError: no stock"),
    ],
)
async def test_the_tools_own_package_is_no_library_where_it_is_installed(package, statement, told):
    def installed(name, source, **names):
        names |= {"__name__": f"{name}.code", "__file__": f"/env/site-packages/{name}/code.py"}
        exec(source, names)
        return names["run"]

    inner = installed(package, f"def run(): {statement}", ToolError=ToolError)
    with pytest.raises((ValueError, ToolError)) as caught:
        await tool(installed("shop", "def run(): inner()", inner=inner)).bind({})(ToolContext())
    assert describe(caught.value) == told


@pytest.mark.parametrize(
    ("text", "logged"),
    [
        ("postgres://ann:p@ss@db/shop", "postgres://[redacted]@db/shop"),
        (
            "'https://a.example/x?q=1&appid=abc'",
            "'https://a.example/x?q=[redacted]&appid=[redacted]'",
        ),
        ("https://a.example/bot123:AAAABBBBCCCCDDDD/send", "https://a.example/[redacted]/send"),
        ("Authorization: Bearer abc123def456", "Authorization: [redacted]"),
        ("{'api_key': 'a b', 'city': 'Oslo'}", "{'api_key': [redacted], 'city': 'Oslo'}"),
        ("host=db password=abc user=ann", "host=db password=[redacted] user=ann"),
        ("Incorrect: sk-abcdefghij0123456789", "Incorrect: [redacted]"),
        ("refused from-the-environment", "refused [redacted]"),
        ("KeyError: 'max_tokens' in /home/ann", "KeyError: 'max_tokens' in /home/ann"),
    ],
)
def test_the_log_has_no_credentials(text, logged, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "from-the-environment")
    monkeypatch.setenv("PWD", "/home/ann")
    assert without_credentials(text) == logged


def call_then_echo(name):
    return lambda request: (request.tool_results or [Reply(calls=[ToolCall(name)])])[-1]


def stored(rig):
    return b"".join(file.read_bytes() for file in rig.folder.glob("store.db*")).decode("latin-1")


async def test_a_librarys_message_goes_only_to_the_log_and_without_its_key(rig, capsys):
    response = await (await rig.serve(call_then_echo("fetch"), agent(fetch))).run("Go")
    log = "".join(capsys.readouterr())
    assert response.answer == "Error: HTTPStatusError (status 503)"
    assert "weather.invalid/now?appid=[redacted]" in log
    assert KEY not in log + stored(rig)


async def test_a_librarys_message_stays_out_of_an_activitys_result(rig):
    @activity.defn
    async def weather() -> None:
        fetch()

    queue = f"{rig.task_queue}-weather"
    served = agent(activity_tool(weather, task_queue=queue))
    async with Worker(rig.temporal, task_queue=queue, activities=[weather]):
        response = await (await rig.serve(call_then_echo("weather"), served)).run("Go")
    assert response.answer == "Error: HTTPStatusError (status 503)"
    assert KEY not in stored(rig)


@tool
async def crm(ctx: ToolContext) -> str:
    for data in (f"asking about {EMAIL}", "skip", "break", "done"):
        await ctx.emit(data)
    raise LookupError(f"no customer {EMAIL}")


class Redact(Middleware):
    def __init__(self, how):
        self.how = how

    async def tool(self, ctx, call, call_next):
        try:
            return await call_next(call)
        except LookupError as error:
            text = str(error).replace(EMAIL, "[email]")
            if self.how == "returns":
                return text
            if self.how == "edits":
                error.args = (text,)
                raise
            raise (
                PerdureError("blocked", text) if self.how == "blocks" else KeyError(text)
            ) from error


class RedactProgress(Redact):
    def progress(self, ctx, data):
        assert data != "break"
        return None if data == "skip" else data.replace(EMAIL, "[email]")


@pytest.mark.parametrize("how", ["returns", "edits", "replaces", "blocks"])
async def test_what_hooks_redact_is_neither_logged_nor_stored(rig, capsys, how):
    handle = await rig.serve(call_then_echo("crm"), agent(crm, middleware=RedactProgress(how)))
    run = await handle.start("Go")
    progress = events(await collect(run.stream()), "tool_progress")
    log = "".join(capsys.readouterr())

    assert "no customer [email]" in (await run.result()).answer
    assert [event.data for event in progress] == ["asking about [email]", "done"]
    assert "LookupError" in log
    assert EMAIL not in log + stored(rig)


async def test_a_tool_hook_without_a_progress_hook_withholds_progress(rig):
    handle = await rig.serve(call_then_echo("crm"), agent(crm, middleware=Redact("returns")))
    updates = await collect((await handle.start("Go")).stream())
    [notice] = events(updates, "notice")
    assert "Redact has a `tool` hook but no `progress` hook" in notice.message
    assert not events(updates, "tool_progress")
    assert EMAIL not in stored(rig)


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 100_000])
async def test_a_late_inject_does_not_reach_the_next_run_of_that_id(rig, size):
    began, go_on, errors = threading.Event(), threading.Event(), []

    @tool
    def slow(ctx: ToolContext) -> None:
        began.set()
        go_on.wait(PATIENCE)
        try:
            ctx.inject_sync("balance " * size)
            errors.append(None)
        except PerdureError as error:
            errors.append(error.kind)

    @tool(approval=True)
    def pay() -> None: ...

    script = [Reply(calls=[ToolCall("slow")]), Reply(calls=[ToolCall("pay", id="pay")]), "Done"]
    handle = await rig.serve(script, agent(slow, pay))
    first = await handle.start("Fetch", id=rig.task_queue)
    await asyncio.to_thread(began.wait, PATIENCE)
    await first.cancel()
    await collect(first.stream())
    await rig.client.delete(first.id)
    second = await handle.start("Pay", id=rig.task_queue)
    await waiting(second)
    go_on.set()
    assert await eventually(lambda: errors) == ["not_found"]

    await second.approve("pay")
    await second.result()
    assert rig.provider.requests[-1].user_texts == ["Pay"]
    assert "balance" not in stored(rig)


async def test_an_inject_follows_its_run_across_a_rollover(rig, timings):
    began, go_on = asyncio.Event(), asyncio.Event()

    @tool
    async def slow(ctx: ToolContext) -> None:
        began.set()
        await go_on.wait()
        await ctx.inject("Late")

    async def has_rolled_over():
        return len(await rig.histories(run.id)) > 1

    timings.rollover_messages = 2
    handle = await rig.serve([Reply(calls=[ToolCall("slow")]), "Done"], agent(slow))
    run = await handle.start("Go")
    await began.wait()
    for text in ("One", "Two"):
        await run.inject(text)
    await eventually(has_rolled_over)
    go_on.set()
    await run.result()
    assert rig.provider.requests[-1].user_texts == ["Go", "One", "Two", "Late"]
