"""Judges the records. It knows the wire contract, and none of Perdure's code."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from chaos.fold import fold
from chaos.records import Record, Records

SAFE_TOOLS = {"lookup"}
GUARDED_TOOLS = {"refund"}

Findings = Iterator[tuple[str, str]]


class Violation(NamedTuple):
    kind: str
    run: str
    detail: str


def check(records: Records) -> list[Violation]:
    runs: defaultdict[str, Records] = defaultdict(lambda: defaultdict(list))
    for party, lines in records.items():
        for line in lines:
            if "run" in line:
                runs[line["run"]][party].append(line)
    return [Violation(kind, id, detail) for id, run in runs.items() for kind, detail in _run(run)]


def _run(run: Records) -> Findings:
    yield from (("error", line["error"]) for line in run["errors"])
    yield from _effects(run)
    if run["results"]:
        response = run["results"][0]["response"]
        yield from _turns(run, response["messages"])
        yield from _tool_results(run, response["messages"])
        yield from _streams(run, response)
        for witness, texts in _witnesses(run, response):
            yield from _messages(run["senders"], witness, texts)
        yield from _transcript(run, response)
    elif run["runs"]:
        yield "run lost or stuck", f"no result after {len(run['provider'])} model calls"


def _effects(run: Records) -> Findings:
    approved = {line["call"] for line in run["decisions"] if line["approved"]}
    for (tool, call), times in Counter((t["tool"], t["call"]) for t in run["tools"]).items():
        if times > 1 and tool not in SAFE_TOOLS:
            yield "unsafe tool run twice", f"{tool} ran {times} times for {call}"
        if tool in GUARDED_TOOLS and call not in approved:
            yield "tool run without approval", call


def _turns(run: Records, messages: list[Record]) -> Findings:
    """Each of the model's turns is one whole reply, and the last one is an answer."""
    whole = [(reply["text"], reply["calls"]) for reply in run["provider"] if not reply["fault"]]
    for message in messages:
        if message["role"] == "assistant":
            turn = (_text(message), [call["call_id"] for call in _of("function_call", [message])])
            if turn in whole:
                whole.remove(turn)
            else:
                yield "turn not the model's", f"{turn} was never sent whole, or is there twice"
    if not messages or messages[-1]["role"] != "assistant" or _of("function_call", messages[-1:]):
        yield "run lost or stuck", "it ended without an answer"


def _tool_results(run: Records, messages: list[Record]) -> Findings:
    calls = [call["call_id"] for call in _of("function_call", messages)]
    results = _of("function_result", messages)
    if (answered := [result["call_id"] for result in results]) != calls:
        yield "call without its result", f"the calls are {calls}, and the results {answered}"
    ran = {line["call"] for line in run["tools"]}
    for call in sorted(ran - set(calls)):
        yield "tool run off the record", call
    denied = {line["call"] for line in run["decisions"] if not line["approved"]}
    receipts = {(line["call"], line["receipt"]) for line in run["tool_ends"]}
    for result in results:
        call, text = result["call_id"], result["result"]
        never_ran = call not in ran and (call in denied or "was not run" in text)
        if not ((call, text) in receipts or never_ran or "Outcome unknown" in text):
            yield "result not the tool's", f"{call}: {text!r}"


def _streams(run: Records, response: Record) -> Findings:
    if len(run["subscribers"]) < 2:
        yield "subscriber stuck", f"{len(run['subscribers'])} of 2 ended"
    expected = [(m["message_id"], m["role"], m["contents"]) for m in response["messages"]]
    for subscriber in run["subscribers"]:
        name, updates = _name(subscriber), subscriber["updates"]
        if any(a["offset"] >= b["offset"] for a, b in pairwise(updates)):
            yield "stream out of order", name
        last = updates[-1].get("event", {}) if updates else {}
        if (last.get("type"), last.get("kind")) != ("end", "completed"):
            yield "stream without its end", name
        messages, usage = fold(updates)
        said = [(m["message_id"], m["role"], m["contents"]) for m in messages if not m["input_id"]]
        if said != expected:
            odd = [m for m in said + expected if (m in said) != (m in expected)] or "their order"
            yield "stream differs from result", f"{name}: {odd}"
        elif usage != response["usage"]:
            yield "stream differs from result", f"{name}: {usage}, not {response['usage']}"


def _witnesses(run: Records, response: Record) -> Iterator[tuple[str, list[str]]]:
    """The user's messages, as each party that should have them all saw them."""
    for request in _last_request(run, response):
        yield "the model", [text for role, text in request["saw"] if role == "user"]
    for line in run["transcripts"]:
        yield "the transcript", [_text(m) for m in line["messages"] if m["role"] == "user"]
    for line in run["subscribers"]:
        yield _name(line), [_text(m) for m in fold(line["updates"])[0] if m["input_id"]]


def _messages(sends: list[Record], witness: str, texts: list[str]) -> Findings:
    """A send without an answer may have arrived or not. Senders wait for each before the next."""
    accepted = {send["text"] for send in sends if send["outcome"] == "accepted"}
    possible = {send["text"]: send["mode"] for send in sends if send["outcome"] != "refused"}
    seen = Counter(texts[1:])  # The first is the run's input.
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


def _transcript(run: Records, response: Record) -> Findings:
    """It holds the response, and is what the model last saw, plus its answer."""
    for line in run["transcripts"]:
        messages = line["messages"]
        if [m for m in messages if m["role"] != "user"] != response["messages"]:
            yield "transcript differs", "from the result"
        before = [[m["role"], _text(m)] for m in messages[:-1]]
        if any(request["saw"] != before for request in _last_request(run, response)):
            yield "transcript differs", "from what the model saw"


def _last_request(run: Records, response: Record) -> list[Record]:
    return [request for request in run["provider"] if request["text"] == response["answer"]]


def _name(subscriber: Record) -> str:
    return f"the {subscriber['when']} subscriber via {subscriber['via']}"


def _of(type: str, messages: list[Record]) -> list[Record]:
    return [part for message in messages for part in message["contents"] if part["type"] == type]


def _text(message: Record) -> str:
    return "".join(part.get("text") or part.get("result") or "" for part in message["contents"])
