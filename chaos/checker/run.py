"""One run as the records show it, and how its messages are read."""

import json
from collections.abc import Iterator

from chaos.records import Record, Records, run_of

Findings = Iterator[tuple[str, str]]
"""The kind and the details of each violation that a check finds."""


class Run:
    """What each party recorded about one run: an ordinary one, a turn, a fork or a sub-agent."""

    def __init__(self, name: str, everyone: dict[str, Records]) -> None:
        self.name = name
        self._everyone = everyone

    def __getitem__(self, party: str) -> list[Record]:
        return self._everyone[self.name][party] if self.name in self._everyone else []

    def other(self, name: str) -> "Run":
        return Run(name, self._everyone)

    @property
    def caller(self) -> Record:
        """What its caller asked for. A sub-agent has the caller of the run that led to it."""
        if self["runs"]:
            return self["runs"][0]
        parent = self["sub_agents"][0]["parent"] if self["sub_agents"] else run_of(self.name)
        return self.other(parent).caller if parent != self.name else {}

    @property
    def family(self) -> list["Run"]:
        """The run and its sub-agents at any depth."""
        called = [self.other(call) for request in self["provider"] for call in request["calls"]]
        return [self, *(each for run in called if run["provider"] for each in run.family)]

    @property
    def end(self) -> str | None:
        lines = self["results"] or self["sub_agents"]
        return lines[-1]["end"] if lines else None

    @property
    def response(self) -> Record | None:
        return self["results"][0].get("response") if self["results"] else None

    @property
    def transcript(self) -> list[Record]:
        return self["transcripts"][-1]["messages"] if self["transcripts"] else []

    @property
    def inherited(self) -> list[Record]:
        """What its transcript has from a session's earlier turns or a fork's source."""
        if not (self["turns"] or self["forks"]):
            return []
        said = said_in(self.transcript)
        input = ["user", self.name]
        return self.transcript[: said.index(input)] if input in said else self.transcript

    @property
    def own(self) -> list[Record]:
        return self.transcript[len(self.inherited) :]

    @property
    def output(self) -> list[Record]:
        """The model's turns and the tools' results. Without a response, the transcript has them."""
        if self.response:
            return list(self.response["messages"])
        return [message for message in self.own if message["role"] != "user"]

    @property
    def summaries(self) -> list[Record]:
        """The requests for a summary whose replies are in the transcript."""
        texts = [text for role, text in said_in(self.transcript) if role == "user"]
        asked = [request for request in self["provider"] if request["summary"]]
        return [request for request in asked if any(request["text"] in text for text in texts)]

    @property
    def last_request(self) -> Record | None:
        """The request that the run's answer replied to."""
        answer = text_of(self.output[-1]) if self.end == "completed" and self.output else None
        return next((request for request in self["provider"] if request["text"] == answer), None)

    @property
    def parent_resets(self) -> list[Record]:
        return self.other(self["sub_agents"][0]["parent"])["resets"] if self["sub_agents"] else []

    def is_summary(self, text: str) -> bool:
        return any(request["text"] in text for request in self.summaries)


def calls_in(messages: list[Record]) -> dict[str, str]:
    """The tool of each call, by the call's name."""
    return {_name_of(call): call["name"] for call in parts_of("function_call", messages)}


def results_in(messages: list[Record]) -> dict[str, str]:
    """The result of each call, by the call's name."""
    names, results = {}, {}
    for part in (part for message in messages for part in message["contents"]):
        if part["type"] == "function_call":
            names[part["call_id"]] = _name_of(part)
        elif part["type"] == "function_result":
            results[names.get(part["call_id"], part["call_id"])] = part["result"]
    return results


def _name_of(call: Record) -> str:
    """The name that the model put in a call's arguments. Unlike an id, it is never reused."""
    arguments = call["arguments"]
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    return str(arguments.get("order") or arguments.get("input") or call["call_id"])


def is_answer(message: Record) -> bool:
    return message["role"] == "assistant" and not parts_of("function_call", [message])


def said_in(messages: list[Record]) -> list[list[str]]:
    return [[message["role"], text_of(message)] for message in messages]


def parts_of(type: str, messages: list[Record]) -> list[Record]:
    return [part for message in messages for part in message["contents"] if part["type"] == type]


def text_of(message: Record) -> str:
    return "".join(part.get("text") or part.get("result") or "" for part in message["contents"])


def with_sub_agents(steps: list[Record]) -> list[Record]:
    return [each for step in steps for each in (step, *with_sub_agents(step["sub_agents"]))]
