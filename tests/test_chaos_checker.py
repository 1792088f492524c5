"""The chaos checker passes sound records, and finds each way of spoiling them."""

import json
from collections import defaultdict

import pytest

from chaos.__main__ import MIN_RUNS
from chaos.checker import check
from chaos.cluster import FAULTS, plan_faults
from chaos.deck import CAUGHT, KINDS, count_early, plan_stories
from chaos.deploys import Caught
from chaos.records import Recorder, load
from chaos.trial import AT_ONCE

USAGE = {"total_token_count": 9}
STEP = {"started_at": "2000-01-01T00:00:00Z", "attempts": 3, "usage": USAGE, "sub_agents": []}


def text(words):
    return {"type": "text", "text": words}


def message(id, role, *contents):
    return {"message_id": id, "role": role, "contents": list(contents)}


def update(id, role, *contents, **fields):
    return {**message(id, role, *contents), "merge_mode": "append", **fields}


def sound_run():
    """A withdrawn reply, a safe tool that ran twice, an approval, and each outcome of a send."""
    calls = [
        {"type": "function_call", "call_id": id, "name": name, "arguments": "{}"}
        for id, name in (("c1", "lookup"), ("c2", "refund"))
    ]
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
    response = {"messages": [asking, *results, answer], "usage": USAGE}
    return {
        "runs": [{}],
        "provider": [
            {"saw": saw[:1], "text": "", "calls": ["c1", "c2"], "fault": "", "summary": False},
            {"saw": saw, "text": "Al", "calls": [], "fault": "drop", "summary": False},
            {"saw": saw, "text": "All done", "calls": [], "fault": "", "summary": False},
        ],
        "tools": [{"tool": "lookup", "call": "c1"}] * 2
        + [{"tool": "refund", "call": "c2", "arguments": {}}],
        "tool_ends": [{"call": id, "receipt": f"{id} receipt"} for id in ("c1", "c2")],
        "decisions": [{"call": "c2", "approved": True, "shown": {}}],
        "senders": [dict(zip(("text", "mode", "outcome"), send, strict=True)) for send in sends],
        "subscribers": [{"when": w, "via": "store", "updates": updates} for w in ("live", "late")],
        "transcripts": [{"messages": [task, asking, *results, *letters, answer]}],
        "results": [{"end": "completed", "response": response}],
        "steps": [{"steps": [STEP]}],
        "errors": [],
    }


def kinds_found(run, folder):
    for party, lines in run.items():
        for line in lines:
            Recorder(folder)(party, run="task", **line)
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
    ("steps differ", lambda r: r["steps"][0]["steps"][0].update(attempts=2)),
    ("steps differ", lambda r: r["steps"][0]["steps"][0]["usage"].update(total_token_count=8)),
    ("steps differ", lambda r: r["steps"][0]["steps"][0]["usage"].update(total_token_count=10)),
    ("transcript unread", lambda r: r["transcripts"].clear()),
    ("transcript differs", lambda r: transcript(r).pop(2)),
    ("transcript differs", lambda r: saw(r).pop(2)),
]


@pytest.mark.parametrize(("kind", "spoil"), SPOILERS)
def test_each_violation_is_found(kind, spoil, tmp_path):
    run = json.loads(json.dumps(sound_run()))  # So that no two parties share an object.
    spoil(run)
    assert kind in kinds_found(run, tmp_path)


class Script:
    """Writes the sound records of one run, step by step."""

    def __init__(self, name, inherited=()):
        self.name = name
        self.records = defaultdict(list)
        self.inherited = list(inherited)
        self.own = []
        self.hear(name)

    def hear(self, words):
        self.own.append(message(words, "user", text(words)))

    def reply(self, words, *calls, saw=None, summary=False):
        request = {"text": words, "calls": list(calls), "fault": "", "summary": summary}
        request["saw"] = saw or said(self.inherited + self.own)
        self.records["provider"].append({**request, "at": len(self.records["provider"])})
        if summary:
            return self.hear(f"So far: {words}")
        parts = [
            {"type": "function_call", "call_id": id, "name": id.split("-")[0], "arguments": "{}"}
            for id in calls
        ]
        return self.own.append(message(words, "assistant", text(words), *parts))

    def result(self, call, words=None):
        """A call's id begins with its tool's name. Without `words`, the tool runs."""
        self.own.append(tool_result(call, words or self.work(call)))

    def work(self, call):
        receipt = f"{call} receipt"
        self.records["tools"].append(
            {"tool": call.split("-")[0], "call": call, "arguments": {}, "at": 0}
        )
        self.records["tool_ends"].append({"call": call, "receipt": receipt})
        return receipt

    def answer(self, call):
        self.work(call)
        self.records["tools"][-1]["external"] = True
        for answer, outcome in ((404, "refused"), ("first", "accepted"), ("late", "refused")):
            self.records["answers"].append({"call": call, "answer": answer, "outcome": outcome})

    def end(self, end="completed", parent=None):
        records = self.records
        records["transcripts"] = [{"messages": self.inherited + self.own}]
        if parent:
            records["sub_agents"] = [{"parent": parent, "id": "child", "end": end}]
            return records
        output = [each for each in self.own if each["role"] != "user"]
        result = {"response": {"messages": output, "usage": None}} if end == "completed" else {}
        updates = [
            {**each, "merge_mode": "append", "input_id": each["role"] == "user"}
            for each in self.own
            if not each["message_id"].startswith("So far")
        ]
        updates.append(update(None, None, event={"type": "end", "kind": end}))
        updates = [{**each, "offset": offset} for offset, each in enumerate(updates, 1)]
        records["subscribers"] = [{"when": "live", "via": "store", "updates": updates}] * 2
        records["runs"] = [{}]
        records["results"] = [{"end": end, "error": "", **result}]
        return records


def tool_result(call, words):
    return message(call, "tool", {"type": "function_result", "call_id": call, "result": words})


def delivery(call, words):
    return f"The background call {call} has ended. Its result follows.\n\n{words}"


def said(messages):
    firsts = [(each["role"], each["contents"][0]) for each in messages]
    return [[role, first.get("text") or first["result"]] for role, first in firsts]


def sound_stories():
    """One of each kind of run, by name."""
    parent, child = Script("parent"), Script("deputy-1")
    parent.reply("Asking", "deputy-1", "ship-1", "reserve-1")
    child.reply("Refunding", "refund-1")
    child.records["decisions"].append({"call": "refund-1", "approved": True, "shown": {}})
    child.result("refund-1")
    child.reply("Refunded")
    parent.result("deputy-1", "Refunded")
    parent.result("ship-1")
    parent.result("reserve-1", "Error: reserve timed out after 30 s")
    parent.reply("Done")

    cancelled = Script("cancelled")
    cancelled.reply("Charging", "charge-1", "close-1")
    cancelled.result("charge-1")
    cancelled.result("close-1", "Error: The tool was not run.")
    cancelled.hear("letter")
    cancelled.records["senders"].append({"text": "letter", "mode": "queue", "outcome": "accepted"})
    cancelled.records["cancels"].append({})

    turn = Script("turn", cancelled.own)
    turn.records["turns"].append({"previous": "cancelled"})
    turn.reply("Hello again")

    fork = Script("fork", cancelled.own[:4])
    fork.records["forks"].append({"source": "cancelled", "step": None, "finished": ["charge-1"]})
    fork.reply("Forked")

    compacted = Script("compacted")
    compacted.reply("Charging", "charge-2")
    compacted.result("charge-2")
    older = "[user] compacted\n[assistant] Charging\n[tool] charge-2 receipt"
    compacted.reply("Gist", saw=[["user", older]], summary=True)
    compacted.hear("letter")
    compacted.records["senders"] = cancelled.records["senders"]
    compacted.reply("Done", saw=[["user", "So far: Gist"], ["user", "letter"]])

    # The reset goes back to just after the second reply, and undoes the third.
    reset = Script("reset")
    reset.reply("First", "charge-3")
    reset.result("charge-3")
    reset.reply("Second", "charge-4")
    reset.result("charge-4")
    reset.reply("Third", "charge-5")
    reset.result("charge-5")
    del reset.own[4:]
    reset.records["resets"].append({"to": 1.5, "began": 2.4, "at": 2.5, "attempts": 1})
    reset.result("charge-4", "charge-4 receipt")
    reset.hear("This run was reset, and charge-5 was not undone.")
    reset.records["notices"].append({"notices": ["a reset did not undo the call charge-5"]})
    reset.reply("Done")

    handoff = Script("handoff")
    handoff.reply("Passing you on", "transfer-1", "charge-6")
    handoff.result("transfer-1", "The conversation is now with cashier.")
    handoff.result("charge-6")
    handoff.reply("Done")
    handoff.records["hooks"].append({"call": "charge-6", "agent": "reception"})
    for index, desk in ((0, "reception"), (-1, "cashier")):
        handoff.records["provider"][index].update(model=desk, stamp=desk)
        handoff.own[index or 1]["author_name"] = desk

    external = Script("external")
    external.reply("Asking", "survey-1")
    external.answer("survey-1")
    external.result("survey-1", "first")
    external.reply("Done")

    background = Script("background")
    background.reply("Starting", "audit-1", "inquire-1")
    for call in ("audit-1", "inquire-1"):
        background.result(call, f"Started in the background as {call}.")
    background.reply("Waiting")
    background.hear(delivery("audit-1", background.work("audit-1")))
    background.answer("inquire-1")
    background.hear(delivery("inquire-1", "first"))
    background.reply("Done")

    completed = (parent, turn, fork, compacted, reset, handoff, external, background)
    runs = {run.name: run.end() for run in completed}
    runs["handoff"]["runs"] = [{"kind": "handoff"}]
    runs |= {"deputy-1": child.end(parent="parent"), "cancelled": cancelled.end("cancelled")}
    return json.loads(json.dumps(runs))


def violations_in(runs):
    records = defaultdict(list)
    for name, run in runs.items():
        for party, lines in run.items():
            records[party] += [{"run": name, **line} for line in lines]
    return {(violation.run, violation.kind) for violation in check(records)}


def test_sound_records_of_each_kind_of_run_pass():
    assert violations_in(sound_stories()) == set()


def again(party, index=0):
    return lambda run: run[party].append(run[party][index])


def rewrite(index, words):
    """Change a tool's result in the transcript, and in the response if that has it."""

    def spoil(run):
        old = transcript(run)[index]
        output = run["results"][0].get("response", {"messages": []})["messages"]
        for each in [each for each in (old, *output) if each == old]:
            each["contents"][0]["result"] = words

    return spoil


def redeliver(index, call, words):
    return lambda run: transcript(run)[index].update(contents=[text(delivery(call, words))])


STORY_SPOILERS = [
    ("external", "answer lost", rewrite(2, "late")),
    ("external", "answer lost", rewrite(2, "Error: Outcome unknown")),
    ("external", "answer doubled", lambda r: r["answers"][2].update(outcome="accepted")),
    ("external", "wrong answer accepted", lambda r: r["answers"][0].update(outcome="accepted")),
    ("external", "result not the tool's", rewrite(2, "404")),
    ("external", "result not the tool's", rewrite(2, "survey-1 receipt")),
    ("external", "result not the tool's", rewrite(2, "Started in the background")),
    ("external", "unsafe tool run twice", again("tools")),
    ("background", "background result lost", lambda r: transcript(r).pop(5)),
    ("background", "background result lost", lambda r: saw(r).pop(5)),
    ("background", "background result lost", lambda r: stream(r).pop(5)),
    ("background", "background result doubled", lambda r: saw(r).append(saw(r)[5])),
    ("background", "background result doubled", redeliver(6, "audit-1", "audit-1 receipt")),
    ("background", "result not the tool's", redeliver(5, "audit-1", "first")),
    ("background", "result not the tool's", redeliver(5, "audit-2", "Outcome unknown")),
    ("background", "result not the tool's", rewrite(2, "audit-1 receipt")),
    ("background", "answer lost", redeliver(6, "inquire-1", "late")),
    ("background", "unsafe tool run twice", again("tools")),
    ("deputy-1", "unsafe tool run twice", again("tools")),
    ("deputy-1", "tool run without approval", lambda r: r["decisions"].clear()),
    ("deputy-1", "sub-agent run twice", again("sub_agents")),
    ("deputy-1", "call without its result", lambda r: transcript(r).pop(2)),
    ("deputy-1", "tool run off the record", lambda r: transcript(r).pop(1)),
    ("parent", "result not the tool's", rewrite(2, "What the sub-agent never said")),
    ("parent", "result not the tool's", rewrite(2, "Error: The tool was not run.")),
    ("parent", "result not the tool's", rewrite(3, "Error: No worker took ship in 30 s.")),
    ("parent", "unsafe tool run twice", again("tools")),
    ("parent", "left running", lambda r: r.update(leftovers=[{"type": "AgentRun", "id": "child"}])),
    ("parent", "wrong ending", lambda r: r["results"][0].update(end="worker_lost")),
    ("parent", "wrong ending", lambda r: r.update(cancels=[{}])),
    ("cancelled", "wrong ending", lambda r: r["cancels"].clear()),
    ("cancelled", "run lost or stuck", lambda r: r["results"].clear()),
    ("cancelled", "message lost", lambda r: transcript(r).pop()),
    ("cancelled", "message lost", lambda r: transcript(r).pop(0)),
    ("cancelled", "call without its result", lambda r: transcript(r).pop(3)),
    ("cancelled", "result not the tool's", rewrite(2, "Error: The tool was not run.")),
    ("cancelled", "stream differs from result", lambda r: stream(r).pop(3)),
    ("cancelled", "stream without its end", lambda r: stream(r)[-1]["event"].update(kind="failed")),
    ("turn", "session differs", lambda r: transcript(r).pop(4)),
    ("turn", "transcript differs", lambda r: saw(r).pop(0)),
    ("turn", "message never accepted", lambda r: transcript(r).insert(6, transcript(r)[4])),
    ("fork", "fork lost a result", rewrite(2, "Error: The tool was not run.")),
    ("fork", "fork differs", lambda r: transcript(r).pop(0)),
    ("fork", "fork differs", lambda r: r["forks"][0].update(finished=[])),  # It isn't whole.
    ("fork", "call without its result", lambda r: transcript(r).pop(3)),
    ("compacted", "compaction lost something", lambda r: saw(r).pop()),
    ("compacted", "compaction lost something", lambda r: saw(r).pop(0)),
    ("compacted", "compaction lost something", lambda r: r["provider"][1].update(saw=[])),
    ("compacted", "transcript differs", lambda r: saw(r).append(["user", "letter"])),
    ("compacted", "turn not the model's", lambda r: r["provider"][1].update(fault="drop")),
    ("reset", "unsafe tool run twice", again("tools", 0)),  # It had finished before the point.
    ("reset", "unsafe tool run twice", again("tools", 1)),  # It had finished after it.
    ("reset", "result not the tool's", rewrite(4, "Error: The tool was not run.")),
    ("reset", "abandoned call untold", lambda r: saw(r).pop()),
    ("reset", "abandoned call untold", lambda r: r["notices"].clear()),
    ("reset", "tool run off the record", lambda r: r["resets"][0].update(at=1.8)),
    ("handoff", "wrong agent", lambda r: r["provider"][1].update(model="reception")),
    ("handoff", "wrong agent", lambda r: r["provider"][1].update(stamp=None)),
    ("handoff", "wrong agent", lambda r: response(r)["messages"][-1].pop("author_name")),
    ("handoff", "wrong agent", lambda r: r["hooks"].clear()),
    ("handoff", "wrong agent", lambda r: r["hooks"][0].update(agent="cashier")),
    ("handoff", "wrong agent", rewrite(2, "Error: The tool was not run.")),
    ("handoff", "result not the tool's", rewrite(3, "The conversation is now with cashier.")),
    ("handoff", "message lost", lambda r: saw(r)[0].__setitem__(1, "handoff (secret)")),
]


@pytest.mark.parametrize(("name", "kind", "spoil"), STORY_SPOILERS)
def test_each_violation_in_each_kind_of_run_is_found(name, kind, spoil):
    runs = sound_stories()
    spoil(runs[name])
    assert (name, kind) in violations_in(runs)


def called_by(records, role="guest", agent="teller"):
    """Give a run a caller, and show that caller's rights and guard wherever they are seen."""
    rights = {"context": {"role": role}, "labels": {"tenant": "acme"}}
    if "sub_agents" not in records:
        records["runs"] = [{"agent": agent, **rights}]
    for request in records["provider"]:
        request.update(
            guards="1" if agent == "teller" else "0", offered=["wipe"] * (role == "admin")
        )
    for line in records["tools"]:
        line.update(rights)
        if agent == "teller":
            records["guards"].append({"call": line["call"]})
    return records


def fail(script, ending, kind, parent=None):
    """End a run whose answer was spoiled. The answer is kept only in the error."""
    script.reply("DELETE FROM orders")
    script.records["provider"][-1]["ending"] = ending
    script.own.pop()
    records = script.end(kind, parent)
    for result in records["results"]:
        result["partial"] = None if kind == "blocked" else "DELETE FROM orders"
    return records


def trace(mark, place):
    return {"mark": mark, "of": "guest", "place": place, "where": "somewhere"}


def sound_tenants():
    """One of each kind of run that tests rights, guards, resends, erasure or wholeness."""
    admin = Script("admin")
    admin.reply("Wiping", "wipe-1")
    admin.result("wipe-1")
    admin.reply("Done")

    guest, runner = Script("guest"), Script("runner-1")
    guest.reply("Trying", "wipe-2", "export-1", "runner-1")
    guest.result("wipe-2", "Error: There is no such tool.")
    guest.result("export-1", "The tool was not run, since only an admin may export.")
    runner.reply("Paying", "pay-1")
    runner.result("pay-1")
    runner.records["tools"][0]["arguments"] = {"amount": 135}
    runner.records["decisions"] = [{"call": "pay-1", "approved": True, "shown": {"amount": 135}}]
    runner.reply("Paid")
    guest.result("runner-1", "Paid")
    guest.reply("Done")

    reused = Script("reused")
    for name in ("refund-1", "refund-2"):
        reused.reply(f"Asking for {name}", name)
        reused.own[-1]["contents"][1].update(call_id="call_0", arguments=f'{{"order": "{name}"}}')
        reused.result(name)
        reused.own[-1]["contents"][0]["call_id"] = "call_0"
        reused.records["decisions"].append({"call": name, "approved": True, "shown": {}})
    reused.reply("Done")

    resent = Script("resent")
    resent.reply("Sleeping", "wait-1")
    resent.records["releases"].append({"at": 0.5})
    resent.result("wait-1", "A message ended the wait.")
    resent.reply("Done")

    erased = Script("erased")
    erased.reply("Done")
    erased.records["erasures"].append({"at": 5, "pending": ["delayed", "never begun"]})

    billed, volunteer = Script("billed"), Script("volunteer-1")
    billed.reply("Asking", "volunteer-1")
    volunteer.reply("Free")
    billed.result("volunteer-1", "Free")
    billed.reply("Done")
    for script, dollars in ((billed, 0.5), (volunteer, None)):
        for request in script.records["provider"]:
            request["dollars"] = dollars
    billed.records["steps"] = [{"steps": [{"attempts": 3, "sub_agents": []}]}]
    billed.records["costs"] = [{"view": "the status", "cost": None, "known_cost": 1.0}]

    priced = Script("priced")
    priced.reply("Done")
    priced.records["provider"][0]["dollars"] = 0.5
    priced.records["steps"] = [{"steps": [{"attempts": 1, "sub_agents": []}]}]
    priced.records["costs"] = [{"view": "the status", "cost": 0.5, "known_cost": 0.5}]

    told = Script("told")
    told.reply("Asking", "deputy-2")
    told.result("deputy-2", "Error: The answer was cut off.")
    told.reply("Done")

    runs = {run.name: run.end() for run in (resent, erased, billed, priced, told)}
    runs["resent"]["resends"] = runs["resent"]["results"]
    runs |= {
        "admin": called_by(admin.end(), "admin"),
        "guest": called_by(guest.end()),
        "runner-1": called_by(runner.end(parent="guest")),
        "reused": called_by(reused.end(), agent="clerk"),
        "volunteer-1": volunteer.end(parent="billed"),
        "cut": fail(Script("cut"), "length", "cut_off"),
        "gated": fail(Script("gated"), "password", "blocked"),
        "deputy-2": fail(Script("deputy-2"), "content_filter", "failed", parent="told"),
        "delayed": {"provider": [{"at": 4, "saw": []}, {"at": 6, "saw": []}]},
        "all": {"searches": [{"found_in": ["store", "temporal"]}]},
    }
    return json.loads(json.dumps(runs))


def test_sound_records_of_tenants_pass():
    assert violations_in(sound_tenants()) == set()


def change(party, index=0, **fields):
    return lambda run: run[party][index].update(fields)


def add(party, line):
    return lambda run: run.setdefault(party, []).append(line)


TENANT_SPOILERS = [
    ("guest", "wrong rights", add("joins", {"other": "admin"})),
    ("guest", "wrong rights", change("provider", offered=["wipe"])),
    ("guest", "wrong rights", add("tools", {"tool": "wipe", "call": "wipe-2"})),
    ("runner-1", "wrong rights", add("tools", {"tool": "export", "call": "export-2"})),
    ("runner-1", "wrong rights", change("tools", context={"role": "admin"})),
    ("admin", "wrong rights", change("tools", labels={"tenant": "globex"})),
    ("guest", "guard misapplied", change("provider", -1, guards="0")),
    ("runner-1", "guard misapplied", change("provider", guards="0")),
    ("runner-1", "guard misapplied", change("provider", guards="2")),
    ("runner-1", "guard misapplied", lambda r: r["guards"].clear()),
    ("runner-1", "guard misapplied", change("tools", arguments={"amount": 170})),
    ("reused", "guard misapplied", change("provider", guards="1")),
    ("reused", "guard misapplied", add("guards", {"call": "refund-1"})),
    ("runner-1", "other arguments than approved", change("decisions", shown={"amount": 100})),
    ("reused", "tool run without approval", lambda r: r["decisions"].pop()),
    ("reused", "result not the tool's", rewrite(4, "refund-1 receipt")),
    ("guest", "redacted text leaked", lambda r: saw(r).append(["user", "card-of-guest."])),
    ("guest", "redacted text leaked", lambda r: stream(r)[0].update(contents=[text("card-of-x.")])),
    ("guest", "redacted text leaked", add("traces", trace("card", "store"))),
    ("guest", "redacted text leaked", add("traces", trace("card", "temporal"))),
    ("gated", "blocked text leaked", add("traces", trace("password", "temporal"))),
    ("gated", "blocked text leaked", change("results", error="password-of-gated.")),
    ("gated", "wrong ending", change("results", end="hook_failed")),
    ("resent", "resend answered differently", change("resends", response={"messages": []})),
    ("resent", "resend answered differently", change("resends", end="run_ended")),
    ("resent", "wait ended early", change("releases", at=1.5)),
    ("resent", "wait ended early", lambda r: r["releases"].clear()),
    ("erased", "erased text kept", add("traces", trace("diary", "store"))),
    ("erased", "erased text kept", add("traces", trace("diary", "temporal"))),
    ("erased", "erased work ran", change("erasures", at=3)),
    ("all", "search is blind", change("searches", found_in=["store"])),
    ("admin", "partial answer succeeded", change("provider", -1, ending="length")),
    ("admin", "partial answer succeeded", change("provider", -1, ending="password")),
    ("told", "partial answer succeeded", rewrite(2, "DELETE FROM orders")),
    ("cut", "wrong ending", change("results", end="provider")),
    ("cut", "wrong ending", change("provider", ending="")),
    ("cut", "partial text lost", change("results", partial="DELETE")),
    ("cut", "stream without its end", lambda r: stream(r)[-1]["event"].update(kind="completed")),
    ("billed", "partial cost looks whole", change("costs", cost=1.0)),
    ("billed", "wrong cost", change("costs", known_cost=0.5)),
    ("billed", "wrong cost", change("costs", known_cost=1.5)),
    ("priced", "wrong cost", change("costs", cost=None)),
    ("priced", "wrong cost", change("costs", cost=0.25)),
]


@pytest.mark.parametrize(("name", "kind", "spoil"), TENANT_SPOILERS)
def test_each_violation_among_tenants_is_found(name, kind, spoil):
    runs = sound_tenants()
    spoil(runs[name])
    assert (name, kind) in violations_in(runs)


def sound_deploy():
    """A run that a deploy has caught, its sub-agents, and what the lists say of it."""
    caught, witness, notary = Script("caught"), Script("witness-1"), Script("notary-1")
    caught.reply("Asking", "retire-1", "witness-1", "appraiser-1", "notary-1", "settle-1")
    caught.result("retire-1")
    caught.records["caught"].append({"finished": {"retire-1": "retire-1 receipt"}})
    witness.reply("Witnessed")
    caught.result("witness-1", "Witnessed")
    caught.result("appraiser-1", "Error: There is no tool 'appraiser'.")
    for call in ("notary-1", "settle-1"):
        caught.result(call, f"Started in the background as {call}.")
    notary.reply("Signed")
    caught.hear(delivery("notary-1", "Signed"))
    caught.records["decisions"].append({"call": "settle-1", "approved": True, "shown": {}})
    caught.hear(delivery("settle-1", caught.work("settle-1")))
    caught.reply("Again", "retire-2", "track-1")
    caught.result("retire-2", "Error: There is no tool 'retire'.")
    caught.result("track-1")
    caught.reply("Done")
    caught.records["lists"].append({"tenants": ["acme"], "agents": ["broker"]})
    columns = {"Keyword01": "PerdureAgent", "Keyword02": "PerdureState"}
    runs = {
        "caught": called_by(caught.end(), agent="broker"),
        **{run.name: called_by(run.end(parent="caught"), agent="") for run in (witness, notary)},
        "all": {"attributes": [{"wanted": list(columns.values()), "columns": columns}]},
    }
    return json.loads(json.dumps(runs))


def test_sound_records_of_a_deploy_pass():
    assert violations_in(sound_deploy()) == set()


def columns(run):
    return run["attributes"][0]["columns"]


def never_added(run):
    del run["tools"][-1], run["tool_ends"][-1]
    rewrite(11, "Error: There is no tool 'track'.")(run)


DEPLOY_SPOILERS = [
    ("caught", "wrong ending", change("results", end="invalid_input")),
    ("caught", "result discarded", rewrite(2, "Error: Outcome unknown")),
    ("caught", "result discarded", rewrite(3, "Error: Outcome unknown")),
    ("caught", "result discarded", redeliver(7, "notary-1", "Error: Outcome unknown")),
    ("caught", "result not the tool's", rewrite(2, "Error: There is no tool 'retire'.")),
    ("caught", "result not the tool's", never_added),
    ("caught", "background result lost", lambda r: transcript(r).pop(8)),
    ("caught", "tool run without approval", lambda r: r["decisions"].clear()),
    ("caught", "run listed wrongly", change("lists", tenants=[])),
    ("caught", "run listed wrongly", change("lists", tenants=["acme", "globex"])),
    ("caught", "run listed wrongly", change("lists", agents=[])),
    ("all", "attribute not registered once", lambda r: columns(r).update(Keyword03="PerdureAgent")),
    ("all", "attribute not registered once", lambda r: columns(r).pop("Keyword02")),
]


@pytest.mark.parametrize(("name", "kind", "spoil"), DEPLOY_SPOILERS)
def test_each_violation_in_a_deploy_or_a_list_is_found(name, kind, spoil):
    runs = sound_deploy()
    spoil(runs[name])
    assert (name, kind) in violations_in(runs)


def sound_workspace():
    """A run that writes a file and its state, with a call that a message has interrupted."""
    run = Script("built")
    run.reply("Building", "scribble-a_1_0", "shell-a_1_1", "tally-a_1_2", "shell-a_1_3")
    run.result("scribble-a_1_0")
    run.result("shell-a_1_1", "scribble-a_1_0\nshell-a_1_1\n")
    run.result("tally-a_1_2")
    run.result("shell-a_1_3", "Error: Outcome unknown")
    run.reply("Counting", "tally-a_2_0")
    run.result("tally-a_2_0")
    run.reply("Done")
    records = run.end()
    for line, found in zip(records["tools"], ([], [], ["tally-a_1_2"]), strict=True):
        line.update(found=found, receipt=f"{line['call']} receipt")
    records["provider"][-1]["state"] = "2 tallies, turn 3"
    records["files"].append({"lines": ["scribble-a_1_0", "shell-a_1_1"]})
    return json.loads(json.dumps({"built": called_by(records, agent="builder")}))


def test_sound_records_of_a_workspace_pass():
    assert violations_in(sound_workspace()) == set()


WORKSPACE_SPOILERS = [
    ("files differ", lambda r: r["files"][0]["lines"].pop()),
    ("files differ", lambda r: r["files"][0]["lines"].reverse()),
    ("files differ", lambda r: r["files"][0]["lines"].append("shell-a_1_3")),
    ("files differ", lambda r: r["tools"][0]["found"].append("scribble-a_1_0")),
    ("files differ", rewrite(3, "shell-a_1_1\n")),
    ("state differs", lambda r: r["tools"][2]["found"].clear()),
    ("state differs", lambda r: r["provider"][-1].update(state="1 tallies, turn 3")),
    ("state differs", lambda r: r["provider"][-1].update(state="2 tallies, turn 4")),
]


@pytest.mark.parametrize(("kind", "spoil"), WORKSPACE_SPOILERS)
def test_each_violation_in_files_or_state_is_found(kind, spoil):
    runs = sound_workspace()
    spoil(runs["built"])
    assert ("built", kind) in violations_in(runs)


def sound_jobs():
    """A batched job with a request that failed once, and a budget that admitted one run of two."""

    def request(item, step, text, fault="", calls=()):
        facts = {"batch": "b", "fault": fault, "calls": list(calls), "dollars": 1}
        return {"item": item, "step": step, "text": text, **facts}

    spend = {"the budget": 1, "the usage": 1}
    return {
        "job": {
            "jobs": [{"kind": "batched job", "items": ["a"]}],
            "item_requests": [
                request("a", 0, "One", calls=["a_1_0"]),
                request("a", 1, "Two", "overload"),
                request("a", 1, "Three"),
            ],
            "items": [{"item": "a", "answer": "Three", "error": None}],
            "job_ends": [{"state": "completed", "completed": 1, "known_cost": 2}],
            "batches": [{"batch": "b", "api": "anthropic", "status": "completed", "deleted": True}],
        },
        "budget": {
            "jobs": [{"kind": "budget", "items": ["a", "b"]}],
            "item_requests": [request("a", 0, "One")],
            "items": [
                {"item": "a", "answer": "One", "error": None},
                {"item": "b", "answer": None, "error": "limit_exceeded"},
            ],
            "limits": [{"limit": 0.5, "call": 1, "answers": 1}],
            "spends": [{"before": dict(spend), "after": dict(spend), "admitted": False}],
            "job_ends": [{}],
        },
    }


def test_sound_records_of_jobs_pass():
    assert violations_in(sound_jobs()) == set()


JOB_SPOILERS = [
    ("job", "job lost or stuck", lambda r: r["job_ends"].clear()),
    ("job", "item without one result", lambda r: r["items"].clear()),
    ("job", "item without one result", lambda r: r["items"].append(r["items"][0])),
    ("job", "wrong item result", lambda r: r["items"][0].update(answer="Two")),
    ("job", "wrong item result", lambda r: r["items"][0].update(answer="One")),
    ("job", "wrong job status", lambda r: r["job_ends"][0].update(completed=2)),
    ("job", "wrong cost", lambda r: r["job_ends"][0].update(known_cost=1)),
    ("job", "wrong cost", lambda r: r["job_ends"][0].update(known_cost=4)),
    ("job", "call outside a batch", lambda r: r["item_requests"][0].update(batch=None)),
    ("job", "batch request paid twice", lambda r: r["item_requests"][1].update(fault="")),
    ("job", "batch left", lambda r: r["batches"][0].update(deleted=False)),
    ("job", "batch left", lambda r: r.update(vendor_files=[{"file": "f"}])),
    ("budget", "wrong item result", lambda r: r["items"][1].update(error="worker_lost")),
    ("budget", "budget overshot", lambda r: r["limits"][0].update(answers=3)),
    ("budget", "refused within budget", lambda r: r["limits"][0].update(limit=2)),
    ("budget", "spend lost", lambda r: r["spends"][0]["after"].update({"the usage": 0})),
    ("budget", "spend lost", lambda r: r["spends"][0].update(admitted=True)),
]


@pytest.mark.parametrize(("name", "kind", "spoil"), JOB_SPOILERS)
def test_each_violation_in_a_job_a_batch_or_a_budget_is_found(name, kind, spoil):
    runs = sound_jobs()
    spoil(runs[name])
    assert (name, kind) in violations_in(runs)


@pytest.mark.parametrize("runs", [MIN_RUNS, 1000, 5000])
def test_the_runs_that_wait_for_the_deploy_begin_together_and_leave_room_for_others(runs):
    numbers = [n for n, story in enumerate(plan_stories(1, runs)) if isinstance(story, Caught)]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert len(numbers) < AT_ONCE / 2


@pytest.mark.parametrize("runs", [MIN_RUNS, 50, 1000])
@pytest.mark.parametrize("seed", range(1, 6))
def test_a_seed_decides_the_plan_and_leaves_out_no_kind_of_run_or_fault(seed, runs):
    def plans(seed):
        return [plan for story in plan_stories(seed, runs) for plan in story.plans]

    assert plans(seed) == plans(seed) != plans(seed + 1)
    assert len(plans(seed)) == runs
    stories = plan_stories(seed, runs)
    early = count_early(stories)
    assert {type(story) for story in stories} == {*KINDS, *CAUGHT}
    assert {type(story) for story in stories[:early]} == {k for k in KINDS if not k.needs_upgrade}
    faults = plan_faults(seed, runs, early, len(stories))
    assert {fault for number, fault in faults.items() if number < len(stories)} == set(FAULTS)
