import itertools
import json

import pytest

from perdure import Middleware, RunError, tool
from perdure.store import conversations, transcript_cache
from perdure.testing import Fault, Reply, ToolCall
from support import agent, assert_folds_to, collect, events, on_both_stores

WINDOW = 20_000
OVERFLOW = Fault(400, "context_length_exceeded")


@tool
async def page(number: int, size: int = 300) -> str:
    return f"{number:04} " * (size // 5)


class SmallModel:
    """Refuses a request of more than WINDOW characters."""

    def __init__(self, rig, steps, size=300):
        self.rig, self.steps, self.size = rig, steps, size
        self.numbers, self.overflows, self.summarised = itertools.count(), 0, ""

    def __call__(self, request):
        self.rig.provider.requests[:-1] = []
        if len(json.dumps(request.body)) > WINDOW:
            self.overflows += 1
            return OVERFLOW
        if not request.tools:
            self.summarised += request.user_texts[0]
            return "I have read some pages."
        if (number := next(self.numbers)) == self.steps:
            return "Done."
        return Reply(
            calls=[ToolCall("page", {"number": number, "size": self.size})], reasoning="Hm"
        )


@pytest.mark.timeout(900)
@pytest.mark.slow
async def test_2000_steps_fit_a_small_context_window(rig):
    model = SmallModel(rig, 2000)
    run = await (await rig.serve(model, agent(page))).start("Read it all")
    assert (await run.result()).answer == "Done."
    assert model.overflows > 20
    task, summary = rig.provider.requests[-1].user_texts
    assert task == "Read it all" and summary.endswith("I have read some pages.")
    results = [m.contents[0].result[:4] for m in await run.transcript() if m.role == "tool"]
    assert results == [f"{number:04}" for number in range(2000)]


@pytest.mark.slow
async def test_a_known_window_is_never_overflowed(rig):
    model = SmallModel(rig, 40, size=1000)
    run = await (await rig.serve(model, agent(page, context_window=2500))).start("Read it all")
    updates, response = await collect(run.stream()), await run.result()
    assert events(updates, "compaction") and not model.overflows
    seen = model.summarised + str(rig.provider.requests[-1].tool_results)
    assert all(f"{number:04} " in seen for number in range(40))
    assert_folds_to(updates, response)


async def test_a_message_larger_than_the_window_is_summarised_in_pieces(rig):
    model = SmallModel(rig, 0)
    handle = await rig.serve(model, agent(page))
    with pytest.raises(RunError, match="context_overflow"):
        await handle.run("0000 " * 20_000, session=rig.task_queue)
    assert (await handle.run("Go on", session=rig.task_queue)).answer == "Done."
    assert model.summarised.count("0000") > 19_900


async def test_input_larger_than_the_window_fails_its_run_and_not_the_session(rig):
    handle = await rig.serve(SmallModel(rig, 0), agent(page))
    with pytest.raises(RunError, match="context_overflow"):
        await handle.run("word " * WINDOW, session=rig.task_queue)
    assert (await handle.run("Sorry", session=rig.task_queue)).answer == "Done."
    assert rig.provider.requests[-1].user_texts[-1] == "Sorry"


async def test_compaction_can_be_switched_off(rig):
    handle = await rig.serve(SmallModel(rig, 1, 30_000), agent(page, compaction=False))
    with pytest.raises(RunError, match="context_overflow"):
        await handle.run("Read it")


@pytest.mark.slow
@pytest.mark.parametrize("by", ["session", "fork_from"])
async def test_a_session_of_one_step_turns_compacts_before_it_overflows(rig, by):
    sizes, place = [], rig.task_queue if by == "session" else None

    def script(request):
        if (request.instructions or "").startswith("Summarise"):
            return "A summary"
        sizes.append(len(json.dumps(request.body)) // 4)
        return Reply(["word " * 200])

    handle = await rig.serve(script, agent(context_window=2000))
    for turn in range(12):
        response = await handle.run(f"Turn {turn} " + "x " * 200, **{by: place})
        assert response.text == "word " * 200
        place = place if by == "session" else response.head
    assert len(sizes) == 12
    assert max(sizes) < 2400 < sum(sizes) / 4


class Instructions(Middleware):
    """Records the instructions of each model call."""

    def __init__(self):
        self.seen = []

    async def model(self, ctx, request, next):
        self.seen.append(request.instructions)
        async for update in next(request):
            yield update


async def test_summaries_have_their_own_model_instructions_and_price(rig):
    def script(request):
        if request.model == "cheap":
            return "A summary"
        return Reply(calls=[ToolCall("page", {"number": 1})]) if len(seen) == 1 else "Done."

    recorder = Instructions()
    seen = recorder.seen
    settings = {"model": "openai:cheap", "instructions": "Keep the numbers."}
    own = agent(page).models[0]
    prices = {"openai:cheap": {"input": 1e6, "output": 1e6}, own: {"input": 0, "output": 0}}
    reader = agent(page, compaction=settings, context_window=10, prices=prices, middleware=recorder)
    run = await (await rig.serve(script, reader)).start("Read it")
    assert (await run.result()).answer == "Done."
    _, summary, last = rig.provider.requests
    assert (summary.model, summary.instructions) == ("cheap", "Keep the numbers.")
    assert last.model != "cheap" and "A summary" in last.user_texts[-1]
    assert seen[1] == "Keep the numbers."
    assert (await run.status()).cost >= len(summary.user_texts[0]) // 4


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("openai:cheap", "True, False or a mapping"),
        ({"modle": "openai:cheap"}, "not 'modle'"),
        ({"model": 3}, "model must be a name"),
        ({"instructions": ["Be brief."]}, "must be a string"),
    ],
)
def test_a_wrong_compaction_setting_is_named(setting, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        agent(compaction=setting)


@pytest.mark.slow
@on_both_stores
async def test_a_step_loads_only_the_window_of_a_conversation_that_the_cache_has_lost(
    rig, monkeypatch
):
    loaded, seen = [], {}

    def select_chain(*arguments, **named):
        loaded.append(len(rows := conversations.select_chain(*arguments, **named)))
        return rows

    def script(request):
        if len(json.dumps(request.body)) > WINDOW:
            return OVERFLOW
        if not request.tools:
            return "A summary"
        seen[session] = request.user_texts
        return "Done."

    history = [{"role": "user", "content": f"Message {number}"} for number in range(1000)]
    sessions = [f"{rig.task_queue}-{name}" for name in ("evicted", "cached")]
    handle = await rig.serve(script, agent(page), cache_mb=0)
    for session in sessions:
        await handle.run(history, session=session, add_only=True)
        await handle.run("First", session=session)
        await handle.run("Second", session=session)

    # The cache keeps only the latest conversation, which is the second session's.
    monkeypatch.setattr(transcript_cache, "select_chain", select_chain)
    for session in reversed(sessions):
        await handle.run("Third", session=session)
    assert 0 < max(loaded) < 10
    evicted, cached = (seen[session] for session in sessions)
    assert evicted == cached and evicted[-3:] == ["First", "Second", "Third"]
    assert len(await rig.client.get_run(sessions[0]).transcript()) > 1000
