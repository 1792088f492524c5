"""Anthropic's message batches: one request holds them all, and the results are a file."""

import json
import re
from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from datetime import datetime

import anthropic

from perdure.providers import addresses
from perdure.providers.batching import (
    SUBMIT_SECONDS,
    BatchSearch,
    BatchState,
    RefusedRequest,
    result_of,
)
from perdure.providers.bodies import Object, to_json
from perdure.providers.clients import Upload
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorBody
from perdure.providers.sdk_batches import (
    CANCELLED,
    CLOCK_SLACK,
    EXPIRED,
    GONE,
    NO_RESULT,
    SdkBatches,
    Spool,
    ignoring,
    prefix_of,
)

_BLAMED = re.compile(r"requests\.(\d{1,6})\.(params\.)?")
_NEVER_RAN = {"expired": EXPIRED, "canceled": CANCELLED}


def with_headers(headers: Mapping[str, str], params: bytes) -> bytes:
    """A `BatchRequest.body`. Its first line has the headers that its batch must be sent with."""
    return b"%b\n%b" % (to_json(headers), params)


class MessageBatches(SdkBatches):
    """Batches of Messages requests. They have no metadata, so only their results identify them."""

    max_requests = 100_000
    max_bytes = 256_000_000
    _path = "/v1/messages/batches"
    _vendor = addresses.ANTHROPIC

    @staticmethod
    def unfit(client: object) -> str | None:
        if not isinstance(client, anthropic.AsyncAnthropic):
            return "the batch APIs of Bedrock and Vertex are not supported"
        return SdkBatches.unfit(client)

    def _entry(self, custom_id: str, body: bytes, *, is_first: bool) -> bytes:
        before, params = b'{"requests":[' if is_first else b",", body.partition(b"\n")[2]
        return b'%b{"custom_id":"%b","params":%b}' % (before, custom_id.encode(), params)

    async def _create(self, tag: str, spool: Spool) -> str:
        await spool.write(b"]}")
        headers = json.loads(spool.first.partition(b"\n")[0]) | {"Content-Length": str(spool.size)}
        try:
            return await self._post_batch(Upload({"content": spool}, headers))
        except ModelError as error:
            blamed = _BLAMED.search(error.message) if error.status == 400 else None
            if blamed and int(blamed[1]) < len(spool.ids):
                # Without its place in the batch, the refusal reads like that of a direct call.
                error.message = error.message.replace(blamed[0], "")
                raise RefusedRequest(error, spool.ids[int(blamed[1])]) from None
            raise

    async def _find(
        self, tag: str, since: float, count: int | None, known: Collection[str]
    ) -> BatchSearch:
        is_certain = True
        async with aclosing(self._listed(self._path, "after_id")) as batches:
            async for batch in batches:
                age = datetime.fromisoformat(batch["created_at"]).timestamp() - since
                if age < -CLOCK_SLACK:
                    break
                state = self._state(batch)
                is_other = batch["id"] in known or count not in (None, state.total)
                if is_other or age > SUBMIT_SECONDS + CLOCK_SLACK:
                    continue
                if state.is_ended and await self._has_tag(batch["id"], tag):
                    return BatchSearch(batch["id"])
                is_certain = is_certain and state.is_ended
        return BatchSearch(None, is_certain)

    async def _has_tag(self, batch_id: str, tag: str) -> bool:
        """Read only the first result, since the batch may be another program's."""
        async with aclosing(self._lines(f"{self._path_of(batch_id)}/results")) as lines:
            first = await anext(lines, None)
        return first is not None and first["custom_id"].startswith(prefix_of(tag))

    def _state(self, batch: Object) -> BatchState:
        counts = batch["request_counts"]
        total, is_ended = sum(counts.values()), batch["processing_status"] == "ended"
        return BatchState(is_ended, total, total - counts["processing"], NO_RESULT)

    async def _results(self, batch_id: str) -> AsyncGenerator[tuple[str, bytes], None]:
        # The batch's `results_url` could name another server, which must not be sent the key.
        async with aclosing(self._lines(f"{self._path_of(batch_id)}/results")) as lines:
            async for line in lines:
                yield line["custom_id"], self._result(line["result"])

    def _result(self, result: Object) -> bytes:
        if result["type"] == "succeeded":
            return result_of(200, result["message"])
        if error := result.get("error"):
            return self._scrubbed(ErrorBody.of(error).implied_status(), error)
        return _NEVER_RAN.get(result["type"], NO_RESULT)

    async def delete(self, batch_id: str) -> None:
        with ignoring(*GONE):
            await self._call("delete", self._path_of(batch_id))
