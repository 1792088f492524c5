"""Passing on decisions and answers, and handing calls to a page, within the caller's rights."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from perdure.client.run import FIRST_POLL_SECONDS, Run
from perdure.gateway import grants
from perdure.gateway.scope import RequestScope
from perdure.protocol.errors import PerdureError
from perdure.protocol.requests import Answer, Decision
from perdure.protocol.status import PendingCall
from perdure.protocol.values import preview

EARLY_ANSWER_SECONDS = 5
"""How long an answer waits for its call to appear in the run's status."""


@dataclass(frozen=True)
class Replies:
    """One caller's replies to the calls of a run. Every protocol sends its replies through here."""

    call: RequestScope
    run: Run

    async def decide(self, decision: Decision) -> None:
        if grant := self.call.grant_for(self.run.id):
            decision = grants.signed(grant, decision)
            await self._check_is_allowed()
        if decision.approved:
            await self.run.approve(
                decision.call_id,
                arguments=decision.arguments,
                by=decision.by,
                reason=decision.reason,
                remember=decision.remember,
            )
        else:
            await self.run.deny(decision.call_id, by=decision.by, reason=decision.reason)

    async def answer(self, answer: Answer, *, may_be_early: bool = False) -> None:
        """Answer a call. With `may_be_early`, wait for a call that the run has yet to list."""
        if self.call.grant_for(self.run.id):
            await self._check_is_allowed()
            pending = await self._pending(answer.call_id, may_be_early)
            if not self.may_answer(pending):
                raise grants.answer_refusal(pending.name)
        await self.run.respond(answer.call_id, answer.result, error=answer.error)

    async def offer(self, reply: Decision | Answer) -> None:
        """Decide or answer a call, unless somebody else was first."""
        try:
            await (self.answer(reply) if isinstance(reply, Answer) else self.decide(reply))
        except PerdureError as error:
            if error.kind not in ("invalid_input", "run_ended"):
                raise
            # An answer that the call refused must not leave the caller waiting.
            if isinstance(reply, Answer):
                for waiting in (await self.run.status()).pending_calls:
                    if waiting.call_id == reply.call_id:
                        raise

    def may_answer(self, pending: PendingCall) -> bool:
        grant = self.call.grant_for(self.run.id)
        return grant is None or grants.may_answer(grant, pending)

    async def are_allowed(self) -> bool:
        """Whether the run is the caller's own, or the caller may act for others."""
        grant = self.call.grant_for(self.run.id)
        return grant is None or grant.may_act_for_others or await self.call.owns(self.run)

    async def calls_for_page(
        self, waiting: Collection[PendingCall], tools: Collection[str]
    ) -> list[PendingCall]:
        """Return those calls of the client-side `tools` that this caller may answer."""
        calls = [call for call in waiting if call.name in tools and self.may_answer(call)]
        return calls if calls and await self.are_allowed() else []

    async def claim(self, calls: Collection[PendingCall], messages: Mapping[str, str]) -> list[str]:
        """Return the ids of the calls that this page may run: any that is safe, and others once.

        `messages` has the id of the message that made each call, since a call's id can come again.
        """
        unsafe = [(messages[call.call_id], call.call_id) for call in calls if not call.retry_safe]
        inspector = await self.call.inspector()
        free = await inspector.claim_calls(self.run.id, unsafe) if unsafe else []
        return [call.call_id for call in calls if call.retry_safe or call.call_id in free]

    async def _check_is_allowed(self) -> None:
        if not await self.are_allowed():
            raise grants.refusal("reply to someone else's run", "may_act_for_others=True")

    async def _pending(self, call_id: str, may_be_early: bool) -> PendingCall:
        """Find the call. It is in the stream a moment before it is in the status."""
        clock, pause = asyncio.get_running_loop().time, FIRST_POLL_SECONDS
        deadline = clock() + (EARLY_ANSWER_SECONDS if may_be_early else 0)
        while True:
            status = await self.run.status()
            for pending in status.pending_calls:
                if pending.call_id == call_id:
                    return pending
            if status.state in ("completed", "failed", "cancelled", "terminated", "timed_out"):
                raise PerdureError("run_ended", f"the run {self.run.id!r} has ended")
            if clock() >= deadline:
                reason = f"the call {preview(call_id)!r} doesn't wait for an answer"
                raise PerdureError("invalid_input", reason)
            await asyncio.sleep(pause)
            pause *= 2
