"""Failures at OpenAI's APIs that show only in a whole run."""

import pytest

from perdure import RunError, tool
from perdure.testing import Raw, Reply, ToolCall
from support import agent, collect, events

both = pytest.mark.parametrize("model", ["openai:scripted", "openai-chat:scripted"])
ONCE = {"retry": {"max_retries": 0}}


@pytest.fixture
def counted():
    @tool
    def count(n: int) -> int:
        count.seen.append(n)
        return n

    count.seen = []
    return count


async def test_a_call_with_invalid_arguments_goes_back_with_all_its_fields(rig, counted):
    call = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "count"}
    call |= {"arguments": '{"n":"x"}', "namespace": "crm", "async": False, "invented": [1]}
    served = await rig.serve([Reply(items=[call], reasoning=""), "Sorry"], agent(counted))
    assert (await served.run("Count")).answer == "Sorry"
    _, reasoning, sent, result = rig.provider.requests[-1].body["input"]
    assert (reasoning["summary"], sent, counted.seen) == ([], call, [])
    assert result["output"].startswith("Error")


@both
async def test_a_call_that_was_cut_off_is_not_run(rig, counted, model):
    cut = Reply(calls=[ToolCall("count", '{"n":1}')], finish_reason="length")
    served = await rig.serve([cut], agent(counted, model=model))
    with pytest.raises(RunError, match="cut_off"):
        await served.run("Count")
    assert counted.seen == []


@both
async def test_silence_is_retried_and_endless_pings_time_out(rig, model):
    script = [Reply("a", fault="stall"), "Done", Reply("a", fault="pings")]
    served = await rig.serve(script, agent(model=model))
    stream = served.run("Hi", stream=True, options={"idle_timeout": 0.5})
    assert [event.kind for event in events(await collect(stream), "retry")] == ["timeout"]
    with pytest.raises(RunError, match=r"longer than the timeout of 0\.5 s"):
        await served.run("Hi", options={**ONCE, "timeout": 0.5})


async def test_pings_keep_a_slow_answer_alive(chat):
    answer = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}
    slow = Raw([*[b": ping\n\n"] * 30, answer], delay=0.05)
    assert (await chat.ask(slow, options={"idle_timeout": 1})).text == "Hi"


async def test_a_hosted_tools_credentials_stay_on_the_worker(rig):
    mcp = {"type": "mcp", "server_label": "crm", "server_url": rig.provider.url}
    mcp |= {"headers": {"X-Key": "canary-token"}, "defer_loading": True}
    found = {"type": "tool_search_output", "id": "tso_1", "tools": [mcp]}
    served = await rig.serve([Reply("Ok", items=[found])], agent(mcp))
    run = await served.start("Hi", id=rig.task_queue)
    updates = await collect(run.stream())
    assert (await run.result()).answer == "Ok"
    assert rig.provider.requests[0].body["tools"][0] == mcp
    seen = [update.to_json() for update in updates]
    seen += [e.SerializeToString() for h in await rig.histories(rig.task_queue) for e in h.events]
    seen += [file.read_bytes() for file in rig.folder.glob("store.db*")]
    assert not any(b"canary-token" in data for data in seen)
