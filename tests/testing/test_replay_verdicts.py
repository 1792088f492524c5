"""A replay's verdict is true, and no model is sent what a hook has hidden."""

from dataclasses import replace

import pytest
from test_replay import calls, exported, live

from perdure import AgentResponseUpdate, Content, Message, Middleware
from perdure.replay import hiding
from perdure.testing import Reply, ToolCall, replay
from perdure.tools import handoff
from support import agent

CARD = "4111-1111"


class Footer(Middleware):
    def __init__(self, text=" (AI)"):
        self.text = text

    async def model(self, ctx, request, call_next):
        async for update in call_next(request):
            yield update
        yield AgentResponseUpdate(contents=[Content.from_text(self.text)])


class Redact(Middleware):
    def __init__(self, *secrets):
        self.secrets = list(secrets)

    def clean(self, text):
        for secret in self.secrets:
            text = text.replace(secret, "[x]")
        return text


class OfInput(Redact):
    async def input(self, ctx, message):
        return "User: " + self.clean(message.text)


class OfResults(Redact):
    async def tool(self, ctx, call, call_next):
        result = await call_next(call)
        result["card"] = self.clean(result["card"])
        return result


class OfRequests(Redact):
    async def model(self, ctx, request, call_next):
        messages = [Message(m.role, self.clean(m.text)) for m in request.messages]
        async for update in call_next(replace(request, messages=messages)):
            yield update


class OfAnswers(Redact):
    async def model(self, ctx, request, call_next):
        text = "".join([update.text async for update in call_next(request)])
        yield AgentResponseUpdate(contents=[Content.from_text(self.clean(text) + "!")])


def look() -> dict:
    return {"card": CARD}


@pytest.mark.parametrize(
    ("sent", "is_revealed"),
    [
        ("I am [x], and my word is [x]", False),
        ("Name: Ada", True),
        ("my word is swordfish", True),
        ("We sell swordfish today", False),
    ],
)
def test_what_counts_as_sending_a_hidden_word(sent, is_revealed):
    shown = hiding.words_in([Message("user", "I am [x], and my word is [x]")])
    hidden = hiding.hidden_in([Message("user", "I am Ada, and my word is swordfish")], shown)
    assert hiding.reveals([Message("user", sent)], hidden, ()) == is_revealed


def test_a_mask_keeps_hidden_words_apart():
    mask = hiding.mask_for({"Ada", "Bob"})
    assert mask(r"Ada, Bob,\nAda, Adam") == r"[hidden 1], [hidden 2],\n[hidden 1], Adam"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "then", "now", "if_removed", "if_changed"),
    [
        (Footer, " (AI)", " (bot)", "its answer", "its answer"),
        (OfInput, CARD, "other", "OfInput is gone", "can't be checked: OfInput has changed"),
        (OfResults, CARD, "other", "OfResults is gone", "can't be checked: OfResults has changed"),
        (OfAnswers, CARD, "other", "OfAnswers is gone", "can't be checked: OfAnswers has changed"),
    ],
)
async def test_a_hook_passes_only_while_it_is_unchanged(
    rig, kind, then, now, if_removed, if_changed
):
    script = [calls(("look", {})), f"It is {CARD}"][kind is OfAnswers :]
    run = await (await rig.serve([*script], agent(look, middleware=kind(then)))).start(CARD)
    await run.result()
    recording, path = await exported(rig, run.id)

    await replay(path, agent(look, middleware=kind(then)))
    assert not (await live(rig, recording, script, agent(look, middleware=kind(then)))).difference
    for middleware, complaint in (([], if_removed), (kind(now), if_changed)):
        with pytest.raises(AssertionError, match=complaint):
            await replay(path, agent(look, middleware=middleware))


@pytest.mark.slow
async def test_no_model_is_sent_what_a_hook_hid_then_or_hides_now(rig):
    hides = agent(name="hides", middleware=OfRequests("Ada"))
    handle = await rig.serve(
        [calls(("look", {})), f"Bob has {CARD}", "Yes", "Hi"], agent(look), hides
    )
    await handle.run("I am Bob", session=rig.task_queue)
    await handle.run("Is Bob here?", session=rig.task_queue)
    recording, path = await exported(rig, rig.task_queue)
    run = await rig.client.agent("hides").start("I am Ada")
    await run.result()

    today = agent(look, middleware=[OfInput("Bob"), OfResults(CARD)])
    report = await live(rig, recording, ["Yes"], today)
    sent = str(rig.provider.requests[-1].body)
    assert (report.difference, "Bob" in sent, "4111" in sent) == (None, False, False)
    with pytest.raises(AssertionError, match="differs in its messages"):
        await replay(path, today)

    recording, _ = await exported(rig, run.id)
    assert not (await live(rig, recording, ["Hi"], hides)).difference
    report = await live(rig, recording, ["Hi"], agent(name="hides"))
    assert report.difference.subject == "hooks"
    assert not any("Ada" in str(request.body) for request in rig.provider.requests)


@pytest.mark.slow
async def test_sub_agents_are_replayed_at_any_depth_and_in_the_background(rig):
    def team(rule):
        policy = agent(name="policy", instructions=rule)
        return agent(agent(policy, name="clerk").as_tool(background=True))

    def script(request):
        if request.instructions:
            return request.instructions
        if request.tool_results:
            return "Done"
        return Reply(
            calls=[ToolCall("clerk" if "clerk" in request.tools else "policy", {"input": "?"})]
        )

    run = await (await rig.serve(script, team("allow"))).start("Refund")
    await run.result()
    recording, path = await exported(rig, run.id)

    await replay(path, team("allow"))
    with pytest.raises(AssertionError, match="of the sub-agent policy differs in its instructions"):
        await replay(path, team("deny"))
    report = await live(rig, recording, script, team("deny"))
    assert (report.difference.sub_agent, report.difference.replayed) == ("policy", '"deny"')
    assert report.replayed.steps == report.whole_run.steps > len(recording.steps)

    recording.steps[0].sub_agents.clear()
    assert (await live(rig, recording, script, team("allow"))).difference.is_unknown


@pytest.mark.slow
async def test_a_handoff_to_another_agent_differs(rig):
    def front(target):
        return agent(handoff(agent(name=target), name="next", description="Pass it on."))

    run = await (await rig.serve([calls(("next", {})), "Hello"], front("sales"))).start("Hi")
    await run.result()
    _, path = await exported(rig, run.id)
    await replay(path, front("sales"))
    with pytest.raises(AssertionError, match="hands off to billing"):
        await replay(path, [front("billing"), agent(name="sales")])
