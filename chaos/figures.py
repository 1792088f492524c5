"""How much happened, and whether the faults hit anything."""

from collections import Counter

from chaos.checker.durability import STARTED
from chaos.records import Record, Records


def figures(records: Records) -> dict[str, Counter[str]]:
    sends = Counter(s["text"] for s in records["senders"] if s["outcome"] == "accepted")
    modes = {send["text"]: send["mode"] for send in records["senders"]}
    decisions = {line["call"]: line["approved"] for line in records["decisions"]}
    results = [
        part["result"]
        for line in records["results"]
        for message in line.get("response", {}).get("messages", ())
        for part in message["contents"]
        if part["type"] == "function_result"
    ]
    hit: Counter[str] = Counter()
    for fault in records["faults"]:
        hit[fault["fault"]] += _in_flight(records, fault)
    histories = records["histories"]
    return {
        "runs": Counter(line["end"] for line in records["results"]),
        "kinds of run": Counter(line["kind"] for line in records["runs"]),
        "sub-agents": Counter(line["end"] for line in records["sub_agents"]),
        "runs across the upgrade": Counter(_across(records, "upgrade", "old")),
        "runs across the deploy": Counter(_across(records, "deploy", "worker")),
        "events": Counter(
            rollovers=sum(history["rollovers"] for history in histories),
            handoffs=sum(result.startswith("The conversation is now") for result in results),
            background=sum(result.startswith(STARTED) for result in results),
            summaries=sum(r["summary"] and not r["fault"] for r in records["provider"]),
            **{
                party: len(records[party])
                for party in ("cancels", "forks", "resets", "resends", "erasures")
            },
        ),
        "jobs": Counter(line["kind"] for line in records["jobs"]),
        "their items": Counter(line["error"] or "completed" for line in records["items"]),
        "their model calls": Counter(r["fault"] or "sound" for r in records["item_requests"]),
        "batches": Counter(f"{line['api']} {line['status']}" for line in records["batches"]),
        "model calls": Counter(request["fault"] or "sound" for request in records["provider"]),
        "tool runs": Counter(line["tool"] for line in records["tools"]),
        "tool results": Counter(
            all=len(results), unknown=sum("Outcome unknown" in result for result in results)
        ),
        "decisions": Counter("approved" if yes else "denied" for yes in decisions.values())
        + Counter(stale=len(records["stale_decisions"])),
        "guarded calls, by agent": Counter(line["agent"] for line in records["guards"]),
        "costs": Counter("partial" if c["cost"] is None else "whole" for c in records["costs"]),
        "answers": Counter(line["outcome"] for line in records["answers"]),
        "messages accepted": Counter(modes[text] for text in sends),
        "sends": Counter(send["outcome"] for send in records["senders"])
        + Counter(resent=sends.total() - len(sends)),
        "subscribers": Counter(f"{s['when']} via {s['via']}" for s in records["subscribers"]),
        "faults": Counter(fault["fault"] for fault in records["faults"]),
        "calls in flight at a fault": hit,
        "steps taken over, after": Counter(cause for h in histories for cause in h["repeats"]),
        "stale attempts": Counter(fenced=sum(worker["fenced"] for worker in records["workers"])),
    }


def _across(records: Records, fault: str, workers: str) -> list[str]:
    """The kind of each run that these workers served, and that ended after they were replaced."""
    times = [line["at"] for line in records["faults"] if line["fault"] == fault]
    begun = {line["run"] for line in records["provider"] if line["worker"].startswith(workers)}
    later = {line["run"] for line in records["results"] if times and line["at"] > times[0]}
    return [line["kind"] for line in records["runs"] if line["run"] in begun & later]


def _in_flight(records: Records, fault: Record) -> int:
    """The model and tool calls under way on the worker that was struck, or else on all."""
    at, everyone = fault["at"], fault["target"] == fault["fault"]
    calls = (call for party in ("provider", "tools") for call in records[party])
    return sum(
        call["at"] <= at < call["at"] + call["seconds"]
        for call in calls
        if everyone or call["worker"] == fault["target"]
    )
