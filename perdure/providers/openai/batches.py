"""OpenAI's batches: a file of requests goes in, and files of answers and errors come out."""

from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing, suppress
from urllib.parse import quote

import openai

from perdure.providers import addresses
from perdure.providers.batching import BatchSearch, BatchState, result_of, unanswered
from perdure.providers.bodies import Object, to_json, without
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
    digest,
    ignoring,
)

_TAG = "perdure_batch"
_ENDED = ("completed", "failed", "expired", "cancelled")
_QUEUE_IS_FULL = "token_limit_exceeded"
_NEVER_RAN = {"expired": EXPIRED, "cancelled": CANCELLED}


class ResponsesBatches(SdkBatches):
    """Batches of Responses requests. One has a single model, and our tag in its metadata."""

    max_requests = 50_000
    max_bytes = 200_000_000
    _path = "/batches"
    _vendor = addresses.OPENAI
    _endpoint = "/v1/responses"

    @staticmethod
    def unfit(client: object) -> str | None:
        if isinstance(client, openai.AsyncAzureOpenAI | openai.AsyncBedrockOpenAI):
            return "the batch APIs of Azure and Bedrock are not supported"
        return SdkBatches.unfit(client)

    def _scope(self) -> object:
        return super()._scope(), self._model.name

    def _entry(self, custom_id: str, body: bytes, *, is_first: bool) -> bytes:
        head = to_json({"custom_id": custom_id, "method": "POST", "url": self._endpoint})
        return b'%b,"body":%b}\n' % (head[:-1], body)

    async def _create(self, tag: str, spool: Spool) -> str:
        spool.file.flush()
        file = {"file": (_file_name(tag), spool.file, "application/jsonl")}
        form = {"body": {"purpose": "batch"}, "files": file}
        try:
            upload = Upload(form, {"Content-Type": "multipart/form-data"})
            uploaded = await self._call("post", "/files", body=upload)
            with self._reading():
                file_id = uploaded["id"]
        except ModelError as error:
            # The file may have arrived, but no batch can exist.
            with suppress(ModelError), self._reading():
                await self._delete_uploads(tag, since=spool.began)
            error.replay_safety = "safe"
            raise
        fields = {"input_file_id": file_id, "endpoint": self._endpoint, "completion_window": "24h"}
        try:
            return await self._post_batch(to_json(fields | {"metadata": {_TAG: digest(tag, 32)}}))
        except ModelError as error:
            if error.replay_safety == "safe":
                with suppress(ModelError):
                    await self._delete_file(file_id)
            raise

    async def _find(
        self, tag: str, since: float, count: int | None, known: Collection[str]
    ) -> BatchSearch:
        async with aclosing(self._listed(self._path, "after")) as batches:
            async for batch in batches:
                if (batch.get("metadata") or {}).get(_TAG) == digest(tag, 32):
                    return BatchSearch(batch["id"])
                if batch["created_at"] < since - CLOCK_SLACK:
                    break
        # This also makes the create fail that a worker, which was presumed dead, may still send.
        await self._delete_uploads(tag, since)
        return BatchSearch(None)

    def _state(self, batch: Object) -> BatchState:
        counts, errors = batch.get("request_counts") or {}, _errors_of(batch)
        is_too_large = any(error.get("code") == _QUEUE_IS_FULL for error in errors)
        rest = _NEVER_RAN.get(batch["status"], NO_RESULT)
        if is_too_large:
            rest = self._scrubbed(429, errors[0])
        elif general := [error for error in errors if not error.get("line")]:
            rest = self._scrubbed(ErrorBody.of(general[0]).implied_status(), general[0])
        elif errors:
            rest = unanswered("batch_invalid", "another request made the batch invalid")
        finished = (counts.get("completed") or 0) + (counts.get("failed") or 0)
        total = counts.get("total") or 0
        return BatchState(batch["status"] in _ENDED, total, finished, rest, is_too_large)

    async def _results(self, batch_id: str) -> AsyncGenerator[tuple[str, bytes], None]:
        batch = await self._retrieve(batch_id) or {}
        for file_id in filter(None, (batch.get("output_file_id"), batch.get("error_file_id"))):
            async with aclosing(self._lines(f"{_file_path(file_id)}/content")) as lines:
                async for line in lines:
                    yield line["custom_id"], self._result(line)
        # An invalid file has no results. Its errors name the lines that are at fault.
        errors = (error for error in _errors_of(batch) if error.get("code") != _QUEUE_IS_FULL)
        if blamed := {error["line"]: error for error in errors if error.get("line")}:
            number, path = 0, f"{_file_path(batch['input_file_id'])}/content"
            async with aclosing(self._lines(path)) as lines:
                async for line in lines:
                    if (number := number + 1) in blamed:
                        yield line["custom_id"], self._scrubbed(400, blamed[number])

    def _result(self, line: Object) -> bytes:
        response, error = line.get("response") or {}, line.get("error")
        if response.get("status_code") == 200:
            # A response echoes these, which would be stored again with each answer.
            return result_of(200, without(response["body"], "instructions", "tools"))
        if response:
            return self._scrubbed(response["status_code"], response.get("body") or error)
        report = ErrorBody.of(error)
        ending = report.codes[0].removeprefix("batch_") if report.codes else ""
        return _NEVER_RAN.get(ending) or self._scrubbed(report.implied_status(), error)

    async def delete(self, batch_id: str) -> None:
        """Delete the batch's files. OpenAI keeps the batch itself, which has no text."""
        batch = await self._retrieve(batch_id) or {}
        for name in ("input_file_id", "output_file_id", "error_file_id"):
            if file_id := batch.get(name):
                await self._delete_file(file_id)

    async def _delete_uploads(self, tag: str, since: float) -> None:
        found = []
        async with aclosing(self._listed("/files", "after", purpose="batch")) as files:
            async for file in files:
                if file["created_at"] < since - CLOCK_SLACK:
                    break
                if file["filename"] == _file_name(tag):
                    found.append(file["id"])
        for file_id in found:
            await self._delete_file(file_id)

    async def _delete_file(self, file_id: str) -> None:
        with ignoring(*GONE):
            await self._call("delete", _file_path(file_id))


class ChatBatches(ResponsesBatches):
    """Batches of Chat Completions requests."""

    _endpoint = "/v1/chat/completions"


def _file_name(tag: str) -> str:
    return f"perdure-{digest(tag, 32)}.jsonl"


def _file_path(file_id: str) -> str:
    return f"/files/{quote(file_id, safe='')}"


def _errors_of(batch: Object) -> list[Object]:
    return (batch.get("errors") or {}).get("data") or []
