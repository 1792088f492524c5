"""What a run needs from a person, with the commands that give it."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perdure.protocol.budgets import names_a_budget
from perdure.protocol.status import PendingApproval, PendingCall
from perdure.protocol.transcript_text import ARGUMENT_LENGTH, call_text
from perdure.protocol.values import preview, shorten


def chosen(question: PendingCall, text: str) -> str:
    """The choice that `text` names by its number or in another case, or else `text` itself."""
    choices = _choices(question)
    named = {choice.strip().casefold(): choice for choice in choices}
    if _are_numbered(choices):
        named |= {f"{n}{dot}": choice for n, choice in enumerate(choices, 1) for dot in ("", ".")}
    return text if text in choices else named.get(text.strip().casefold(), text)


def _choices(question: PendingCall) -> list[str]:
    choices = question.arguments.get("choices")
    return [str(choice) for choice in choices] if isinstance(choices, list) else []


def _are_numbered(choices: Sequence[str]) -> bool:
    """If a choice is a number itself, an answer such as `2` would have two meanings."""
    return not any(choice.strip().isdecimal() for choice in choices)


@dataclass(frozen=True)
class Hints:
    """Describes what the run `run_id` waits for."""

    run_id: str
    address: str | None = None

    def command(self, verb: str, *arguments: str, options: Sequence[str] = ()) -> str:
        """A command on this run, to be pasted into a shell."""
        values = [self.run_id, *arguments]
        flags = [*(["--address", self.address] if self.address else []), *options]
        looks_like_flag = any(value.startswith("-") for value in values)
        words = [*flags, "--", *values] if looks_like_flag else [*values, *flags]
        return shlex.join(["perdure", verb, *words])

    def approval(self, call: PendingApproval) -> str:
        ids = [call.call_id] if call.call_id else []
        shown = call_text(call.name, "…" if call.truncated else call.arguments)
        lines = [f"? needs approval: {shown}"]
        if call.consent_link:
            lines = [f"? needs consent at {preview(call.consent_link, 8000)}"]
        elif shown.endswith("…"):
            lines.append(self._see_all(call))
        lines += _expiry(call)
        lines.append(f"  Approve:  {self.command('approve', *ids)}")
        lines.append(f"  Deny:     {self.command('approve', *ids, options=['--deny'])}")
        return "\n".join(lines)

    def pending_call(self, call: PendingCall) -> str:
        answer = self.command("respond", call.call_id, "ANSWER" if call.is_question else "RESULT")
        return "\n".join([*self._subject(call), f"  Answer:   {answer}"])

    def prompt(self, question: PendingCall) -> str:
        """A question for somebody who answers by typing."""
        choices = _choices(question)
        what = "a number or your own answer" if choices and _are_numbered(choices) else "the answer"
        return "\n".join([*self._subject(question), f"  Type {what}, then Enter."])

    def _subject(self, call: PendingCall) -> list[str]:
        question = call.arguments.get("question")
        if call.is_question and isinstance(question, str):
            # Each line is marked, so that the model's text can't pass for a command of ours.
            lines = [f"? {line}" for line in shorten(question, ARGUMENT_LENGTH).splitlines()]
            choices = _choices(call)
            is_numbered = _are_numbered(choices)
            for number, choice in enumerate(choices, 1):
                lines.append(f"  {f'{number}.' if is_numbered else '-'} {preview(choice, 1000)}")
        else:
            shown = call_text(call.name, "…" if call.truncated else call.arguments)
            lines = [f"? needs an answer: {shown}"]
        if any(line.endswith("…") for line in lines):
            lines.append(self._see_all(call))
        if call.problem:
            lines.append(f"  Refused:  {preview(call.problem, 500)}")
        return lines + _expiry(call)

    def _see_all(self, call: PendingApproval | PendingCall) -> str:
        owner = replace(self, run_id=call.run_id or self.run_id)
        return f"  See all:  {owner.command('transcript')}"

    def resume(self, kind: str | None = None, message: str = "") -> str:
        advice = ""
        if kind == "limit_exceeded":
            is_budget = names_a_budget(message)
            advice = "  # after `perdure budget set`" if is_budget else "  # with higher --limits"
        return f"  Resume:   {self.command('resume')}{advice}"


def _expiry(call: PendingApproval | PendingCall) -> list[str]:
    return [f"  Expires:  {call.expires_at:%Y-%m-%d %H:%M:%S} UTC"] if call.expires_at else []
