"""What a model must do so that its calls can go through a vendor's batch API.

A call is encoded, stored, and submitted with others. Its result is stored too, and comes back to
the model as `ModelRequest.batch_result`, where it becomes the updates of an ordinary answer.
"""

import json
from collections.abc import AsyncGenerator, AsyncIterable, Collection
from typing import NamedTuple, Protocol, runtime_checkable

from perdure.providers.bodies import to_json
from perdure.providers.errors import ModelError
from perdure.providers.model import Model, ModelRequest

SUBMIT_SECONDS = 900
"""A submission gives up after this long, which bounds the time at which its batch was created."""
ENVELOPE_BYTES = 200
"""The most that a batch adds to each request, such as its id."""

UNANSWERED = ("batch_expired", "batch_cancelled", "batch_failed", "batch_invalid")
"""The codes of a request that never ran. With the last, another request spoilt its batch."""
_STATUS_OF_KIND = {"auth": 401, "invalid_input": 400}


class BatchRequest(NamedTuple):
    """One model call, ready for a batch. It holds no credential."""

    pool: str
    """A digest of the address, the key and all else that a batch's requests must share."""
    body: bytes
    note: str
    """How the request was fitted to its model, which is needed again to read its result."""

    @property
    def size(self) -> int:
        """What it counts towards `BatchApi.max_bytes`."""
        return len(self.body) + ENVELOPE_BYTES


class BatchState(NamedTuple):
    """How far a batch is."""

    is_ended: bool
    total: int
    finished: int
    rest: bytes
    """The result of each request that the ended batch has none for."""
    is_too_large: bool = False
    """Whether it failed because it had more tokens than the account may queue."""


class BatchSearch(NamedTuple):
    """The outcome of looking for a batch whose submission got no reply."""

    id: str | None
    is_certain: bool = True
    """False while a running batch may be the one, which only its results will tell."""


class Resubmit(ModelError):
    """A request was refused, and should be encoded again with this `note`. That is no retry."""

    def __init__(self, cause: ModelError, note: str) -> None:
        super().__init__(
            cause.kind, cause.message, status=cause.status, suggested=True, replay_safety="safe"
        )
        self.note = note


class RefusedRequest(ModelError):
    """No batch was created, because of the request with this `id`, whose result is `result`."""

    def __init__(self, cause: ModelError, id: str) -> None:
        super().__init__(cause.kind, cause.message, status=cause.status, replay_safety="safe")
        self.id, self.result = id, failed_result(cause)


class BatchApi(Protocol):
    """A vendor's batches, as one model's address and key reach them.

    Every failure is a `ModelError`, and nothing is retried.
    """

    max_requests: int
    max_bytes: int

    async def encode(self, request: ModelRequest, note: str | None = None) -> BatchRequest:
        """Fit and encode a request. The `note` is that of a `Resubmit`."""

    def serves(self, pool: str) -> bool:
        """Whether the requests of this pool are for this address and key."""

    async def submit(self, tag: str, requests: AsyncIterable[tuple[str, bytes]]) -> str:
        """Create a batch of one pool's requests, each an id and a body, and return its id.

        The `tag` must be unique to this batch. A request's id has up to 48 letters, digits, dashes
        and underscores. After a failure the batch may exist, unless the error's `replay_safety` is
        `safe`.
        """

    async def find(
        self, tag: str, *, since: float, count: int | None = None, known: Collection[str] = ()
    ) -> BatchSearch:
        """Look for the batch of `count` requests whose submission began at the time `since`.

        The `known` ids are those of other batches, which need not be waited for.
        """

    async def poll(self, batch_id: str) -> BatchState:
        """Ask how far a batch is. One that the vendor no longer has counts as ended."""

    def results(self, batch_id: str) -> AsyncGenerator[tuple[str, bytes], None]:
        """Yield the id and the result of an ended batch's requests, in any order."""

    async def cancel(self, batch_id: str) -> None:
        """Stop a batch, unless it has ended. What it has answered so far remains."""

    async def delete(self, batch_id: str) -> None:
        """Remove what the vendor keeps of an ended batch's requests and results."""


@runtime_checkable
class BatchModel(Model, Protocol):
    """A model that may have a batch API. Its `stream` reads a request's `batch_result`."""

    def _has_batch_api(self) -> bool:
        """False if it is clear, without asking a server, that `_batch_api` would refuse."""

    async def _batch_api(self) -> BatchApi:
        """The model's batches. If its server has none, this is an `invalid_input` error."""


def has_batch_api(model: Model) -> bool:
    """Whether the model may have batches. Only `batch_api_of` asks its server."""
    return isinstance(model, BatchModel) and model._has_batch_api()


async def batch_api_of(model: Model) -> BatchApi:
    """The model's batches, or a `ModelError` that says why it has none."""
    if not isinstance(model, BatchModel):
        raise no_batches(model.name, "only openai:, openai-chat: and anthropic: models can")
    return await model._batch_api()


def no_batches(model: str, reason: str) -> ModelError:
    message = f"{model} can't be called in a batch: {reason}; leave out batch, or use another model"
    return ModelError("invalid_input", message, suggested=False, replay_safety="safe")


def result_of(status: int, body: object) -> bytes:
    """A result as it is stored: the status and the body that a direct call would have got."""
    return b"%d %b" % (status, to_json(body))


def is_answer(result: bytes) -> bool:
    """Whether the model has answered the request, which was therefore billed."""
    return result.startswith(b"200 ")


def error_in(result: bytes) -> tuple[int, object]:
    """The status and the body of a result that is no answer."""
    status, _, body = result.partition(b" ")
    return int(status), json.loads(body)


def unanswered(code: str, message: str) -> bytes:
    """The result of a request that never ran. The `code` is one of `UNANSWERED`."""
    return result_of(408 if code == "batch_expired" else 503, {"code": code, "message": message})


def failed_result(error: ModelError) -> bytes:
    """The result that gives a request the error with which its batch could not be submitted."""
    status = error.status or _STATUS_OF_KIND.get(error.kind, 503)
    message = error.message.partition(f" answered {status}: ")[2] or error.message
    return result_of(status, {"code": error.code, "message": message, "param": error.param})
