"""The checks of jobs, batches and budgets. A story's records all bear the name of its job."""

from collections import Counter

from chaos.checker.run import Findings, Run
from chaos.records import Record

OVERSHOOT = 2
"""In calls. One may begin just below a limit, and a fault can end another's reservation early."""
ROUNDING = 1e-9


def _sound(job: Run) -> list[Record]:
    return [request for request in job["item_requests"] if not request["fault"]]


def _results(job: Run) -> Findings:
    """Each item has one result, which is a whole answer that the model gave to that item."""
    [plan] = job["jobs"]
    counts = Counter(line["item"] for line in job["items"])
    for item in sorted({*plan["items"], *counts}):
        if counts[item] != (item in plan["items"]):
            yield "item without one result", f"{item} has {counts[item]}"
    answers = {(each["item"], each["text"]) for each in _sound(job) if not each["calls"]}
    for line in job["items"]:
        is_refused = plan["kind"] == "budget" and line["error"] == "limit_exceeded"
        if not is_refused and (line["item"], line["answer"]) not in answers:
            yield "wrong item result", f"{line['item']} has {line['error'] or line['answer']!r}"


def _status(job: Run) -> Findings:
    """It counts each item, and at least the cost of one reply for each step."""
    steps = {(each["item"], each["step"]): each["dollars"] for each in _sound(job)}
    paid = sum(each["dollars"] for each in _sound(job))
    is_batched = job["jobs"][0]["kind"] == "batched job"
    for end in (line for line in job["job_ends"] if "state" in line):
        if (end["state"], end["completed"]) != ("completed", len(job["jobs"][0]["items"])):
            yield "wrong job status", f"{end['state']}, with {end['completed']} completed"
        # A direct call that broke off may add to the cost. A batch has no such calls.
        is_over = is_batched and end["known_cost"] > paid + ROUNDING
        if is_over or end["known_cost"] < sum(steps.values()) - ROUNDING:
            yield "wrong cost", f"the job has {end['known_cost']}, and the provider {paid}"


def _batched(job: Run) -> Findings:
    """Each step is in a batch, and is paid for once. A request that failed is not paid for."""
    if job["jobs"][0]["kind"] != "batched job":
        return
    for request in job["item_requests"]:
        if not request["batch"]:
            yield "call outside a batch", request["text"]
    for (item, step), times in Counter((r["item"], r["step"]) for r in _sound(job)).items():
        if times > 1:
            yield "batch request paid twice", f"step {step} of {item} has {times} answers"


def _limits(job: Run) -> Findings:
    """The answers that a limit let through exceed it by about one call."""
    for line in job["limits"]:
        if line["answers"] * line["call"] > line["limit"] + OVERSHOOT * line["call"]:
            calls = line["limit"] / line["call"]
            yield "budget overshot", f"{line['answers']} answers, with room for {calls:.1f}"


def _spend(job: Run) -> Findings:
    """A budget refuses runs only once it is spent, and a deletion takes nothing from it."""
    for line in job["spends"]:
        [limit] = job["limits"]
        if line["before"]["the budget"] < limit["limit"] - ROUNDING:
            yield "refused within budget", f"{line['before']} is spent of {limit['limit']}"
        for view, before in line["before"].items():
            least = max(before, limit["answers"] * limit["call"])
            if line["after"][view] < least - ROUNDING:
                yield "spend lost", f"{view} has {line['after'][view]} of {least}"
        if line["admitted"]:
            yield "spend lost", "a run was admitted after the deletion"


def judge(run: Run) -> Findings:
    for line in run["batches"]:
        if not line["deleted"]:
            yield "batch left", f"{line['batch']} is {line['status']} at {line['api']}"
    for line in run["vendor_files"]:
        yield "batch left", f"the file {line['file']}"
    if run["job_ends"]:
        for check in (_results, _status, _batched, _limits, _spend):
            yield from check(run)
    elif run["jobs"]:
        yield "job lost or stuck", f"{len(run['items'])} results, {len(_sound(run))} replies"
