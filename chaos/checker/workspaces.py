"""The checks that a run's files and state are exactly what its transcript says."""

import re

from chaos.checker.run import Findings, Run, calls_in, results_in

FILE_TOOLS = {"shell", "scribble"}
"""Each appends its call's name to one file. `tally` appends it to a list in the state."""
_CALL = re.compile(r"^\S+_\d+_\d+$", re.MULTILINE)


def _finished(run: Run, tools: set[str]) -> dict[str, str]:
    """The results of these tools' successful calls, in order, the inherited ones included."""
    names = calls_in(run.transcript)
    return {
        call: text
        for call, text in results_in(run.transcript).items()
        if names.get(call) in tools and not text.startswith("Error")
    }


def _beginnings(run: Run, tools: set[str], kind: str) -> Findings:
    """Each call found what all the calls before it had written, once each, and nothing else."""
    finished, own = _finished(run, tools), calls_in(run.own)
    found = {line["receipt"]: line["found"] for line in run["tools"] if "found" in line}
    for place, (call, text) in enumerate(finished.items()):
        # The command prints the file after it has added its own line.
        seen = _CALL.findall(text) if own.get(call) == "shell" else [*found.get(text, ()), call]
        if call in own and seen != (expected := list(finished)[: place + 1]):
            yield kind, f"{call} left {seen}, not {expected}"


def _files(run: Run) -> Findings:
    yield from _beginnings(run, FILE_TOOLS, "files differ")
    for line in run["files"]:
        if line["lines"] != (expected := list(_finished(run, FILE_TOOLS))):
            yield "files differ", f"they end with {line['lines']}, not {expected}"


def _state(run: Run) -> Findings:
    """The last model call has one count for each tally, and one for each earlier model turn."""
    yield from _beginnings(run, {"tally"}, "state differs")
    if run.last_request and run.caller.get("agent") == "builder":
        turns = sum(message["role"] == "assistant" for message in run.transcript)
        expected = f"{len(_finished(run, {'tally'}))} tallies, turn {turns}"
        if (seen := run.last_request["state"]) != expected:
            yield "state differs", f"the last model call had {seen!r}, not {expected!r}"


CHECKS = (_files, _state)
"""What must hold for each run that has completed or was cancelled."""
