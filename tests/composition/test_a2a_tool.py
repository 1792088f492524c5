"""`a2a_tool`, against a small server on the official SDK and against our own gateway."""

import asyncio
import json
import re
from contextlib import AsyncExitStack

import openai
import pytest
from calling import calling, results_in
from starlette.applications import Starlette
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from perdure import RunContext, RunError, a2a_tool
from perdure.gateway import create_app
from perdure.gateway.server import serving
from perdure.protocol.remote_calls import RemoteCall
from perdure.testing import Reply, ToolCall
from perdure.tools import ask_user
from support import agent, eventually, kill, status_when

pytestmark = pytest.mark.slow
KEY = {"Authorization": "Bearer a-long-secret"}


class Translator:
    """An agent that does what its message says, behind a switchboard for faults."""

    def __init__(self):
        self.messages, self.cancelled, self.headers = [], [], []
        self.finish, self.answer = asyncio.Event(), asyncio.Event()
        self.answer.set()
        self.can_list, self.loses_answers, self.redirect = True, False, None

    async def start(self, stack, binding="JSONRPC", version="1.0"):
        from a2a import types
        from a2a.compat.v0_3.conversions import to_compat_agent_card
        from a2a.server.request_handlers import DefaultRequestHandler
        from a2a.server.routes import (
            create_agent_card_routes,
            create_jsonrpc_routes,
            create_rest_routes,
        )
        from a2a.server.tasks import InMemoryTaskStore

        self.url = await stack.enter_async_context(serving(self))
        self.card = types.AgentCard(name="The Translator", description="Translates.", version="1")
        self.card.supported_interfaces.add(
            url=f"{self.url}/rpc", protocol_binding=binding, protocol_version=version
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), self.card)
        stack.push_async_callback(handler.aclose)
        stack.callback(self.answer.set)
        is_old, cards = version == "0.3", create_agent_card_routes(self.card)
        if binding == "JSONRPC":
            routes = create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=is_old)
        else:
            routes = create_rest_routes(handler, enable_v0_3_compat=is_old, path_prefix="/rpc")
        if is_old:
            card = to_compat_agent_card(self.card).model_dump(mode="json", exclude_none=True)
            cards = [Route(cards[0].path, JSONResponse(card))]
        self.app = Starlette(routes=[*cards, *routes])
        return self

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return await Starlette()(scope, receive, send)
        self.headers.append(dict(scope["headers"]).get(b"authorization"))
        if self.redirect:
            return await RedirectResponse(self.redirect + scope["path"])(scope, receive, send)
        first = await receive()
        pending, answers = [first], []

        async def replay():
            return pending.pop() if pending else await receive()

        async def keep(message):
            answers.append(message)

        method = json.loads(first["body"] or "{}").get("method")
        if method == "ListTasks" and not self.can_list:
            return await Response(status_code=404)(scope, replay, send)
        await self.app(scope, replay, keep)
        if method in ("SendMessage", "message/send") or scope["path"].endswith(":send"):
            await self.answer.wait()
            if self.loses_answers:
                return await Response(status_code=502)(scope, replay, send)
        for message in answers:
            await send(message)
        return None

    async def execute(self, context, queue):
        from a2a.helpers import proto_helpers as make
        from a2a.server.tasks import TaskUpdater

        self.messages.append(text := context.get_user_input())
        if text == "hello":
            return await queue.enqueue_event(make.new_text_message("Hello."))
        if not context.current_task:
            await queue.enqueue_event(make.new_task_from_user_message(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if text in ("ask", "fail"):
            say = task.requires_input if text == "ask" else task.failed
            return await say(task.new_agent_message([make.new_text_part("Which language?")]))
        await task.start_work()
        if text == "wait":
            await self.finish.wait()
        parts = [make.new_text_part(f"Did {text}.")]
        if text == "files":
            parts += [make.new_data_part({"words": 2}), make.new_text_part(KEY["Authorization"])]
            parts += [make.new_raw_part(b"PK\0\xff" * 600_000, "application/zip", "big.zip")]
        await task.add_artifact(parts)
        return await task.complete()

    async def cancel(self, context, queue):
        from a2a.server.tasks import TaskUpdater

        self.cancelled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()


@pytest.fixture
async def remote(timings):
    timings.child_poll = 0.2
    async with AsyncExitStack() as stack:
        yield await Translator().start(stack)


def asking(*texts, name="remote"):
    return calling(*((name, {"input": text}) for text in texts))


async def test_the_card_names_the_tool_and_artifacts_come_back(rig, remote):
    tool = a2a_tool(
        remote.url, headers=lambda ctx: {"Authorization": ctx.context["who"] + "-secret"}
    )
    assert not remote.headers
    script = asking("files", "hello", "fail", name="The_Translator")
    run = await (await rig.serve(script, agent(tool))).start("Go", context={"who": "Bearer a-long"})
    response = await run.result()
    assert results_in(response) == [
        'Did files.\n{"words":2}\n[redacted]',
        "Hello.",
        "Error: The remote task failed. Which language?",
    ]
    assert [(file.name, len(file.data)) for file in response.files] == [("big.zip", 2_400_000)]
    assert rig.provider.requests[0].body["tools"][0]["description"] == "Translates."
    assert set(remote.headers) == {KEY["Authorization"].encode()}


def replying(request):
    if not request.tool_results:
        return Reply(calls=[ToolCall("remote", {"input": "ask"})])
    if len(found := re.findall(r'task_id=\W+([^"\\]+)', str(request.tool_results))) == 1 and (
        "Did" not in json.dumps(request.body)
    ):
        return Reply(calls=[ToolCall("remote", {"input": "French", "task_id": found[0]})])
    return "Done."


async def test_the_model_replies_to_the_same_task(rig, remote):
    handle = await rig.serve(replying, agent(a2a_tool(remote.url, name="remote")))
    question, answer = results_in(await handle.run("Go"))
    assert "needs input" in question and question.endswith("Which language?")
    assert (answer, remote.messages) == ("Did French.", ["ask", "French"])


@pytest.mark.parametrize("way", [("HTTP+JSON", "1.0"), ("JSONRPC", "0.3"), ("HTTP+JSON", "0.3")])
async def test_each_binding_and_release_takes_a_task_through_its_life(way):
    from perdure.agents.a2a.link import LinkError

    def saying(text, task_id=None):
        fields = {"agent": "a", "peer": "p", "run_id": "r", "message_id": text}
        return RemoteCall(**fields, text=text, task_id=task_id)

    async def settled(call):
        id = (await link.send(call)).id

        async def is_settled():
            task = await link.get(id)
            return task.contents and not (call.task_id and task.asked is not None)

        await eventually(is_settled)
        return await link.get(id)

    async with AsyncExitStack() as stack:
        remote = await Translator().start(stack, *way)
        link = await a2a_tool(remote.url).link(RunContext())
        assert await link.description() == "Translates."
        assert (await link.send(saying("hello"))).contents[0].text == "Hello."
        asking = await settled(saying("ask"))
        assert asking.asked is not None and asking.contents[1].text == "Which language?"
        assert await link.find(saying("ask")) == (asking.id if way[1] == "1.0" else None)
        text, data, _, file = (await settled(saying("files", asking.id))).contents
        assert (text.text, data.text) == ("Did files.", '{"words":2}')
        assert (file.name, file.data[:4], len(file.data)) == ("big.zip", b"PK\0\xff", 2_400_000)
        working = await link.send(saying("wait"))
        await link.cancel(working.id)
        assert "was cancelled" in (await link.get(working.id)).error
        for attempt in (lambda: link.get("nothing"), lambda: link.cancel(asking.id)):
            with pytest.raises(
                LinkError, match="refused|HTTP 4" if way == ("HTTP+JSON", "0.3") else "refused"
            ) as raised:
                await attempt()
            assert raised.value.is_final


async def test_only_the_conversation_that_was_asked_replies(rig, remote):
    handle = await rig.serve(asking("ask"), agent(a2a_tool(remote.url, name="remote")))
    first = await handle.start("Go")
    [id] = re.findall('task_id="(.+)"', results_in(await first.result())[0])
    rig.provider.script = calling(("remote", {"input": "French", "task_id": id}))
    [refusal] = results_in(await handle.run(f"Reply to {id}"))
    assert "doesn't wait for a reply" in refusal and remote.messages == ["ask"]

    rig.provider.script = lambda request: (
        "Done."
        if "Did French" in json.dumps(request.body)
        else Reply(calls=[ToolCall("remote", {"input": "French", "task_id": id})])
    )
    assert results_in(await handle.run("Reply", fork_from={"id": first.id})) == ["Did French."]


@pytest.mark.parametrize("background", [False, True])
async def test_a_cancel_reaches_a_task_that_waits_for_a_reply(rig, remote, background):
    def script(request):
        if "Which language?" in json.dumps(request.body):
            return Reply(calls=[ToolCall("ask_user", {"question": "Which?"})])
        return asking("ask")(request)

    tool = a2a_tool(remote.url, name="remote", background=background)
    run = await (await rig.serve(script, agent(tool, ask_user))).start("Go")
    await status_when(run, lambda status: status.pending_calls)
    await run.cancel()
    await eventually(lambda: remote.cancelled)


async def test_a_task_waits_while_a_caller_of_responses_runs_a_function(rig, remote):
    def script(request):
        if len(request.tool_results) == 1 and "Paris" not in json.dumps(request.body):
            return Reply(calls=[ToolCall("locate")])
        if "Did French" in (body := json.dumps(request.body)):
            return "Done."
        found = re.findall(r'task_id=\W+([^"\\]+)', body)
        reply = {"input": "French", "task_id": found[0]} if found else {"input": "ask"}
        return Reply(calls=[ToolCall("remote", reply)])

    await rig.serve(script, agent(a2a_tool(remote.url, name="remote")))
    settings = {"model": "agent", "tools": [{"type": "function", "name": "locate"}]}
    async with (
        serving(create_app(rig.client, open=True)) as url,
        openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="key") as client,
    ):
        first = await client.responses.create(input="Go", **settings)
        output = {"type": "function_call_output", "call_id": first.output[-1].call_id}
        second = await client.responses.create(
            input=[{**output, "output": "Paris"}], previous_response_id=first.id, **settings
        )
    assert (second.id, second.output_text) == (f"{first.id}_1", "Done.")
    assert remote.messages == ["ask", "French"] and not remote.cancelled


async def test_the_wait_shows_and_outlasts_a_rollover_and_its_worker(rig, remote, timings):
    timings.rollover_messages, timings.child_poll = 2, 1
    rig.provider.script = asking("wait")
    agents = agent(a2a_tool(remote.url, name="remote", headers=KEY))
    async with rig.worker(agents):
        run = await rig.client.agent("agent").start("Go")
        status = await status_when(run, lambda status: "A2A agent" in (status.waiting_for or ""))
        assert remote.url.removeprefix("http://") in status.waiting_for
        await eventually(lambda: len(remote.headers) > 2)
        for _ in range(3):
            await run.inject("Still there?")

        async def has_rolled_over():
            return len(await rig.histories(run.id)) > 1

        await eventually(has_rolled_over)
    async with rig.worker(agents):
        remote.finish.set()
        assert results_in(await run.result())[0] == "Did wait."
    assert remote.messages[0] == "wait" and not remote.cancelled


async def test_a_worker_killed_in_mid_send_does_not_send_again(rig, remote):
    remote.answer.clear()
    rig.provider.script = asking("work")
    tools = f"[a2a_tool({remote.url!r}, name='remote')]"
    process = await rig.spawn(f"agent = Agent('agent', model={agent().models[0]!r}, tools={tools})")
    run = await rig.client.agent("agent").start("Go")
    await eventually(lambda: remote.messages)
    await kill(process)
    await rig.serve(asking("work"), agent(a2a_tool(remote.url, name="remote")))
    assert (results_in(await run.result()), remote.messages) == (["Did work."], ["work"])


async def test_the_outcome_is_unknown_if_the_server_cannot_be_asked(rig, remote):
    remote.loses_answers, remote.can_list = True, False
    handle = await rig.serve(asking("work"), agent(a2a_tool(remote.url, name="remote")))
    [result] = results_in(await handle.run("Go"))
    assert "Outcome unknown" in result and remote.messages == ["work"]


async def test_a_timeout_and_a_cancel_in_mid_send_cancel_the_task(rig, remote):
    tools = a2a_tool(remote.url, name="brief", timeout=2), a2a_tool(remote.url, name="remote")
    handle = await rig.serve(asking("wait", name="brief"), agent(*tools))
    [result] = results_in(await handle.run("Go"))
    assert "timed out after 2 s. Its task was cancelled" in result and len(remote.cancelled) == 1

    rig.provider.script = asking("wait")
    remote.answer.clear()
    run = await handle.start("Go")
    await eventually(lambda: len(remote.messages) == 2)
    await run.cancel()
    with pytest.raises(RunError):
        await run.result()
    remote.answer.set()
    await eventually(lambda: len(remote.cancelled) == 2)


@pytest.mark.parametrize("way", ["card", "redirect"])
async def test_nothing_goes_to_another_server(rig, remote, way):
    async with AsyncExitStack() as stack:
        other = await Translator().start(stack)
        if way == "card":
            remote.card.supported_interfaces[0].url = f"{other.url}/rpc"
        else:
            remote.redirect = other.url
        tool = a2a_tool(remote.url, name="remote", headers=KEY)
        [result] = results_in(await (await rig.serve(asking("work"), agent(tool))).run("Go"))
    assert "The message was not sent" in result and "server" in result
    assert remote.headers and not other.headers


async def test_an_agent_behind_our_gateway_asks_and_is_answered(rig, timings):
    timings.child_poll = 0.2

    def script(request):
        if request.body["tools"][0]["name"] != "ask_user":
            return replying(request)
        question = ToolCall("ask_user", {"question": "Which language?"})
        return "Did it." if request.tool_results else Reply(calls=[question])

    async with serving(create_app(rig.client, open=True)) as url:
        caller = agent(a2a_tool(f"{url}/agents/expert", name="remote"))
        handle = await rig.serve(script, caller, agent(ask_user, name="expert"))
        question, answer = results_in(await handle.run("Go"))
    assert "Which language?" in question and answer == "Did it."


def test_mistakes_are_reported_at_declaration():
    with pytest.raises(ValueError, match="URL"):
        a2a_tool("localhost")
    with pytest.raises(TypeError, match="no setting 'retries'"):
        a2a_tool("http://127.0.0.1", retries=1)
    with pytest.raises(TypeError, match="can't be optional"):
        agent(optional_tools=[a2a_tool("http://127.0.0.1")])
