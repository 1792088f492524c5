"""The checks of promises 1 to 10: nothing is lost, doubled or redone, and streams are true."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise

from chaos.checker.run import (
    Findings,
    Run,
    calls_in,
    is_answer,
    parts_of,
    results_in,
    said_in,
    text_of,
    with_sub_agents,
)
from chaos.fold import fold
from chaos.records import Record

READ_ONLY_TOOLS = {"glance"}
SAFE_TOOLS = {"lookup", "photograph", "scribble", "tally", *READ_ONLY_TOOLS}
DELEGATED_TOOLS = {"reserve", "ship"}
WAITING_TOOLS = {"wait", "ask_user"}
BACKGROUND_TOOLS = {"audit", "inquire", "courier", "notary"}
NEWLY_BACKGROUND_TOOLS = {"settle"}
"""The deploy moves these to the background, so a call that waits across it can go either way."""
REMOVED_TOOLS = {"retire", "revoke", "coupon", "witness", "appraiser"}
STARTED = "Started in the background"
NO_ANSWER = "the run ended before its answer came"
DELIVERY = re.compile(r"The background call (\S+) (?:has ended.*?\n\n)?(.*)", re.DOTALL)
"""The message that brings a background call's result, or says that the call was stopped."""
RESET = "This run was reset"
"""How the message begins that lists the calls which a reset has not undone."""
DESKS = ("reception", "cashier")
"""The agents of a handoff story, which begins at the first."""
HANDED_OVER = {
    f"The conversation is now with {desk}.": desk
    for desk in (*DESKS, "teller", "office", "billing")
}


def effects(run: Run) -> Findings:
    """An unsafe call runs at most once, whatever befell its run, a reset included."""
    for (tool, call), times in Counter((t["tool"], t["call"]) for t in run["tools"]).items():
        if times > 1 and tool not in SAFE_TOOLS:
            yield "unsafe tool run twice", f"{tool} ran {times} times for {call}"


def lists(run: Run) -> Findings:
    """Each search attribute has one column, and lists find a run by tenant and by agent."""
    for line in run["attributes"]:
        columns = Counter(line["columns"].values())
        for name in line["wanted"]:
            if columns[name] != 1:
                yield "attribute not registered once", f"{name} has {columns[name]} columns"
    for line in run["lists"]:
        if line["tenants"] != [run.caller["labels"]["tenant"]] or len(line["agents"]) != 1:
            yield "run listed wrongly", f"it is under {line['tenants']} and {line['agents']}"


def _results_of(run: Run, call: str) -> set[str]:
    """What the tool or the sub-agent really returned, or what was sent for an external call."""
    is_external = any(line["call"] == call and line.get("external") for line in run["tools"])
    if is_external or calls_in(run.output).get(call) == "ask_user":
        sent = [line["answer"] for line in run["answers"] if line["call"] == call]
        return {answer for answer in sent if isinstance(answer, str)}
    receipts = {line["receipt"] for line in run["tool_ends"] if line["call"] == call}
    endings = [line["messages"][-1] for line in run.other(call)["transcripts"]]
    return receipts | {text_of(message) for message in endings if is_answer(message)}


def _ending(run: Run) -> Findings:
    if run["results"] and run.end != ("cancelled" if run["cancels"] else "completed"):
        yield "wrong ending", f"{run.end}, after {len(run['cancels'])} cancels"
    if run.end == "completed" and not (run.output and is_answer(run.output[-1])):
        yield "run lost or stuck", "it ended without an answer"


def _turns(run: Run) -> Findings:
    """Each of the model's turns is one whole reply, and so is each summary."""
    whole = [(reply["text"], reply["calls"]) for reply in run["provider"] if not reply["fault"]]
    for message in run.output:
        if message["role"] == "assistant":
            turn = (text_of(message), list(calls_in([message])))
            if turn in whole:
                whole.remove(turn)
            else:
                yield "turn not the model's", f"{turn} was never sent whole, or is there twice"
    for request in run.summaries:
        if request["fault"]:
            yield "turn not the model's", f"the summary {request['text']} was never sent whole"


def _tool_results(run: Run) -> Findings:
    for messages in (run.output, run.transcript):
        calls = [call["call_id"] for call in parts_of("function_call", messages)]
        answered = [result["call_id"] for result in parts_of("function_result", messages)]
        if answered != calls:
            yield "call without its result", f"the calls are {calls}, and the results {answered}"
    tools = {line["call"]: line["tool"] for line in run["tools"]}
    asked = {call: request["at"] for request in run["provider"] for call in request["calls"]}
    ran = set(tools) | {call for call in asked if run.other(call)["provider"]}
    names = calls_in(run.output)
    for call in sorted(ran - set(names)):
        is_undone = any(asked.get(call, reset["at"]) < reset["at"] for reset in run["resets"])
        # A read-only call may begin in a message that is then withdrawn.
        if not (is_undone or run.parent_resets or tools.get(call) in READ_ONLY_TOOLS):
            yield "tool run off the record", call
    for call, text in results_in(run.output).items():
        has_printed = names.get(call) == "shell" and not text.startswith("Error")
        if names.get(call) == "wait" or has_printed or run.other(call).end == "failed":
            continue  # These have checks of their own.
        is_missing = names.get(call) in ("wipe", *REMOVED_TOOLS) and text.startswith("Error")
        never_ran = call not in ran and ("was not run" in text or is_missing)
        timed_out = names.get(call) in DELEGATED_TOOLS and (
            "timed out" in text or ("No worker" in text and call not in ran)
        )
        is_real = _is_real(run, call, names.get(call), text)
        unanswered = run.end == "cancelled" and NO_ANSWER in text and call in ran
        if not (is_real or never_ran or unanswered or timed_out or "Outcome unknown" in text):
            yield "result not the tool's", f"{call}: {text!r}"


def _is_real(run: Run, call: str, tool: str | None, text: str) -> bool:
    """Whether the text is the tool's own result, or rightly says that the call has started."""
    if text.startswith(STARTED):
        return tool in BACKGROUND_TOOLS | NEWLY_BACKGROUND_TOOLS
    real = HANDED_OVER if tool == "transfer" else _results_of(run, call)
    return text in real and tool not in BACKGROUND_TOOLS


def _deploy(run: Run) -> Findings:
    """A run that the deploy caught keeps the results that it had, and gets its sub-agents' answers.

    Other runs may be told that such an outcome is unknown, since a message can interrupt them.
    """
    for line in run["caught"]:
        results = results_in(run.output)
        for call, text in line["finished"].items():
            if results.get(call) != text:
                yield "result discarded", f"{call} had {text!r}, and has {results.get(call)!r}"
        results |= _deliveries([text for _, text in said_in(run.own)])
        for call, text in results.items():
            if run.other(call)["provider"] and text not in _results_of(run, call):
                yield "result discarded", f"the sub-agent {call} ran, and its result is {text!r}"


def _answers(run: Run) -> Findings:
    """A call accepts at most one answer, which then is its result.

    A refused answer can be the result too: a client that has lost the receipt sends it again.
    """
    results = results_in(run.output) | dict(_deliveries([text for _, text in said_in(run.own)]))
    accepted = [line for line in run["answers"] if line["outcome"] == "accepted"]
    for call, times in Counter(line["call"] for line in accepted).items():
        if times > 1:
            yield "answer doubled", f"{call} accepted {times} answers"
    for line in accepted:
        call, answer, result = line["call"], line["answer"], results.get(line["call"], "")
        is_cut_off = run.end == "cancelled" and result.startswith((STARTED, "was stopped"))
        if not isinstance(answer, str):
            yield "wrong answer accepted", f"{call}: {answer!r}"
        elif result != answer and not is_cut_off:
            yield "answer lost", f"{call} accepted {answer!r}, and its result is {result!r}"


def _background(run: Run) -> Findings:
    """Each call that was started reports once, with its own result. A cancel can come first."""
    started = {call for call, text in results_in(run.output).items() if text.startswith(STARTED)}
    for witness, texts in _witnesses(run):
        deliveries = _deliveries(texts)
        seen = Counter(call for call, _ in deliveries)
        for call in sorted(started - set(seen)) if run.end == "completed" else ():
            yield "background result lost", f"{witness} lacks that of {call}"
        for call, text in deliveries:
            if seen[call] > 1:
                yield (
                    "background result doubled",
                    f"{witness} has that of {call} {seen[call]} times",
                )
            is_stopped = run.end == "cancelled" and text.startswith("was stopped")
            is_true = text in _results_of(run, call) or is_stopped or "Outcome unknown" in text
            if not (call in started and is_true):
                yield "result not the tool's", f"{witness} has for {call}: {text!r}"


def _streams(run: Run) -> Findings:
    if run["results"] and len(run["subscribers"]) < 2:
        yield "subscriber stuck", f"{len(run['subscribers'])} of 2 ended"
    expected = [(m["message_id"], m["role"], m["contents"]) for m in run.output]
    for subscriber in run["subscribers"]:
        name, updates = _name(subscriber), subscriber["updates"]
        if any(a["offset"] >= b["offset"] for a, b in pairwise(updates)):
            yield "stream out of order", name
        last = updates[-1].get("event", {}) if updates else {}
        if (last.get("type"), last.get("kind")) != ("end", run.end):
            yield "stream without its end", name
        messages, usage = fold(updates)
        said = [(m["message_id"], m["role"], m["contents"]) for m in messages if not m["input_id"]]
        if said != expected:
            odd = [m for m in said + expected if (m in said) != (m in expected)] or "their order"
            yield "stream differs from result", f"{name}: {odd}"
        elif run.response and usage != run.response["usage"]:
            yield "stream differs from result", f"{name}: {usage}, not {run.response['usage']}"


def _inputs(run: Run) -> Findings:
    for witness, texts in _witnesses(run):
        if texts[:1] != [run.name]:
            yield "message lost", f"{witness} doesn't begin with the run's input"
        letters = [text for text in texts[1:] if not (run.is_summary(text) or DELIVERY.match(text))]
        if run["resets"]:
            letters = [text for text in letters if not text.startswith(RESET)]
        yield from _messages(run["senders"], witness, letters)


def _witnesses(run: Run) -> Iterator[tuple[str, list[str]]]:
    """The user's messages, as each party that should have them all saw them."""
    if run.last_request and not run.summaries:
        saw = run.last_request["saw"][len(run.inherited) :]
        yield "the model", [text for role, text in saw if role == "user"]
    yield "the transcript", [text for role, text in said_in(run.own) if role == "user"]
    for line in run["subscribers"]:
        yield _name(line), [text_of(m) for m in fold(line["updates"])[0] if m["input_id"]]


def _messages(sends: list[Record], witness: str, texts: list[str]) -> Findings:
    """A send without an answer may have arrived or not. Senders wait for each before the next."""
    accepted = {send["text"] for send in sends if send["outcome"] == "accepted"}
    possible = {send["text"]: send["mode"] for send in sends if send["outcome"] != "refused"}
    seen = Counter(texts)
    for text in sorted(accepted - set(seen)):
        yield "message lost", f"{witness} lacks {text}"
    for text, times in seen.items():
        if times > 1:
            yield "message doubled", f"{witness} has {text} {times} times"
        if text not in possible:
            yield "message never accepted", f"{witness} has {text}"
    for mode in sorted(set(possible.values())):
        arrived = [text for text in seen if possible.get(text) == mode]
        if arrived != [text for text in possible if text in arrived]:
            yield "message reordered", f"{witness} has {arrived}"


def _transcript(run: Run) -> Findings:
    """It holds the response, and is what the model last saw, plus its answer."""
    if [message for message in run.own if message["role"] != "user"] != run.output:
        yield "transcript differs", "from the result"
    request = run.last_request
    if request and not run.summaries and request["saw"] != said_in(run.transcript[:-1]):
        yield "transcript differs", "from what the model saw"


def _compaction(run: Run) -> Findings:
    """The model sees the latest summary, and in order all that no summary was made from."""
    if not (run.summaries and run.last_request):
        return
    saw, before = run.last_request["saw"], said_in(run.transcript[:-1])
    if not any(run.summaries[-1]["text"] in text for _, text in saw):
        yield "compaction lost something", "the model didn't see the summary"
    remaining = iter(before)
    if not all(message in remaining for message in saw if not run.is_summary(message[1])):
        yield "transcript differs", "from what the model saw beside the summary"
    summarised = "\n".join(text for request in run.summaries for _, text in request["saw"])
    for role, text in before:
        if [role, text] not in saw and text not in summarised:
            yield "compaction lost something", f"{text!r} is neither kept nor summarised"


def _steps(run: Run) -> Findings:
    """They account for the run's usage, and exceed it only by what the run never heard of."""
    for line in run["steps"]:
        steps = line["steps"]
        if _began_before_the_record(run, steps):
            continue
        if (attempts := sum(step["attempts"] for step in steps)) < len(run["provider"]):
            yield "steps differ", f"{attempts} attempts made {len(run['provider'])} requests"
        if not run.response:
            continue
        tree = with_sub_agents(steps)
        counted = sum(step["usage"]["total_token_count"] for step in tree)
        used = run.response["usage"].get("total_token_count", 0)
        errors = {error for step in tree for error in step.get("errors", ())}
        interrupts = any(send["mode"] == "interrupt" for send in run["senders"])
        may_exceed = errors & {"interrupted", "worker_lost"} or interrupts or run["resets"]
        if counted < used or (counted > used and not may_exceed):
            yield "steps differ", f"they have {counted} tokens, and the run {used}"


def _began_before_the_record(run: Run, steps: list[Record]) -> bool:
    """The test begins with workers of the release, which keep no record."""
    if not (steps and all("started_at" in step for step in steps)):
        return bool(steps) or not run.response
    first = min(datetime.fromisoformat(step["started_at"]) for step in steps).timestamp()
    return any(request["at"] < first for request in run["provider"])


def _session(run: Run) -> Findings:
    for turn in run["turns"]:
        if run.inherited != run.other(turn["previous"]).transcript:
            yield "session differs", f"from what {turn['previous']} left"


def _fork(run: Run) -> Findings:
    """It begins as its source does, and has each result that the source had by then."""
    for fork in run["forks"]:
        source = run.other(fork["source"])
        copied = said_in([message for message in run.inherited if message["role"] != "tool"])
        original = said_in([message for message in source.transcript if message["role"] != "tool"])
        is_whole = fork["step"] is None and not fork["finished"]
        if not copied or copied != (original if is_whole else original[: len(copied)]):
            yield "fork differs", f"it has {copied}, and its source {original}"
        ours, theirs = results_in(run.inherited), results_in(source.transcript)
        for call in fork["finished"] or ours:
            if ours.get(call) != theirs.get(call):
                yield "fork lost a result", f"{call}: {ours.get(call)!r}, not {theirs.get(call)!r}"


def _sub_agent(run: Run) -> Findings:
    """It runs once. A reset can start it anew, unless its answer came before the reset's point."""
    if not (lines := run["sub_agents"]):
        return
    parent = run.other(lines[0]["parent"])
    answers = _results_of(parent, run.name)
    shown = [r["at"] for r in parent["provider"] if any(text in answers for _, text in r["saw"])]
    resets = [reset for reset in parent["resets"] if not any(at < reset["to"] for at in shown)]
    if len(lines) > 1 + sum(reset["attempts"] for reset in resets):
        yield "sub-agent run twice", f"as {[line['id'] for line in lines]}"


def _abandoned(run: Run) -> Findings:
    """The model and the status are told of each unsafe call that a reset took out of the run."""
    if not (run["resets"] and run.last_request):
        return
    kept = calls_in(run.output)
    dropped = [run.other(c) for r in run["provider"] for c in r["calls"] if c not in kept]
    lines = [line for line in run["tools"] if line["call"] not in kept]
    lines += [line for child in dropped for each in child.family for line in each["tools"]]
    witnesses = {
        "the model": [text for _, text in run.last_request["saw"] if text.startswith(RESET)],
        "the status": [text for line in run["notices"] for text in line["notices"]],
    }
    for line in lines:
        if line["tool"] not in SAFE_TOOLS and line["at"] < run["resets"][-1]["began"]:
            for witness, texts in witnesses.items():
                if not any(line["call"] in text for text in texts):
                    yield "abandoned call untold", f"{witness} doesn't know of {line['call']}"


def _resends(run: Run) -> Findings:
    """A turn that is sent again gets the first one's response, and no resend ends a wait."""
    for line in run["resends"]:
        if (line["end"], line.get("response")) != (run.end, run.response):
            yield "resend answered differently", f"{line['end']}: {line.get('response')}"
    released = min((line["at"] for line in run["releases"]), default=math.inf)
    for message in run.output:
        if WAITING_TOOLS.intersection(calls_in([message]).values()):
            [turn] = said_in([message])
            if any(turn in r["saw"] and r["at"] < released for r in run["provider"]):
                yield "wait ended early", f"the model went on after {turn[1]!r}"


def _handoffs(run: Run) -> Findings:
    """Each turn and each call has the model and middleware of the agent that had the run then."""
    if not any(line.get("kind") == "handoff" for line in run["runs"]):
        return
    owner, requests = DESKS[0], {request["text"]: request for request in run["provider"]}
    ran = {line["call"] for line in run["tools"]}
    for message in run.output:
        if message["role"] != "assistant":
            owner = HANDED_OVER.get(text_of(message), owner)
            continue
        request = requests.get(text_of(message), {})
        seen = [message.get("author_name"), request.get("model"), request.get("stamp")]
        if set(seen) != {owner}:
            yield "wrong agent", f"{owner}'s turn has the author, model and middleware {seen}"
        for call in ran.intersection(request.get("calls", ())):
            if (hooks := {line["agent"] for line in run["hooks"] if line["call"] == call}) != {
                owner
            }:
                yield "wrong agent", f"{owner}'s call {call} passed the middleware of {hooks}"


CHECKS = (
    _ending,
    _turns,
    _tool_results,
    _deploy,
    _answers,
    _background,
    _streams,
    _inputs,
    _transcript,
    _compaction,
    _steps,
    _session,
    _fork,
    _sub_agent,
    _abandoned,
    _resends,
    _handoffs,
)
"""What must hold for each run that has completed or was cancelled."""


def _deliveries(texts: list[str]) -> list[tuple[str, str]]:
    """The call and the result of each text that comes from the background."""
    return [(match[1], match[2]) for text in texts if (match := DELIVERY.match(text))]


def _name(subscriber: Record) -> str:
    return f"the {subscriber['when']} subscriber via {subscriber['via']}"
