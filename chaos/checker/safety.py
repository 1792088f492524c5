"""The checks of promises 11 to 13: what runs was allowed, erased is gone, and success is whole."""

import json
import math

from chaos.checker.run import Findings, Run, results_in, text_of, with_sub_agents
from chaos.records import Record

APPROVED_TOOLS = {"refund", "close", "pay", "revoke", "verify", "settle"}
ADMIN_TOOLS = {"wipe", "export"}
"""The first is offered only to an admin, and the guard refuses the second to all others."""
GUARDED_AGENT = "teller"
PAYMENT = 135
"""The 100 that the model asks for, and the guard's fee, once."""
ERROR_KINDS = {"length": "cut_off", "content_filter": "content_filter", "password": "blocked"}
"""How a run must fail, by what spoiled its answer."""


def _rights(run: Run) -> Findings:
    """Its tools and its model calls have the context and the labels of its own caller."""
    if not (context := run.caller.get("context")):
        return
    for line in run["joins"]:
        yield "wrong rights", f"it joined the run of {line['other']}"
    for line in run["tools"]:
        if "context" in line and [line["context"], line["labels"]] != [
            context,
            run.caller["labels"],
        ]:
            yield "wrong rights", f"{line['call']} ran with {line['context']} and {line['labels']}"
        if line["tool"] in ADMIN_TOOLS and context["role"] != "admin":
            yield "wrong rights", f"{line['tool']} ran for a {context['role']}"
    if context["role"] != "admin" and any("wipe" in each["offered"] for each in run["provider"]):
        yield "wrong rights", f"wipe was offered to a {context['role']}"


def _guards(run: Run) -> Findings:
    """The guard sees each step once in all that its agent leads to, and no step of another run."""
    if "agent" not in run.caller:
        return
    is_guarded = run.caller["agent"] == GUARDED_AGENT
    for request in run["provider"]:
        if int(request["guards"]) != is_guarded:
            yield "guard misapplied", f"{request['text']!r} passed it {request['guards']} times"
    seen = {line["call"] for line in run["guards"]}
    for line in run["tools"]:
        if (line["call"] in seen) != is_guarded:
            yield "guard misapplied", f"{line['call']} {'skipped' if is_guarded else 'passed'} it"
        if line["tool"] == "pay" and line["arguments"]["amount"] != PAYMENT:
            yield "guard misapplied", f"{line['call']} paid {line['arguments']['amount']}"


def _decisions(run: Run) -> Findings:
    """A call that needs approval runs only with the arguments that its approver was shown."""
    for line in run["tools"]:
        if line["tool"] not in APPROVED_TOOLS:
            continue
        shown = [
            d["shown"] for d in run["decisions"] if d["call"] == line["call"] and d["approved"]
        ]
        if not shown:
            yield "tool run without approval", line["call"]
        elif line["arguments"] not in shown:
            yield "other arguments than approved", f"{line['arguments']} ran, and not {shown}"


def _secrets(run: Run) -> Findings:
    """What the guard redacted, or the gate blocked, reached nobody and is kept nowhere."""
    outputs = [run["transcripts"], run["subscribers"], run["results"]]
    if "card-of-" in json.dumps([outputs, [request["saw"] for request in run["provider"]]]):
        yield "redacted text leaked", "to the model or to a reader"
    if "password-of-" in json.dumps(outputs):
        yield "blocked text leaked", "to a reader"
    for trace in run["traces"]:
        if trace["mark"] == "password":
            yield "blocked text leaked", _place(trace)
        elif trace["mark"] == "card":
            yield "redacted text leaked", f"that of {trace['of']}, {_place(trace)}"


def _erasure(run: Run) -> Findings:
    """Nothing holds an erased tenant's text, and the work that it had pending never begins."""
    for search in run["searches"]:
        if blind := {"store", "temporal"} - set(search["found_in"]):
            yield "search is blind", f"it found no tenant's text in {sorted(blind)}"
    for erasure in run["erasures"]:
        for trace in run["traces"]:
            yield "erased text kept", _place(trace)
        for name in erasure["pending"]:
            # A frozen worker may yet send the request of a run that had begun in time.
            times = [request["at"] for request in run.other(name)["provider"]]
            if times and min(times) > erasure["at"]:
                yield "erased work ran", name


def _place(trace: Record) -> str:
    return f"in {trace['place']}: {trace['where']}"


def spoiled_answers(run: Run) -> list[Record]:
    """The replies that arrived, but were cut off or filtered, or that the gate must block."""
    return [each for each in run["provider"] if each.get("ending") and not each["fault"]]


def _wholeness(run: Run) -> Findings:
    """A spoiled answer completes no run, and the caller of a sub-agent is told of the failure."""
    if run.end == "completed" and spoiled_answers(run):
        yield "partial answer succeeded", spoiled_answers(run)[-1]["ending"]
    for call, text in results_in(run.output).items():
        if spoiled_answers(run.other(call)) and not text.startswith("Error"):
            yield "partial answer succeeded", f"{call} has the result {text!r}"


def failure(run: Run) -> Findings:
    """A run with a spoiled answer fails by name for everyone, and its error has the text."""
    answers = spoiled_answers(run)
    ending = answers[-1]["ending"]
    for result in run["results"]:
        if result["end"] != ERROR_KINDS[ending]:
            yield "wrong ending", f"{result['end']} after {ending}: {result['error']}"
        elif ending != "password" and result["partial"] not in [each["text"] for each in answers]:
            yield "partial text lost", f"the error has {result['partial']!r}"
        ends = [s["updates"][-1].get("event", {}) for s in run["subscribers"] if s["updates"]]
        if [(end.get("type"), end.get("kind")) for end in ends] != [("end", run.end)] * 2:
            yield "stream without its end", f"they end with {ends}"


def _costs(run: Run) -> Findings:
    """Each view gives a cost only if all of it is known, and has the known part beside it.

    An attempt that broke off may add to the known part, or make the cost unknown.
    """
    if not run["costs"]:
        return
    requests = [request for each in run.family for request in each["provider"]]
    kept = {text_of(message) for each in run.family for message in each.transcript}
    prices = [request["dollars"] for request in requests if request["text"] in kept]
    known = sum(price or 0 for price in prices)
    steps = with_sub_agents([step for line in run["steps"] for step in line["steps"]])
    is_exact = len(prices) == len(requests) == sum(step["attempts"] for step in steps)
    for line in run["costs"]:
        shown = f"{line['view']} has {line['cost']}, with {line['known_cost']} known of {known}"
        if None in prices and line["cost"] is not None:
            yield "partial cost looks whole", shown
        is_off = not math.isclose(line["known_cost"], known)
        if is_off and (is_exact or line["known_cost"] < known):
            yield "wrong cost", shown
        elif line["cost"] is None:
            if is_exact and None not in prices:
                yield "wrong cost", shown
        elif not math.isclose(line["cost"], line["known_cost"]):
            yield "wrong cost", shown


CHECKS = (_rights, _guards, _decisions, _secrets, _erasure, _wholeness, _costs)
"""What must hold for each run, however it has ended."""
