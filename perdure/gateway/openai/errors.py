"""Errors as OpenAI's clients expect them."""

from collections.abc import Mapping

from starlette.responses import JSONResponse, Response

from perdure.protocol.errors import PerdureError, RunError

_RUN_STATUSES = {
    **dict.fromkeys(("invalid_input", "context_overflow", "blocked", "content_filter"), 400),
    "forbidden": 403,
    "unknown_agent": 404,
    **dict.fromkeys(("cancelled", "terminated"), 409),
    **dict.fromkeys(("rate_limit", "quota", "limit_exceeded", "queue_full"), 429),
}
"""Any other failure of a run gets a 500. So does `auth`, since it is not the caller's key."""
_CODES = {
    "unauthorized": "invalid_api_key",
    "unknown_agent": "model_not_found",
    "context_overflow": "context_length_exceeded",
    "rate_limit": "rate_limit_exceeded",
    "quota": "insufficient_quota",
}
"""OpenAI's names for the kinds on which clients branch. Any other kind is its own code."""
_OUTAGES = ("unavailable", "store_unavailable")


class Refused(PerdureError):
    """An error that names the request's parameter, or has one of OpenAI's own codes."""

    def __init__(
        self, kind: str, message: str, *, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(kind, message)
        self.param, self.code = param, code


def unknown_model(name: str | None = None) -> Refused:
    subject = f"the model {name!r}" if name else "the model"
    reason = f"{subject} is no agent that you may use; GET /v1/models lists those"
    return Refused("not_found", reason, param="model", code="model_not_found")


def error_fields(error: PerdureError, status: int | None = None) -> dict[str, str | None]:
    """Return OpenAI's error object. An error inside a stream has no `status` of its own."""
    status = status or _RUN_STATUSES.get(error.kind, 500)
    if error.kind == "unknown_agent":  # Its message lists agents that the caller may not use.
        error = unknown_model()
    param, code = (error.param, error.code) if isinstance(error, Refused) else (None, None)
    kind = "rate_limit_error" if status == 429 else "invalid_request_error"
    return {
        "message": error.message,
        "type": "server_error" if status >= 500 else kind,
        "param": param,
        "code": code or _CODES.get(error.kind, error.kind),
    }


def error_response(
    error: PerdureError, status: int, headers: Mapping[str, str] | None = None
) -> Response:
    """Answer with an error. `status` is the one that the gateway's other routes would give it."""
    has_failed = isinstance(error, RunError)
    if has_failed:
        status = _RUN_STATUSES.get(error.kind, 500)
    # The SDKs repeat a 409, a 429 or a 5xx unless told not to. A run has made its own retries.
    should_retry = error.kind in _OUTAGES and not has_failed
    headers = {**(headers or {}), "x-should-retry": str(should_retry).lower()}
    return JSONResponse({"error": error_fields(error, status)}, status, headers)
