"""How a Chat Completions client, which only sends its history back, names a run that waits.

The gateway keeps no state. So a ticket travels in the history: in the id of each call that the
caller is to run, and at the end of a message that asks the user something.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from pydantic_core import to_json

from perdure.gateway.openai.starting import COMPLETION_PREFIX, ID_DIGITS
from perdure.gateway.threads.asks import key_of, question_text
from perdure.gateway.threads.events import Ask
from perdure.protocol.markdown import exact_span, visible
from perdure.protocol.status import PendingApproval

_TICKET = rf"([0-9a-f]{{{ID_DIGITS}}})_([0-9]{{1,9}})_([ac][0-9a-f]{{6}})(x?)"
_IN_CALL = re.compile(f"call_{_TICKET}")
_IN_TEXT = re.compile(rf"\(ref {_TICKET}\)\Z")


class Ticket(NamedTuple):
    """One request of a run. It is short, since OpenAI limits a call's id to 40 characters."""

    run_id: str
    steps: int
    """How many of the run's steps the client has been given."""
    digest: str
    is_unshown: bool = False
    """Whether the request came without its arguments, so that no reply to it can approve."""

    @classmethod
    def of_call(cls, call_id: str) -> Self | None:
        return cls._of(_IN_CALL.fullmatch(call_id))

    @classmethod
    def of_text(cls, text: str) -> Self | None:
        return cls._of(_IN_TEXT.search(text.rstrip()[-100:]))

    @classmethod
    def _of(cls, found: re.Match[str] | None) -> Self | None:
        if not found:
            return None
        return cls(COMPLETION_PREFIX + found[1], int(found[2]), found[3], bool(found[4]))

    def __str__(self) -> str:
        return f"{self.run_id.removeprefix(COMPLETION_PREFIX)}_{self.steps}_{self.digest}"

    @property
    def is_approval(self) -> bool:
        return self.digest.startswith("a")

    @property
    def call_id(self) -> str:
        return f"call_{self}"

    @property
    def reference(self) -> str:
        return f"(ref {self}{'x' if self.is_unshown else ''})"


def digest_of(ask: Ask, made_in: Mapping[str, str]) -> str:
    """Return as much of a request's key as a ticket has room for."""
    return key_of(ask, made_in)[:7]


def prompt_for(ask: Ask, ticket: Ticket) -> str:
    """Put a request to the user as text, which is all that every chat front end shows."""
    if not isinstance(ask, PendingApproval):
        paragraphs = [question_text(ask.arguments)]
    elif ask.truncated:
        paragraphs = [
            f"Approval is needed to call {exact_span(visible(ask.name))}, but its arguments are "
            "too large to show, so it can't be approved here.",
            'Reply "deny". Or have it approved outside this chat, and then reply "approve".',
        ]
    elif ask.consent_link:
        link = exact_span(visible(ask.consent_link))
        paragraphs = [f"Your consent is needed at {link}.", 'Then reply "approve", or "deny".']
    else:
        arguments = exact_span(visible(to_json(ask.arguments).decode()))
        paragraphs = [
            f"Approval is needed to call {exact_span(visible(ask.name))} with {arguments}.",
            'Reply "approve" or "deny".',
        ]
    return "\n\n".join(filter(None, [*paragraphs, ticket.reference]))
