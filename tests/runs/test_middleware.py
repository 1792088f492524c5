"""Middleware and functions of the context."""

import asyncio
import dataclasses
import json
import threading

import pytest

from perdure import (
    AgentResponse,
    AgentResponseUpdate,
    Content,
    Message,
    Middleware,
    PerdureError,
    RunContext,
    RunError,
    Tool,
    ToolContext,
    retry,
    tool,
)
from perdure.models import OpenAIChatModel
from perdure.testing import Fault, Reply, ScriptedProvider, ToolCall
from support import agent, assert_folds_to, collect, events, eventually, paused, waiting


def calling(name, **arguments):
    return Reply(calls=[ToolCall(name, arguments)])


async def everything_kept(rig, run):
    kept = [e.SerializeToString() for h in await rig.histories(run.id) for e in h.events]
    return b"".join(kept + [file.read_bytes() for file in rig.folder.glob("store.db*")])


class Trace(Middleware):
    def __init__(self, name, seen):
        self.name, self.seen = name, seen

    async def input(self, ctx, message):
        self.seen.append((self.name, "input", ctx.agent, ctx.step))
        return message

    async def model(self, ctx, request, call_next):
        self.seen.append((self.name, "model", ctx.agent, ctx.step))
        async for update in call_next(request):
            yield update

    async def tool(self, ctx, call, call_next):
        return f"{self.name}({await call_next(call)})"


class NoCards(Middleware):
    def input(self, ctx, message):
        if "4111" in message.text:
            raise ValueError("no card numbers")
        return Message(message.role, message.text.replace("Ada", "[name]"))


async def test_the_workers_middleware_goes_around_each_agents_own(rig):
    seen = []
    helper = agent(name="helper", middleware=[Trace("helper's", seen)])
    lead = agent(helper, middleware=[Trace("lead's", seen)])
    script = [calling("helper", input="task"), "found", "Done"]
    await (await rig.serve(script, lead, middleware=[Trace("worker's", seen)])).run("Go")

    assert rig.provider.requests[-1].tool_results == ["worker's(lead's(found))"]
    assert seen == [
        (owner, method, name, step)
        for method, name, step in [
            *(("input", "agent", 1), ("model", "agent", 1)),
            *(("input", "helper", 1), ("model", "helper", 1)),
            ("model", "agent", 2),
        ]
        for owner in ("worker's", "lead's", "helper's")[: 2 if name == "agent" else 3]
    ]


async def test_it_covers_fallbacks_named_models_and_summaries(rig):
    class Sign(Middleware):
        async def model(self, ctx, request, call_next):
            async for update in call_next(dataclasses.replace(request, instructions="signed")):
                yield update

    @tool
    def lookup() -> str:
        return "x" * 100

    overflow = Fault(400, "context_length_exceeded")
    script = [Fault(401), calling("lookup"), overflow, "Summary", "Done", "Other"]
    served = agent(lookup, model=["openai:first", "openai:second"], middleware=Sign())
    handle = await rig.serve(script, served)
    assert (await handle.run("Go")).answer == "Done"
    await handle.run("Go", options={"model": "openai-chat:third"})
    assert [request.instructions for request in rig.provider.requests] == ["signed"] * 6


async def test_input_is_changed_before_anybody_sees_it(rig):
    hold = asyncio.Event()
    handle = await rig.serve([Reply("One moment", hold=hold), "Done"], agent(middleware=NoCards()))
    run = await handle.start("I am Ada")
    await eventually(lambda: rig.provider.requests)
    await run.send("Card 4111", id="card")
    await run.send("Ada again")
    hold.set()
    updates = await collect(run.stream())

    kept = ["I am [name]", "[name] again"]
    assert rig.provider.requests[-1].user_texts == kept
    assert [update.text for update in updates if update.input_id] == kept
    [notice] = events(updates, "notice")
    assert notice.message == "the input 'card' was refused: NoCards.input raised ValueError: " + (
        "no card numbers"
    )
    assert (await run.status()).notices == [notice.message]
    stored = b"".join(file.read_bytes() for file in rig.folder.glob("store.db*"))
    assert b"Ada" not in stored
    assert b"Card 4111" not in stored


async def test_a_refused_message_fails_only_its_own_run(rig):
    handle = await rig.serve(["Hello", "Welcome back"], agent(middleware=NoCards()))
    await handle.run("Hi", session=rig.task_queue)
    with pytest.raises(RunError, match=r"blocked.*no card numbers"):
        await handle.run("Card 4111", session=rig.task_queue)
    assert (await handle.run("Sorry", session=rig.task_queue)).answer == "Welcome back"
    assert rig.provider.requests[-1].user_texts == ["Hi", "Sorry"]


async def test_input_that_a_cancelled_run_delivers_is_checked_too(rig):
    handle = await rig.serve([Reply("One moment", fault="stall")], agent(middleware=NoCards()))
    run = await handle.start("Go")
    await eventually(lambda: rig.provider.requests)
    await run.send("From Ada", mode="queue")
    await run.send("Card 4111", mode="queue")
    await run.cancel()
    await collect(run.stream())
    assert [message.text for message in await run.transcript()] == ["Go", "From [name]"]


@pytest.mark.parametrize("how", ["raise", "replace"])
async def test_a_hook_withdraws_text_while_it_streams(rig, how):
    class Guard(Middleware):
        async def model(self, ctx, request, call_next):
            async for update in call_next(request):
                if "hunter2" not in update.text:
                    yield update
                elif how == "raise":
                    raise PerdureError("blocked", "it gave a password away")
                else:
                    apology = [Content.from_text("Sorry.")]
                    yield AgentResponseUpdate(contents=apology, merge_mode="replace")
                    return

    script = [Reply("It is hunter2 and more", delay=0.05)]
    run = await (await rig.serve(script, agent(middleware=Guard()))).start("Password?")
    updates = await collect(run.stream())

    assert "It " in [update.text for update in updates]
    assert b"hunter2" not in await everything_kept(rig, run)
    said = [message.text for message in await run.transcript()][1:]
    if how == "raise":
        assert (updates[-1].event.kind, said) == ("blocked", [])
        assert AgentResponse.from_updates(updates).text == ""
    else:
        assert said == ["Sorry."]
        assert_folds_to(updates, await run.result())


async def test_usage_is_what_the_model_really_used(rig):
    class AskTwice(Middleware):
        async def model(self, ctx, request, call_next):
            for _ in range(ctx.context["times"]):
                async for _ in call_next(request):
                    pass
            yield AgentResponseUpdate(contents=[Content.from_text("Mine")])

    handle = await rig.serve(lambda request: "Same", agent(middleware=AskTwice()))
    none, once, twice = [await handle.run("Go", context={"times": times}) for times in range(3)]
    assert (none.answer, none.finish_reason, none.usage.total_token_count) == ("Mine", "stop", 0)
    assert twice.usage.total_token_count == 2 * once.usage.total_token_count > 0


async def test_a_tool_hook_edits_calls_and_handles_errors(rig):
    class Fix(Middleware):
        async def tool(self, ctx, call, call_next):
            number = call.parse_arguments()["by"]
            try:
                return await call_next(call.model_copy(update={"arguments": {"by": number - 1}}))
            except ZeroDivisionError:
                return {"call": ctx.call_id}

    @tool
    def divide(by: int) -> float:
        return 6 / by

    calls = [ToolCall("divide", {"by": by}, id=f"c{by}") for by in (3, 1)]
    await (await rig.serve([Reply(calls=calls), "Done"], agent(divide, middleware=Fix()))).run("Go")
    assert list(map(json.loads, rig.provider.requests[-1].tool_results)) == [3.0, {"call": "c1"}]


async def test_each_tenant_has_its_own_key_which_is_kept_nowhere(rig, capsys):
    keys = {"acme": "sk-acme-0123456789", "zeta": "sk-zeta-0123456789"}

    async def model(ctx):
        return OpenAIChatModel(ctx.model or "default", api_key=keys[ctx.context["tenant"]])

    served = agent(model=model, instructions=lambda ctx: f"Serve {ctx.context['tenant']}.")
    handle = await rig.serve([Fault(503), "Hello", "Hello"], served)
    for tenant, options in (("acme", {}), ("zeta", {"model": "large"})):
        run = await handle.start("Hi", context={"tenant": tenant}, options=options)
        await run.result()
        request = rig.provider.requests[-1]
        assert request.headers["authorization"] == f"Bearer {keys[tenant]}"
        assert request.instructions == f"Serve {tenant}."
        assert request.model == options.get("model", "default")
        assert keys[tenant].encode() not in await everything_kept(rig, run)
    assert "0123456789" not in str(capsys.readouterr())


async def test_a_bare_model_name_keeps_the_agents_provider_and_key(rig):
    own = OpenAIChatModel("small", api_key="sk-own")
    await (await rig.serve(["Hello"], agent(model=own))).run("Hi", options={"model": "llama3:8b"})
    [request] = rig.provider.requests
    assert (request.model, request.headers["authorization"]) == ("llama3:8b", "Bearer sk-own")
    assert "messages" in request.body


async def test_a_function_that_raises_is_named_and_the_run_can_resume(rig, capsys):
    settings = {}
    served = agent(instructions=lambda ctx: settings["prompt"], on_failure="pause")
    run = await (await rig.serve(["Hello"], served)).start("Hi")
    error = (await paused(run)).error
    assert error.kind == "hook_failed"
    assert error.message.startswith("the instructions function of agent raised KeyError")
    assert "KeyError: 'prompt'" in capsys.readouterr().out
    settings["prompt"] = "Be brief."
    await run.resume()
    assert (await run.result()).answer == "Hello"


async def test_enabled_hides_a_tool_and_is_asked_again_when_it_runs(rig):
    admins, ran = {"ada"}, []

    @tool(enabled=lambda ctx: ctx.context["user"] in admins, approval=True)
    def refund() -> None:
        ran.append(1)

    def script(request):
        return request.tool_results[0] if request.tool_results else calling("refund")

    handle = await rig.serve(script, agent(refund))
    for context in ({"user": "bob"}, {}):
        assert "no tool 'refund'" in (await handle.run("Go", context=context)).answer
        assert not rig.provider.requests[-1].tools
    run = await handle.start("Go", context={"user": "ada"})
    [asked] = (await waiting(run)).pending_approvals
    admins.clear()
    await run.approve(asked.call_id)
    assert "no tool 'refund'" in (await run.result()).answer
    assert not ran


async def test_predicates_and_schema_tools_get_the_context_by_annotation(rig):
    def is_large(ctx: RunContext, amount):
        return amount > ctx.context["allowed"]

    def pay(ctx: ToolContext, arguments):
        return f"{ctx.agent} paid {arguments['amount']} at step {ctx.step}"

    schema = {"properties": {"amount": {"type": "integer"}}}
    script = [calling("pay", amount=5), "Done", calling("pay", amount=5)]
    handle = await rig.serve(script, agent(Tool(pay, parameters=schema, approval=is_large)))
    await handle.run("Go", context={"allowed": 9})
    assert rig.provider.requests[-1].tool_results == ["agent paid 5 at step 1"]
    await waiting(await handle.start("Go", context={"allowed": 1}))


HANGS = ["gate", "predicate", "instructions", "enabled", "input", "policy"]


@pytest.mark.parametrize("where", HANGS)
async def test_code_that_hangs_does_not_outlast_max_seconds(rig, where):
    released = threading.Event()

    def hang(*_):
        released.wait()

    def work(order: int = 1) -> None:
        pass

    class Stuck(Middleware):
        input = hang

    served = {
        "gate": agent(result_gates=[hang]),
        "predicate": agent(tool(work, approval=lambda order: hang())),
        "instructions": agent(instructions=hang),
        "enabled": agent(tool(work, enabled=hang)),
        "input": agent(middleware=Stuck()),
        "policy": agent(retry={"policy": hang}),
    }[where]
    handle = await rig.serve([Fault(503) if where == "policy" else calling("work")], served)
    try:
        with pytest.raises(RunError, match=r"max_seconds|in time|took more than"):
            await handle.run("Go", limits={"max_seconds": 2})
    finally:
        released.set()


async def test_a_retry_policys_reason_and_its_bug_are_shown(rig, capsys):
    def policy(context):
        return retry.RetryDecision(True, 0, f"worth {1 / (2 - context.attempt):g} more try")

    run = await (await rig.serve([Fault(400)] * 2, agent(retry={"policy": policy}))).start("Go")
    updates = await collect(run.stream())
    assert "worth 1 more try" in events(updates, "retry")[0].message
    assert "the retry policy raised ZeroDivisionError" in updates[-1].event.message
    assert "division by zero" in capsys.readouterr().out


async def test_a_unit_test_can_make_the_contexts():
    @tool
    async def greet(ctx: ToolContext) -> str:
        await ctx.inject("A note")
        return f"Hello, {ctx.context['user']}"

    assert await greet(ToolContext(context={"user": "Ada"})) == "Hello, Ada"
    assert NoCards().input(RunContext(), Message("user", "Ada")).text == "[name]"


def test_mistakes_are_reported_when_the_agent_is_declared():
    class Returns(Middleware):
        async def model(self, ctx, request, call_next):
            return call_next(request)

    with pytest.raises(TypeError, match=r"instances of perdure\.Middleware"):
        agent(middleware=[NoCards])
    with pytest.raises(TypeError, match=r"Returns\.model must be `async def` and yield"):
        agent(middleware=[Returns()])


class OverQuota(Middleware):
    async def model(self, ctx, request, call_next):
        async for update in call_next(request):
            yield update
            raise PerdureError("quota", "this tenant's plan is used up")


class WrongSignature(Middleware):
    async def model(self, request):
        yield


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook", "kind"), [(OverQuota(), "quota"), (WrongSignature(), "hook_failed")]
)
async def test_any_failure_of_a_model_hook_withdraws_the_text_and_can_pause(rig, hook, kind):
    handle = await rig.serve(["Some words"], agent(middleware=[hook], on_failure="pause"))
    run = await handle.start("Go")
    assert (await paused(run)).error.kind == kind
    await run.cancel(keep_text=True)
    assert AgentResponse.from_updates(await collect(run.stream())).text == ""
    assert [message.text for message in await run.transcript()] == ["Go"]


async def test_a_summary_goes_to_the_address_of_the_tenants_model(rig):
    overflow = Fault(400, "context_length_exceeded")
    async with ScriptedProvider(["Hello", overflow, "Summary", "Done"]) as own:
        model = OpenAIChatModel("large", base_url=own.env["OPENAI_BASE_URL"], api_key="tenant")
        served = agent(model=lambda ctx: model, compaction={"model": "openai-chat:small"})
        handle = await rig.serve([], served)
        await handle.run("One", session=rig.task_queue)
        assert (await handle.run("Two", session=rig.task_queue)).answer == "Done"
    assert [request.model for request in own.requests] == ["large", "large", "small", "large"]


async def test_a_run_can_name_an_optional_agent_by_its_object(rig):
    helper = agent(name="helper")
    handle = await rig.serve(["Done"], agent(optional_tools=[helper]))
    await handle.run("Go", tools=[helper])
    assert rig.provider.requests[0].tools == ["helper"]


async def test_a_sync_tool_hook_that_uses_the_result_is_an_error(rig):
    class Brackets(Middleware):
        def tool(self, ctx, call, call_next):
            return f"[{call_next(call)}]"

    looker = agent(tool(lambda: "found", name="look"), middleware=Brackets())
    await (await rig.serve([calling("look"), "Done"], looker)).run("Go")
    assert rig.provider.requests[-1].tool_results == [
        "Error: TypeError: Brackets.tool must be `async def` and await call_next"
    ]
