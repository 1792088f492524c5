"""Background responses, which the provider goes on generating when the connection is lost."""

import json
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from urllib.parse import quote

from tenacity import AsyncRetrying, retry_if_result, wait_exponential

from perdure.protocol.content import AnyContent
from perdure.protocol.errors import explain
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.bodies import Object
from perdure.providers.clients import SdkExchange
from perdure.providers.errors import ModelError
from perdure.providers.failures import StreamError
from perdure.providers.streaming import MALFORMED, Parser

RECONNECTS = 3
_POLL_DELAYS = wait_exponential(multiplier=0.1, max=2)
_RUNNING = ("queued", "in_progress")
_GONE = (404, 410)


class BackgroundResponse:
    """Delivers one response once, over however many connections that takes.

    It stands between the stream and `parser`, to learn the response's id and the cursor.
    """

    def __init__(
        self,
        exchange: SdkExchange,
        parser: Parser,
        token: str | None,
        include: Sequence[str] | None,
    ) -> None:
        self.done = False
        self._exchange, self._parser, self._token = exchange, parser, token
        self._query: Object = {"include": include} if include else {}
        self._cursor: int | None = None

    def feed(self, data: str) -> Sequence[AnyContent] | AgentResponseUpdate:
        if data.startswith("[DONE]"):
            return []
        event = json.loads(data)
        number = event.get("sequence_number")
        if number is not None and self._cursor is not None and number <= self._cursor:
            return []
        contents = self._parser.feed(data)
        self.done = self._parser.done
        if number is not None:
            self._cursor = number
        if not self._token and (event.get("response") or {}).get("status") in _RUNNING:
            self._token = event["response"]["id"]
            return AgentResponseUpdate(continuation_token=self._token)
        return contents

    def finish(self) -> AgentResponseUpdate | None:
        return self._parser.finish()

    async def deliver(self, body: bytes) -> AsyncGenerator[AgentResponseUpdate, None]:
        """Yield the response's updates. `body` creates it, unless there is one already."""
        if self._token:
            yield AgentResponseUpdate(continuation_token=self._token)
        for _ in range(1 + RECONNECTS):
            try:
                async with aclosing(self._connect(body)) as updates:
                    async for update in updates:
                        yield update
                return
            except ModelError as error:
                if not self._token:
                    raise
                # Streams expire before their responses do. Polling tells whether this one lives.
                if error.status:
                    break
        for update in await self._poll():
            yield update

    def _connect(self, body: bytes) -> AsyncGenerator[AgentResponseUpdate, None]:
        if not self._token:
            return self._exchange.stream("post", "/responses", self, body=body)
        query = {**self._query, "stream": True}
        if self._cursor is not None:
            query["starting_after"] = self._cursor
        return self._exchange.stream("get", _path(self._token), self, query=query)

    async def _poll(self) -> list[AgentResponseUpdate]:
        """Wait for the end. The parser takes from the whole response what it hasn't passed on."""
        classifier = self._exchange.classifier
        polling = AsyncRetrying(
            retry=retry_if_result(lambda response: response["status"] in _RUNNING),
            wait=_POLL_DELAYS,
        )
        try:
            response: Object = await polling(self._retrieve)
            ending = response["status"] if response["status"] != "cancelled" else "failed"
            event = {"type": f"response.{ending}", "response": response}
            rest = self._parser.feed(json.dumps(event))
            if (last := self.finish()) is None:
                raise ValueError("its status is unknown")
        except StreamError as error:
            raise classifier.refused(error.body) from None
        except MALFORMED as error:
            reason = f"the background response was garbled ({explain(error)})"
            raise _resumable(classifier.broke("network", reason)) from None
        if not isinstance(rest, AgentResponseUpdate):
            rest = AgentResponseUpdate(role="assistant", contents=list(rest))
        return [rest, last]

    async def _retrieve(self) -> Object:
        try:
            body = await self._exchange.fetch("get", _path(self._token or ""), self._query)
        except ModelError as error:
            if error.status not in _GONE:
                raise _resumable(error) from None
            gone = {"message": f"the background response {self._token} no longer exists"}
            raise self._exchange.classifier.refused(gone) from None
        response: Object = json.loads(body)
        return response


async def cancel(exchange: SdkExchange, token: str) -> None:
    try:
        await exchange.fetch("post", f"{_path(token)}/cancel")
    except ModelError as error:
        if error.status not in (400, *_GONE):  # The 400 is for a response that has ended.
            raise


def _path(token: str) -> str:
    return f"/responses/{quote(token, safe='')}"


def _resumable(error: ModelError) -> ModelError:
    """Mark an error as safe to retry, since reading a response again repeats no effect."""
    error.resumable, error.replay_safety = True, "safe"
    error.suggested = error.kind not in ("auth", "quota", "invalid_input")
    return error
