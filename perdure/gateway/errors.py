"""Errors as HTTP responses."""

from starlette.responses import JSONResponse

from perdure.protocol.errors import PerdureError, RunError, failure_of

_STATUSES = {
    "invalid_input": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "too_large": 413,
    "unsupported_media_type": 415,
    "internal": 500,
    "not_installed": 501,
    "temporal": 502,
    "unavailable": 503,
    "store_unavailable": 503,
}


def error_response(error: PerdureError) -> JSONResponse:
    """Kinds that aren't listed, such as `run_ended`, are conflicts with the run's state.

    A run's own failure is a 424, whatever its kind: the request for it was in order.
    """
    status = 424 if isinstance(error, RunError) else _STATUSES.get(error.kind, 409)
    headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
    return JSONResponse(failure_of(error).to_dict(), status, headers)
