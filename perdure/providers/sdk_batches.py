"""What the vendors' batch APIs share: a call's way into a batch and back, and large bodies."""

import asyncio
import hashlib
import json
import re
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Collection,
    Iterator,
    Mapping,
)
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any, ClassVar
from urllib.parse import quote

import httpx2
from pydantic import TypeAdapter
from pydantic_core import from_json

from perdure.pacing import off_loop
from perdure.protocol.content import UsageContent
from perdure.protocol.errors import explain
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Billing, Usage
from perdure.providers import addresses
from perdure.providers.batching import (
    ENVELOPE_BYTES,
    SUBMIT_SECONDS,
    UNANSWERED,
    BatchApi,
    BatchRequest,
    BatchSearch,
    BatchState,
    Resubmit,
    error_in,
    is_answer,
    no_batches,
    result_of,
    unanswered,
)
from perdure.providers.bodies import Object, to_json
from perdure.providers.clients import Method, SdkClient, SdkExchange, SdkModel, Upload
from perdure.providers.errors import ModelError
from perdure.providers.failures import (
    ErrorBody,
    client_secrets,
    header_secrets,
    redact,
    tool_secrets,
)
from perdure.providers.learning import Lessons, ModelEndpoint
from perdure.providers.model import BatchResult, ModelRequest, ToolSpec, paced_encoding
from perdure.providers.profile import Profile, extended
from perdure.providers.streaming import DEFAULT_IDLE_TIMEOUT, MALFORMED, Parser, read_updates

CHUNK_BYTES = 2**20
CLOCK_SLACK = 600
"""How many seconds the vendor's clock may differ from ours."""
MAX_SPOILT = 3
"""How often a request is submitted again without a retry, after others have spoilt its batch."""
GONE = (404, 410)
NO_RESULT = unanswered("batch_failed", "the batch ended without a result for this request")
EXPIRED = unanswered("batch_expired", "the batch expired before this request ran")
CANCELLED = unanswered("batch_cancelled", "the batch was cancelled before this request ran")

# A batch has its own tier, is never streamed, and is in the background anyway.
_IN_BATCH = Profile(unsupported_options=frozenset({"background", "service_tier", "stream_options"}))
_REQUEST_ID = re.compile(r"[A-Za-z0-9_-]{1,48}")
_PLAIN_URL = re.compile(r"https?://[^/?#@]+(/(api|v\d+|mcp|sse))*/?")
_NO_SUCH_ROUTE = (400, 404, 405, 501)

_checked: set[str] = set()
"""The servers, other than the vendors', that have shown this process a batch API."""


@dataclass
class _Fitting:
    """A `BatchRequest.note`: what the call's earlier batches have taught."""

    lessons: Lessons
    drops_thinking: bool = False
    spoilt: int = 0

    def as_note(self) -> str:
        return _FITTING.dump_json(self, exclude_unset=True).decode()


_FITTING = TypeAdapter(_Fitting)


class SdkBatchModel(SdkModel[SdkClient], ABC):
    """A model whose calls can go into a batch, through the same encoder and parser as others."""

    _batches: ClassVar[type["SdkBatches"]]

    @abstractmethod
    def _exchange(self, client: SdkClient, request: ModelRequest) -> SdkExchange:
        """What sends this request, and classifies its failures."""

    @abstractmethod
    def _batch_body(
        self, client: SdkClient, request: ModelRequest, profile: Profile, drop_thinking: bool
    ) -> tuple[bytes, object]:
        """A fitted request's body, and what all the requests of its batch must have in common."""

    @abstractmethod
    def _parser(self, client: SdkClient, request: ModelRequest, drop_thinking: bool) -> Parser:
        """A parser for the answer to a fitted request. It adds itself to the request's gauges."""

    def _has_stale_thinking(self, error: ModelError) -> bool:
        return False

    def _has_batch_api(self) -> bool:
        """False if this model's client can't send batches. Its server is not asked."""
        return not (self._client and self._batches.unfit(self._client))

    async def _batch_api(self) -> BatchApi:
        """The batches of this model's address and key, or an error if its server has none."""
        if self._client and (reason := self._batches.unfit(self._client)):
            raise no_batches(self.name, reason)
        batches = self._batches(self)
        await batches.check()
        return batches

    def stream(self, request: ModelRequest) -> AsyncGenerator[AgentResponseUpdate, None]:
        if request.batch_result:
            return self._from_batch(request, request.batch_result)
        return super().stream(request)

    async def _to_batch(
        self, client: SdkClient, request: ModelRequest, note: str | None
    ) -> tuple[bytes, object, str]:
        """What `_batch_body` returns, and the note."""
        if any(map(_has_credential, request.tools)):
            reason = "a hosted tool has a credential, or a URL that may hold one"
            raise no_batches(self.name, f"{reason}, and a batch's requests are stored")
        endpoint = self._endpoint(request)
        known = self._recalled(endpoint, request), self._recalled(_in_batch(endpoint), request)
        fitting = _Fitting(Lessons(extended(Profile(), *known)))
        fitting = _FITTING.validate_json(note) if note else fitting
        profile = fitting.lessons.added_to(_in_batch(endpoint).profile)
        sent, _ = await off_loop(partial(endpoint.fit, profile), messages=len(request.messages))
        encode = partial(self._batch_body, client, sent, profile, fitting.drops_thinking)
        return *await paced_encoding(sent, encode), fitting.as_note()

    async def _from_batch(
        self, request: ModelRequest, stored: BatchResult
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        client, endpoint = self._connect(), _in_batch(self._endpoint(request))
        fitting = _FITTING.validate_json(stored.note)
        profile = fitting.lessons.added_to(endpoint.profile)
        fit = partial(endpoint.fit, profile)
        sent, notices = await off_loop(fit, messages=len(request.messages))
        exchange = self._exchange(client, sent)
        if not is_answer(stored.result):
            error = _error_of(stored.result, exchange)
            if error.code == "batch_invalid" and fitting.spoilt < MAX_SPOILT:
                fitting.spoilt += 1
            elif self._has_stale_thinking(error) and not fitting.drops_thinking:
                fitting.drops_thinking = True
            elif not self._learn(fitting.lessons, error, sent, endpoint):
                raise error
            raise Resubmit(error, fitting.as_note())
        self._keep(fitting.lessons, endpoint, request)
        parser = self._parser(client, sent, fitting.drops_thinking)
        gauge = sent.gauges.pop()
        sent.gauges.append(lambda: list(map(_at_batch_rates, gauge())))
        for notice in notices:
            yield notice
        response = httpx2.Response(200, content=stored.result.partition(b" ")[2])
        classifier = exchange.classifier
        read = read_updates(response, parser, classifier, DEFAULT_IDLE_TIMEOUT, exchange.as_event)
        async with aclosing(read) as updates:
            async for update in updates:
                yield _with_batch_rates(update) if update.finish_reason else update


def _in_batch(endpoint: ModelEndpoint) -> ModelEndpoint:
    """The endpoint for batches. What they refuse says nothing about direct calls."""
    return endpoint._replace(
        profile=extended(endpoint.profile, _IN_BATCH),
        identity=lambda: ("batch", endpoint.identity()),
    )


def _has_credential(tool: ToolSpec | Mapping[str, Any]) -> bool:
    definition = (tool.provider_tool or {}) if isinstance(tool, ToolSpec) else tool
    url = definition.get("server_url")
    if tool_secrets([definition]) or (url and not _PLAIN_URL.fullmatch(str(url))):
        return True
    return b'"domain_secrets":[{' in to_json(definition)


def _error_of(result: bytes, exchange: SdkExchange) -> ModelError:
    status, body = error_in(result)
    never_ran = any(code in UNANSWERED for code in ErrorBody.of(body).codes)
    return exchange.classifier.refused(
        body, status, {"x-should-retry": "true"} if never_ran else {}
    )


def _with_batch_rates(last: AgentResponseUpdate) -> AgentResponseUpdate:
    """An answer's last update, with a receipt even if the provider has reported no usage."""
    used = [content for content in last.contents if isinstance(content, UsageContent)]
    others = [content for content in last.contents if not isinstance(content, UsageContent)]
    marked = map(_at_batch_rates, used or [UsageContent(usage_details=Usage())])
    return last.model_copy(update={"contents": [*others, *marked]})


def _at_batch_rates(used: UsageContent) -> UsageContent:
    receipt = Billing.found_in(used.additional_properties).model_copy(update={"batch": True})
    return used.model_copy(update={"additional_properties": receipt.as_properties()})


def digest(value: object, length: int) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:length]


@dataclass
class Spool:
    """A batch's requests in a temporary file without a name, so that memory holds none of them."""

    file: IO[bytes]
    ids: list[str]
    size: int = 0
    first: bytes = b""
    """The body of the first request."""
    began: float = field(default_factory=time.time)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        self.file.seek(0)
        while chunk := await asyncio.to_thread(self.file.read, CHUNK_BYTES):
            yield chunk

    async def write(self, data: bytes | bytearray) -> None:
        self.size += await asyncio.to_thread(self.file.write, data)


class SdkBatches(ABC):
    """The part of a `BatchApi` that is the same for both vendors."""

    max_requests: int
    max_bytes: int
    _path: ClassVar[str]
    _vendor: ClassVar[str]

    def __init__(self, model: SdkBatchModel[Any]) -> None:
        self._model, self._client = model, model._connect()
        secrets = [*client_secrets(self._client), *header_secrets(self._client._client.headers)]
        self._account = digest((self._scope(), model._api_key, sorted(set(secrets))), 32)

    @staticmethod
    def unfit(client: Any) -> str | None:
        """Why a user's own client can't send batches, if it can't."""
        is_fixed = getattr(client, "api_key", None) or getattr(client, "auth_token", None)
        changing = ("_api_key_provider", "workload_identity", "credentials")
        if not is_fixed or client._client.auth or any(getattr(client, n, None) for n in changing):
            return "its client has no fixed API key, by which its batches are kept apart"
        return None

    def _scope(self) -> object:
        """What a pool's requests have in common besides the credentials."""
        return self._path, str(self._client.base_url)

    async def check(self) -> None:
        """Ask a server that isn't the vendor's whether it has the API."""
        url = str(self._client.base_url)
        if url in _checked or addresses.is_among(url, [self._vendor]):
            return
        try:
            listed = await self._exchange().fetch("get", self._path, {"limit": 1})
        except ModelError as error:
            if error.status not in _NO_SUCH_ROUTE:
                raise
            listed = b""
        with suppress(*MALFORMED):
            if isinstance(from_json(listed)["data"], list):
                _checked.add(url)
                return
        raise no_batches(self._model.name, "its server has no batch API")

    async def encode(self, request: ModelRequest, note: str | None = None) -> BatchRequest:
        body, shared, note = await self._model._to_batch(self._client, request, note)
        encoded = BatchRequest(f"{self._account}-{digest(shared, 16)}", body, note)
        if encoded.size > self.max_bytes:
            raise self._too_large()
        return encoded

    def serves(self, pool: str) -> bool:
        return pool.partition("-")[0] == self._account

    async def submit(self, tag: str, requests: AsyncIterable[tuple[str, bytes]]) -> str:
        try:
            with tempfile.TemporaryFile() as file:
                async with asyncio.timeout(SUBMIT_SECONDS):
                    return await self._create(tag, await self._spooled(file, tag, requests))
        except TimeoutError:
            reason = f"submitting a batch took over {SUBMIT_SECONDS} s"
            raise self._exchange().classifier.broke("timeout", reason) from None

    async def _spooled(
        self, file: IO[bytes], tag: str, requests: AsyncIterable[tuple[str, bytes]]
    ) -> Spool:
        spool, buffer, size = Spool(file, []), bytearray(), 0
        async for id, body in requests:
            if not _REQUEST_ID.fullmatch(id):
                raise ValueError(f"{id!r} is not a valid id for a request of a batch")
            size += len(body) + ENVELOPE_BYTES
            if size > self.max_bytes or len(spool.ids) >= self.max_requests:
                raise self._too_large()
            buffer += self._entry(f"{prefix_of(tag)}{id}", body, is_first=not spool.ids)
            spool.ids.append(id)
            spool.first = spool.first or body
            if len(buffer) >= CHUNK_BYTES:
                await spool.write(buffer)
                buffer = bytearray()
        if not spool.ids:
            raise ValueError("a batch needs at least one request")
        await spool.write(buffer)
        return spool

    async def poll(self, batch_id: str) -> BatchState:
        if batch := await self._retrieve(batch_id):
            with self._reading():
                return self._state(batch)
        return BatchState(True, 0, 0, unanswered("batch_failed", "the batch no longer exists"))

    async def results(self, batch_id: str) -> AsyncGenerator[tuple[str, bytes], None]:
        with self._reading():
            async with aclosing(self._results(batch_id)) as results:
                async for custom_id, result in results:
                    yield custom_id.partition("_")[2], result

    async def cancel(self, batch_id: str) -> None:
        # A batch that has ended gets a 400 or a 409.
        with ignoring(400, 409, *GONE):
            await self._call("post", f"{self._path_of(batch_id)}/cancel")

    async def find(
        self, tag: str, *, since: float, count: int | None = None, known: Collection[str] = ()
    ) -> BatchSearch:
        with self._reading():
            return await self._find(tag, since, count, known)

    @abstractmethod
    async def delete(self, batch_id: str) -> None:
        """See `BatchApi`."""

    @abstractmethod
    def _entry(self, custom_id: str, body: bytes, *, is_first: bool) -> bytes:
        """One request as the batch has it."""

    @abstractmethod
    async def _create(self, tag: str, spool: Spool) -> str:
        """Create the batch, and return its id."""

    @abstractmethod
    async def _find(
        self, tag: str, since: float, count: int | None, known: Collection[str]
    ) -> BatchSearch:
        """See `BatchApi.find`."""

    @abstractmethod
    def _state(self, batch: Object) -> BatchState:
        """Read the vendor's description of a batch."""

    @abstractmethod
    def _results(self, batch_id: str) -> AsyncGenerator[tuple[str, bytes], None]:
        """Yield each `custom_id` with its result."""

    def _exchange(self) -> SdkExchange:
        return self._model._exchange(self._client, ModelRequest([]))

    def _path_of(self, batch_id: str) -> str:
        return f"{self._path}/{quote(batch_id, safe='')}"

    async def _retrieve(self, batch_id: str) -> Object | None:
        with ignoring(*GONE):
            return await self._call("get", self._path_of(batch_id))
        return None

    async def _call(
        self,
        method: Method,
        path: str,
        query: Mapping[str, Any] | None = None,
        *,
        body: bytes | Upload | None = None,
    ) -> Object:
        reply = await self._exchange().fetch(method, path, query, body=body)
        with self._reading():
            return dict(from_json(reply or b"{}"))

    async def _post_batch(self, body: bytes | Upload) -> str:
        try:
            created = await self._call("post", self._path, body=body)
        except ModelError as error:
            # After a timeout, a conflict or a server's error, the batch may exist.
            if error.status and error.status < 500 and error.status not in (408, 409):
                error.replay_safety = "safe"
            raise
        with self._reading():
            return str(created["id"])

    async def _listed(
        self, path: str, cursor: str, **query: object
    ) -> AsyncGenerator[Object, None]:
        """Yield the objects of a list that comes in pages, the newest first."""
        query["limit"] = 100
        while True:
            page = await self._call("get", path, query)
            for listed in page["data"]:
                yield listed
            if not (page.get("has_more") and page["data"]):
                return
            query[cursor] = page["data"][-1]["id"]

    async def _lines(self, path: str) -> AsyncGenerator[Object, None]:
        """Yield the objects of a JSONL file as it arrives. A file that is gone has none."""
        with ignoring(*GONE):
            async with aclosing(self._exchange().lines(path)) as lines:
                async for line in lines:
                    yield await off_loop(partial(json.loads, line), size=len(line))

    def _scrubbed(self, status: int, error: object) -> bytes:
        """The result of a failed request. A provider's error may quote the key."""
        report = ErrorBody.of(error)
        text = redact(report.message, client_secrets(self._client))
        body = {"message": text, "param": report.param}
        return result_of(status, body | dict(zip(("code", "type"), report.codes, strict=False)))

    def _too_large(self) -> ModelError:
        limits = f"{self.max_requests:,} requests and {self.max_bytes:,} bytes"
        body = {"code": "request_too_large", "message": f"a batch holds at most {limits}"}
        error = self._exchange().classifier.refused(body, 413)
        error.replay_safety = "safe"
        return error

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except MALFORMED as error:
            reason = f"the batch API's reply was garbled ({explain(error)})"
            raise self._exchange().classifier.broke("network", reason) from None


def prefix_of(tag: str) -> str:
    """How the `custom_id`s of a batch begin, so that any one result tells whose the batch is."""
    return f"{digest(tag, 15)}_"


@contextmanager
def ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except ModelError as error:
        if error.status not in statuses:
            raise
