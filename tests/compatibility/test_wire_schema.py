import json

import pytest
from jsonschema import Draft202012Validator

from compatibility import SCHEMA
from compatibility.histories import HISTORIES, load
from compatibility.scenarios import calling, lookup, refund
from perdure import PerdureError
from perdure.protocol.requests import parse
from perdure.protocol.schema import RETURNED, SENT, wire_schema
from perdure.testing import Fault, Reply
from support import agent, collect, waiting

PUBLISHED = json.loads(SCHEMA.read_text("utf-8"))
TEXT, USER = {"type": "text", "text": "Hi"}, {"role": "user", "content": "Hi"}
PDF = {"type": "data", "uri": "JVBERi0=", "name": "a.pdf"}
INPUTS = ["Hi", TEXT, PDF, USER, ["Hi", TEXT, USER], {"role": "user", "contents": ["Hi", PDF]}]
INPUTS += [{"role": "user", "content": TEXT}]
BAD_INPUTS = [7, [["Hi"]], {"role": "user"}, {"type": "text"}, {"text": "Hi"}]
BAD_INPUTS += [USER | {"role": "robot"}, USER | {"contents": "Hi"}]
BAD_INPUTS += [
    {"role": "user", "contents": "Hi", "nmae": "x"},
    USER | {"message_id": "1", "nmae": "x"},
]
RETRY = {"max_retries": 2, "policy": {"any": ["network_error", {"http_status": [429]}]}}
GOOD = [
    *(("start", {"agent": "a", "input": input}) for input in INPUTS),
    *(("inject", {"input": input, "mode": "queue", "id": "1"}) for input in INPUTS),
    *(("inject", bare) for bare in ("Hi", USER, ["Hi", TEXT])),
    *(("start", {"agent": "a", "tools": t}) for t in ("x", {"type": "web_search"}, ["x", "y"])),
    *(("start", {"agent": "a", "fork_from": point}) for point in ("m1", {"id": "r", "step": 0})),
    ("start", dict.fromkeys(SENT["start"].model_fields) | {"agent": "a"}),
    ("start", {"agent": "a", "options": {"retry": RETRY}, "limits": {"max_cost": 1}}),
    ("approve", {"call_id": "c", "approved": True, "arguments": {"order": 8}, "by": "me"}),
    ("approve", {"call_id": "c", "approved": True, "remember": "session"}),
    *(("respond", {"call_id": "c", "result": result}) for result in (None, 7, ["Hi", PDF])),
    ("respond", {"call_id": "c", "result": None, "error": "Shut"}),
    ("resume", {"options": {"model": "openai:other"}}),
    ("read", {"id": "a", "run": "b", "of": "transcript"}),
]
BAD = [
    *(("start", {"agent": "a", "input": input}) for input in BAD_INPUTS),
    ("start", {}),
    ("start", {"agent": "a", "inptu": "Hi"}),
    ("start", {"agent": "a", "options": {"temprature": 1}}),
    ("start", {"agent": "a", "limits": {"max_steps": 0}}),
    ("inject", {"input": "Hi", "mode": "now"}),
    ("approve", {"call_id": "c", "approved": "yes"}),
    ("respond", {"call_id": "c"}),
    ("respond", {"call_id": "c", "result": 7, "error": "Shut"}),
]


def validator(name):
    return Draft202012Validator({**PUBLISHED, "$ref": f"#/$defs/{name}"})


@pytest.mark.slow
def test_the_published_schema_is_that_of_the_types():
    Draft202012Validator.check_schema(PUBLISHED)
    assert wire_schema() == PUBLISHED, "run `make record`"


@pytest.mark.parametrize(("name", "payload"), GOOD)
def test_it_accepts_what_a_run_accepts(name, payload):
    parse(SENT[name], payload)
    validator(name).validate(payload)


@pytest.mark.parametrize(("name", "payload"), BAD)
def test_it_refuses_what_a_run_refuses(name, payload):
    with pytest.raises(PerdureError):
        parse(SENT[name], payload)
    assert not validator(name).is_valid(payload)


def public_payloads(history):
    """What callers sent to a workflow and got from it, by its name in the schema."""
    started = history.events[0].workflow_execution_started_event_attributes
    is_run, update = started.workflow_type.name == "AgentRun", {}
    if is_run and not (started.continued_execution_run_id or started.parent_workflow_namespace):
        yield "start", started.input
    if started.workflow_type.name == "AgentRunRemote":
        return  # Only a run starts it, and reads its result.
    if started.workflow_type.name == "AgentJob":
        if not started.continued_execution_run_id:
            yield "job", started.input
        return
    if is_turn := started.workflow_type.name == "AgentRunTurn":
        yield "turn", started.input
    for event in history.events:
        signal = event.workflow_execution_signaled_event_attributes
        accepted = event.workflow_execution_update_accepted_event_attributes.accepted_request
        completed = event.workflow_execution_update_completed_event_attributes
        if signal.signal_name in SENT:
            yield signal.signal_name, signal.input
        if name := accepted.input.name:
            update[accepted.meta.update_id] = name
            yield {"send": "inject", "decide": "approve"}.get(name, name), accepted.input.args
        if name := update.get(completed.meta.update_id):
            yield "page" if name == "read" else f"{name}_receipt", completed.outcome.success
        result = event.workflow_execution_completed_event_attributes.result
        yield "turn_result" if is_turn else "result", result


@pytest.mark.slow
def test_it_accepts_the_payloads_of_saved_histories():
    seen = set()
    for history in (history for file in HISTORIES.glob("*/*.json") for history in load(file)):
        for name, found in public_payloads(history):
            for payload in (payload for payload in found.payloads if payload.data):
                validator(name).validate(json.loads(payload.data))
                seen.add(name)
    assert seen == {*SENT, *RETURNED} - {"status", "update", "job_status", "job_item"}


@pytest.mark.slow
@pytest.mark.parametrize("length", [2, 500_000])
async def test_it_accepts_what_a_run_returns(rig, length):
    answer = Reply(["x" * length], reasoning="Hm")
    await rig.serve([Fault(503), calling("lookup", "refund"), answer], agent(lookup, refund))
    handle = await rig.start_json({"agent": "agent", "input": ["Hi", PDF]})
    run = rig.client.get_run(handle.id)
    [asked] = (await waiting(run)).pending_approvals
    validator("status").validate(await handle.query("status"))
    receipt = await handle.execute_update("send", USER)
    validator("send_receipt").validate(receipt)
    receipt = await handle.execute_update("decide", {"call_id": asked.call_id, "approved": True})
    validator("decide_receipt").validate(receipt)

    result = await handle.result()
    assert ("truncated" in result) == (length > 2)
    validator("result").validate(result)
    validator("status").validate(await handle.query("status"))
    for update in await collect(rig.remote.get_run(handle.id).stream()):
        validator("update").validate(update.to_dict())
