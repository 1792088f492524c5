"""A loop over a stream never ends normally with text that was withdrawn."""

import copy
import pickle

import pytest

from perdure import (
    AgentResponse,
    AgentResponseUpdate,
    Content,
    Message,
    PerdureError,
    ResponseStream,
)
from perdure.protocol.response import Fold
from perdure.protocol.updates import RunEvent
from perdure.testing import Reply


def said(text, id="a", merge_mode="append"):
    contents = [Content.from_text(text)] if text else []
    return AgentResponseUpdate(
        message_id=id, role="assistant", contents=contents, merge_mode=merge_mode
    )


def event(type, **fields):
    return AgentResponseUpdate(event=RunEvent(type=type, **fields))


START, END = event("start"), event("end", kind="completed")
WITHDRAWAL, ANSWER = said("", merge_mode="replace"), said("48", "b")
WITHDRAWING = {
    "retry": [START, said("480"), WITHDRAWAL, ANSWER, END],
    "transform": [START, said("480"), said("48", merge_mode="replace"), END],
    "reset": [START, said("480"), START, ANSWER, END],
    "no end event": [said("480"), WITHDRAWAL, ANSWER],
}
HARMLESS = {
    "plain": [START, said("4"), said("8"), END],
    "a draft without text": [START, said(""), WITHDRAWAL, ANSWER, END],
    "a draft that was never published": [START, WITHDRAWAL, ANSWER, END],
    "a whole message from a tidied log": [START, said("48", merge_mode="replace"), END],
}


def stream_of(updates, **settings):
    async def source():
        for update in updates:
            yield update

    async def response():
        return AgentResponse.from_updates(updates)

    return ResponseStream(source(), response, **settings)


async def join(stream):
    return "".join([update.text async for update in stream])


async def join_as_strings(stream):
    return "".join([f"{update}" async for update in stream])


async def join_contents(stream):
    return "".join([c.text async for update in stream for c in update.contents if c.type == "text"])


async def look_only_for_calls(stream):
    assert not [c async for update in stream for c in update.contents if c.type == "function_call"]
    return (await stream.get_final_response()).text


async def join_until_the_end_event(stream):
    text = ""
    async for update in stream:
        if update.event and update.event.type == "end":
            break
        text += update.text
    return text


async def fold_afterwards(stream):
    return AgentResponse.from_updates([update async for update in stream]).text


async def fold_and_measure(stream):
    fold, length = Fold(), 0
    async for update in stream:
        length += len(update.text)
        fold.add(update)
    return fold.response().text


async def fold_by_hand(stream):
    texts = {}
    async for update in stream:
        if update.event and update.event.type == "start":
            texts.clear()
        kept = "" if update.merge_mode == "replace" else texts.get(update.message_id, "")
        texts[update.message_id] = kept + update.text
    return "".join(texts.values())


async def forward_as_json(stream):
    sent = [(update.text, update.to_dict()) async for update in stream]
    return Fold(AgentResponseUpdate(**data) for _, data in sent).response().text


async def last_snapshot(stream):
    return [so_far.text async for so_far in stream.snapshots()][-1]


async def join_buffered(stream):
    return await join(stream.buffer_updates())


async def read_text_only_in_a_gate(stream):
    gated = stream.with_update_gate(lambda update: print(update.text))
    return await fold_afterwards(gated)


@pytest.mark.parametrize("loop", [join, join_as_strings, join_contents, join_until_the_end_event])
@pytest.mark.parametrize("name", WITHDRAWING)
async def test_a_loop_that_kept_withdrawn_text_raises(name, loop):
    stream = stream_of(WITHDRAWING[name])
    with pytest.raises(PerdureError, match=r"withdrawn: .*get_final_response.*snapshots"):
        await loop(stream)
    assert (await stream.get_final_response()).text == "48"


@pytest.mark.parametrize(
    "loop",
    [
        fold_afterwards,
        fold_and_measure,
        fold_by_hand,
        forward_as_json,
        last_snapshot,
        join_buffered,
        look_only_for_calls,
        read_text_only_in_a_gate,
    ],
)
@pytest.mark.parametrize("name", WITHDRAWING)
async def test_a_loop_that_heeds_withdrawals_gets_the_answer(name, loop):
    assert await loop(stream_of(WITHDRAWING[name])) == "48"


@pytest.mark.parametrize("name", HARMLESS)
async def test_a_plain_loop_ends_normally_if_no_text_was_withdrawn(name):
    assert await join(stream_of(HARMLESS[name])) == "48"


async def test_a_fold_that_ignores_a_reset_raises():
    with pytest.raises(PerdureError, match="withdrawn"):
        async for update in stream_of(WITHDRAWING["reset"]):
            assert update.merge_mode == "append" and update.text in ("", "480", "48")


async def test_a_resumed_loop_learns_that_its_earlier_text_was_withdrawn():
    rest = [WITHDRAWAL, ANSWER, END]
    with pytest.raises(PerdureError, match="withdrawn"):
        await join(stream_of(rest, resumed=True))
    assert await fold_by_hand(stream_of(rest, resumed=True)) == "48"


async def test_a_resumed_loop_that_saw_the_run_start_has_no_earlier_text():
    assert await join(stream_of([START, WITHDRAWAL, ANSWER, END], resumed=True)) == "48"


async def test_a_sub_agents_withdrawn_text_counts_only_if_it_was_read():
    inner = [event("sub_agent_update", run_id="sub", update=u) for u in WITHDRAWING["retry"]]
    updates = [START, said("4"), *inner, said("8"), END]
    assert await join(stream_of(updates)) == "48"
    with pytest.raises(PerdureError, match="withdrawn"):
        [u.event.update.text async for u in stream_of(updates) if u.event and u.event.update]


async def test_the_end_event_follows_the_error():
    stream = stream_of(WITHDRAWING["retry"])
    with pytest.raises(PerdureError, match="withdrawn"):
        await join(stream)
    assert [update async for update in stream] == [END]


async def test_a_delivered_update_behaves_like_any_other():
    [update] = [update async for update in stream_of([ANSWER])]
    copies = [copy.deepcopy(update), update.model_copy(), pickle.loads(pickle.dumps(update))]
    assert [update, *copies] == [ANSWER] * 4 == [*copies, update]
    assert [each.text for each in copies] == ["48"] * 3
    assert (repr(update), update.to_json()) == (repr(ANSWER), ANSWER.to_json())
    assert Message("assistant", update.contents).to_json() == Message("assistant", "48").to_json()
    assert AgentResponse.from_updates([update]) == AgentResponse.from_updates([ANSWER])


async def test_once_a_drafts_text_was_read_its_later_tokens_are_not_copied():
    tokens = [said("4"), said("8"), said("0")]
    delivered = [update async for update in stream_of(tokens) if update.text]
    assert [a is b for a, b in zip(delivered, tokens, strict=True)] == [False, True, True]


async def test_the_usual_loop_stays_live_and_raises_after_a_retry(rig):
    script = [Reply("The total is 480 and ", fault="cut", delay=0.05), "It is 48."]
    agent = await rig.serve(script)
    stream, printed = agent.run("Total?", stream=True), []
    with pytest.raises(PerdureError) as caught:
        async for update in stream:
            printed.append(update.text)
    assert caught.value.kind == "withdrawn"
    assert "".join(printed).startswith("The total")
    assert (await stream.get_final_response()).text == "It is 48."

    with pytest.raises(PerdureError, match="withdrawn"):
        await join_until_the_end_event(rig.client.follow(stream.run.id))
