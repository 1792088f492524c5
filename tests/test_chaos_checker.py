"""The chaos checker passes sound records, and finds each way of spoiling them."""

import json

import pytest

from chaos.checker import check
from chaos.plan import FAULTS, plan_faults, plan_runs
from chaos.records import Recorder, load

USAGE = {"total_token_count": 9}


def text(words):
    return {"type": "text", "text": words}


def message(id, role, *contents):
    return {"message_id": id, "role": role, "contents": list(contents)}


def update(id, role, *contents, **fields):
    return {**message(id, role, *contents), "merge_mode": "append", **fields}


def sound_run():
    """A withdrawn reply, a safe tool that ran twice, an approval, and each outcome of a send."""
    calls = [{"type": "function_call", "call_id": id, "arguments": "{}"} for id in ("c1", "c2")]
    asking, answer = message("a", "assistant", *calls), message("z", "assistant", text("All done"))
    results = [
        message(id, "tool", {"type": "function_result", "call_id": id, "result": f"{id} receipt"})
        for id in ("c1", "c2")
    ]
    task, *letters = (message(word, "user", text(word)) for word in ("task", "one", "late", "two"))
    updates = [
        update(None, None, event={"type": "start"}),
        {**task, "merge_mode": "append", "input_id": "task"},
        update("a", "assistant", {**calls[0], "arguments": "{"}, calls[1]),
        update("a", "assistant", {**calls[0], "arguments": "}"}),
        *({**each, "merge_mode": "append"} for each in results),
        *({**each, "merge_mode": "append", "input_id": each["message_id"]} for each in letters),
        update("y", "assistant", text("Al")),
        update("y", "assistant", merge_mode="replace"),
        update("z", "assistant", text("All ")),
        update("z", "assistant", text("done"), {"type": "usage", "usage_details": USAGE}),
        update(None, None, event={"type": "end", "kind": "completed"}),
    ]
    updates = [{**each, "offset": offset} for offset, each in enumerate(updates, 1)]
    saw = [["user", "task"], ["assistant", ""], ["tool", "c1 receipt"], ["tool", "c2 receipt"]]
    saw += [["user", "one"], ["user", "late"], ["user", "two"]]
    sends = [
        ("late", "queue", "unknown"),
        ("one", "steer", "accepted"),
        ("two", "steer", "accepted"),
        ("one", "steer", "accepted"),
        ("astray", "steer", "unknown"),
        ("too late", "steer", "refused"),
    ]
    response = {"answer": "All done", "messages": [asking, *results, answer], "usage": USAGE}
    return {
        "runs": [{}],
        "provider": [
            {"saw": saw[:1], "text": "", "calls": ["c1", "c2"], "fault": ""},
            {"saw": saw, "text": "Al", "calls": [], "fault": "drop"},
            {"saw": saw, "text": "All done", "calls": [], "fault": ""},
        ],
        "tools": [{"tool": "lookup", "call": "c1"}] * 2 + [{"tool": "refund", "call": "c2"}],
        "tool_ends": [{"call": id, "receipt": f"{id} receipt"} for id in ("c1", "c2")],
        "decisions": [{"call": "c2", "approved": True}],
        "senders": [dict(zip(("text", "mode", "outcome"), send, strict=True)) for send in sends],
        "subscribers": [{"when": w, "via": "store", "updates": updates} for w in ("live", "late")],
        "transcripts": [{"messages": [task, asking, *results, *letters, answer]}],
        "results": [{"response": response}],
        "errors": [],
    }


def kinds_found(run, folder):
    for party, lines in run.items():
        for line in lines:
            Recorder(folder)(party, run="run-0", **line)
    return {violation.kind for violation in check(load(folder))}


def test_sound_records_pass(tmp_path):
    assert kinds_found(sound_run(), tmp_path) == set()


def saw(run):
    return run["provider"][-1]["saw"]


def stream(run):
    return run["subscribers"][1]["updates"]


def transcript(run):
    return run["transcripts"][0]["messages"]


def response(run):
    return run["results"][0]["response"]


SPOILERS = [
    ("run lost or stuck", lambda r: r["results"].clear()),
    ("run lost or stuck", lambda r: response(r)["messages"].pop()),
    ("error", lambda r: r["errors"].append({"error": "worker_lost"})),
    ("message lost", lambda r: saw(r).pop()),
    ("message lost", lambda r: transcript(r).pop(4)),
    ("message lost", lambda r: stream(r).pop(6)),
    ("message doubled", lambda r: saw(r).append(["user", "one"])),
    ("message doubled", lambda r: transcript(r).insert(5, transcript(r)[5])),
    ("message reordered", lambda r: saw(r).append(saw(r).pop(4))),
    ("message never accepted", lambda r: saw(r).append(["user", "too late"])),
    ("unsafe tool run twice", lambda r: r["tools"].append(r["tools"][-1])),
    ("tool run without approval", lambda r: r["decisions"][0].update(approved=False)),
    ("tool run off the record", lambda r: r["tools"].append({"tool": "charge", "call": "c3"})),
    ("call without its result", lambda r: response(r)["messages"].pop(1)),
    ("result not the tool's", lambda r: r["tool_ends"].pop()),
    ("turn not the model's", lambda r: r["provider"][-1].update(fault="truncate")),
    ("stream differs from result", lambda r: stream(r).pop(10)),  # The withdrawal.
    ("stream differs from result", lambda r: stream(r).pop(11)),  # A delta.
    ("stream differs from result", lambda r: stream(r)[5].update(event={"type": "start"})),
    ("stream differs from result", lambda r: response(r).update(usage={})),
    ("stream out of order", lambda r: stream(r)[3].update(offset=3)),
    ("stream without its end", lambda r: stream(r).pop()),
    ("subscriber stuck", lambda r: r["subscribers"].pop()),
    ("transcript differs", lambda r: transcript(r).pop(2)),
    ("transcript differs", lambda r: saw(r).pop(2)),
]


@pytest.mark.parametrize(("kind", "spoil"), SPOILERS)
def test_each_violation_is_found(kind, spoil, tmp_path):
    run = json.loads(json.dumps(sound_run()))  # So that no two parties share an object.
    spoil(run)
    assert kind in kinds_found(run, tmp_path)


@pytest.mark.parametrize("runs", [20, 500])
def test_a_seed_decides_the_plan_and_no_fault_is_left_out(runs):
    assert plan_runs(1, runs) == plan_runs(1, runs) != plan_runs(2, runs)
    faults = plan_faults(1, runs)
    assert len(dict(faults)) == len(faults)
    assert {fault for begun, fault in faults if begun < runs} == set(FAULTS)
