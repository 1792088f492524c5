"""The projection and the encoders, as tables."""

from datetime import timedelta

import pytest
from ai_client import replay

from perdure import AgentResponseUpdate, Content, Message, PerdureError
from perdure.gateway.ai_sdk.listing import _title
from perdure.gateway.threads.follow import turn_events
from perdure.gateway.threads.projection import PlainText, Projection
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.updates import RunEvent
from perdure.protocol.values import now


def said(id, *contents, role="assistant", **fields):
    contents = Message(role, contents).contents
    return AgentResponseUpdate(message_id=id, role=role, contents=contents, **fields)


def event(type, *contents, **fields):
    return AgentResponseUpdate(event=RunEvent(type=type, **fields), contents=list(contents))


FINAL = said("a", "One", finish_reason="stop")
RETRIED = [said("x", "Wrong"), said("x", merge_mode="replace"), FINAL]
REPEATED = [FINAL, event("start"), FINAL]
REWRITTEN = [FINAL, event("start"), said("b", "Two", finish_reason="stop")]


@pytest.mark.parametrize(
    ("updates", "takes_back", "expected"),
    [
        (RETRIED, "nothing", "StepDone Ended"),
        (RETRIED, "drafts", "Delta Withdrawn Delta StepDone Ended"),
        (REPEATED, "drafts", "Delta StepDone Ended"),
        (REWRITTEN, "nothing", "StepDone stream_rewritten"),
        (REWRITTEN, "drafts", "Delta StepDone stream_rewritten"),
        (REWRITTEN, "steps", "Delta StepDone Restarted Delta StepDone Ended"),
        ([said("a", "Half"), event("end", kind="cancelled")], "nothing", "cancelled"),
    ],
)
async def test_a_client_gets_only_what_it_can_take_back(updates, takes_back, expected):
    events = [each async for each in turn_events(replay(updates), takes_back)]
    names = [e.error.kind if getattr(e, "error", None) else type(e).__name__ for e in events]
    assert " ".join(names) == expected


@pytest.mark.parametrize(
    ("updates", "takes_back", "sent", "error"),
    [
        (RETRIED, "nothing", "One", None),
        (RETRIED, "drafts", "Wrong", "stream_rewritten"),
        ([said("a", "On"), said("a", "One", merge_mode="replace")], "drafts", "One", None),
        ([said("a", "Half"), event("end", kind="auth")], "drafts", "Half", "auth"),
    ],
)
async def test_plain_text_never_passes_withdrawn_text_off(updates, takes_back, sent, error):
    plain, text, kind = PlainText(), "", None
    try:
        for each in [each async for each in turn_events(replay(updates), takes_back)]:
            text += plain.add(each)
    except PerdureError as failure:
        kind = failure.kind
    assert (text, kind) == (sent, error)


@pytest.mark.parametrize(("age", "left"), [(0, 30), (12.5, 18), (31, 0), (-60, 30)])
def test_a_wait_has_the_time_that_is_left(age, left):
    retry = event("retry", delay=30)
    retry.created_at = now() - timedelta(seconds=age)
    [notice] = Projection("nothing").add(retry)
    assert notice.event.delay == left


X, Y = (Content.from_function_call(id, "tool") for id in "xy")
STEP = [
    said("a", X, Y, finish_reason="tool_calls"),
    said("a-0", Content.from_function_approval_request("x", X), role="tool"),
    said("a-1", role="tool"),
]
LATE = Content.from_function_approval_request("again_1", Y)
SUB_AGENT = [
    event("sub_agent_started", run_id="sub", call_id="y"),
    event("approval", run_id="sub", approval=PendingApproval(call_id="1.z", name="tool")),
]


@pytest.mark.parametrize(
    ("updates", "waiting", "expected"),
    [
        ([], ["x"], False),
        ([said("a-1", Content.from_function_result("y", "ok"), role="tool")], ["x"], True),
        ([event("pending_call", call=PendingCall(call_id="y", name="tool"))], ["x", "y"], True),
        ([event("pending_call", call=PendingCall(call_id="y", name="tool"))], ["y"], False),
        (SUB_AGENT, ["x", "1.z"], True),
        (SUB_AGENT, ["x"], False),
        (
            [event("approval", LATE, approval=PendingApproval(call_id="again_1", name="tool"))],
            ["x", "again_1"],
            True,
        ),
    ],
)
def test_a_step_is_at_rest_when_each_call_has_ended_or_waits(updates, waiting, expected):
    projection = Projection("nothing")
    for update in [*STEP, *updates]:
        list(projection.add(update))
    assert (projection.may_wait, projection.calls.are_at_rest(waiting)) == (True, expected)
    assert projection.calls.are_at_rest(waiting, in_line=2)


def test_a_chat_that_begins_with_files_has_their_names_as_its_title():
    files = [Content.from_data(b"a", "text/plain", name=name) for name in ("a.txt", "b.txt")]
    assert _title(Message("user", files)) == "a.txt, b.txt"
    assert _title(Message("user", [*files, " Read\nthese"])) == "Read these"
