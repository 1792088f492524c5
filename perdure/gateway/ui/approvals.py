"""The requests for approval in one UI message."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from perdure.gateway.ui.tools import Call, Chunk


@dataclass
class Request:
    """`call` is set for a sub-agent's call, which no message of this run has."""

    id: str
    call_id: str
    call: Call | None = None
    is_shown: bool = False

    def show(self) -> Iterator[Chunk]:
        if self.is_shown:
            return
        self.is_shown = True
        asking = {
            "type": "tool-approval-request",
            "approvalId": self.id,
            "toolCallId": self.call_id,
        }
        if self.call:
            yield from (
                {"type": "start-step"},
                self.call.available(),
                asking,
                {"type": "finish-step"},
            )
        else:
            yield asking


class Requests:
    """Collects the requests of the latest step until they are put to somebody."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()
        self._of_step: dict[str, Request] = {}
        self.unasked: list[Request] = []

    def next_step(self) -> None:
        self._of_step, self.unasked = {}, []

    def add(self, call_id: str, call: Call | None = None) -> None:
        if call_id in self._of_step and not call:
            return
        # Some providers use a call's id again, and a replay must tell the requests apart.
        self._uses[call_id] += 1
        uses = self._uses[call_id]
        request = Request(call_id if uses == 1 else f"{call_id}~{uses}", call_id, call)
        self._of_step[call_id] = request
        self.unasked.append(request)

    def settle(self, call_id: str) -> Iterator[Chunk]:
        """A call that has ended needs no decision, but its part records that it had one."""
        if request := self._of_step.get(call_id):
            self.unasked = [other for other in self.unasked if other is not request]
            yield from request.show()
