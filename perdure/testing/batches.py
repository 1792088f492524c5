"""A batch of the scripted provider: its requests are answered whether or not a client asks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from perdure.testing.script import Fault, new_id
from perdure.testing.wire import Json, Rejected, Request, WireFormat

AT_ONCE = 64
"""How many of a batch's requests are answered at a time, so that a slow script holds up few."""

Answering = Callable[[Request], Awaitable[tuple[int, object]]]


class ScriptedBatch:
    """One batch of a `ScriptedProvider`.

    Public members: `id`, `api`, `key`, `status`, `requests`, `custom_ids`, `polls`, `deleted`,
    `outage`, `release`, `expire`, `fail`.

    Attributes:
        api: `responses`, `chat` or `anthropic`.
        key: The API key that created it. No other key can see it.
        status: `in_progress`, `completed`, `expired`, `cancelled` or `failed`.
        requests: Its requests, in the order of `custom_ids`. Each joins the provider's `requests`
            when it is answered. With `record=False` they are dropped when the batch ends.
        polls: How often it was retrieved by its id.
        deleted: Whether it was deleted, or at OpenAI, whether all its files were.
        outage: Set it to answer every later request about this batch with that fault.
    """

    def __init__(
        self,
        api: str,
        key: str,
        entries: Sequence[tuple[str, Request]],
        answer: Answering,
        on_end: Callable[["ScriptedBatch"], None],
    ) -> None:
        self.id = new_id("msgbatch_" if api == "anthropic" else "batch_")
        self.api, self.key = api, key
        self.status = "in_progress"
        self.custom_ids = [custom_id for custom_id, _ in entries]
        self.requests = [request for _, request in entries]
        self.polls = 0
        self.deleted = False
        self.outage: Fault | None = None
        self.created_at = time.time()
        self.answers: dict[str, tuple[int, object]] = {}
        self.errors: list[Json] = []
        self.fields: Json = {}
        for request in self.requests:
            request.batch = self.id
        self._answer, self._on_end = answer, on_end
        self._task: asyncio.Task[None] | None = None

    def __repr__(self) -> str:
        return f"<ScriptedBatch {self.api}, {len(self.custom_ids)} requests, {self.status}>"

    def release(self) -> None:
        """Answer the requests of a held batch, and end it."""
        self._start(len(self.requests), "completed")

    def expire(self, answered: int = 0) -> None:
        """End a held batch as after 24 hours, with answers to only its first requests."""
        if self._task:
            self.end("expired")
        self._start(answered, "expired")

    def fail(
        self,
        code: str = "server_error",
        message: str = "The batch failed.",
        line: int | None = None,
    ) -> None:
        """End it without more answers. OpenAI's error can blame a `line`, which counts from 1.

        Anthropic's batches can't fail as a whole, so each open request gets a server's error.
        """
        if self.status == "in_progress":
            self.errors.append({"code": code, "message": message, "param": None, "line": line})
            self.end("failed")

    def end(self, status: str) -> None:
        if self.status != "in_progress":
            return
        self.status = status
        if self._task and self._task is not asyncio.current_task():
            self._task.cancel()
        self._on_end(self)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])
            if not self._task.cancelled():
                self._task.result()

    def _start(self, count: int, ending: str) -> None:
        if self.status == "in_progress" and not self._task:
            self._task = asyncio.create_task(self._process(count, ending))

    async def _process(self, count: int, ending: str) -> None:
        waiting = zip(self.custom_ids[:count], self.requests, strict=False)

        async def work() -> None:
            for custom_id, request in waiting:
                self.answers[custom_id] = await self._answer(request)
                await asyncio.sleep(0)

        await asyncio.gather(*(work() for _ in range(min(count, AT_ONCE))))
        self.end(ending)


def check_batched(request: Request) -> None:
    """Refuse what only a direct call may have."""
    for name in ("stream", "speed") if request.api == "anthropic" else ("stream", "background"):
        if request.body.get(name):
            raise Rejected(f"{name}: This parameter is not allowed in a batch.", param=name)


async def batched_reply(wire: WireFormat) -> Json:
    """A reply's body. No connection can break in a batch, so a stream's fault is a server error."""
    reply = wire.reply
    if reply.hold:
        await reply.hold.wait()
    if reply.fault:
        raise Rejected.with_fault(reply.fault if isinstance(reply.fault, Fault) else Fault(500))
    body = wire.whole()
    if wire.request.api == "anthropic":
        body["usage"] = {"service_tier": "batch", **body["usage"]}
    return body
