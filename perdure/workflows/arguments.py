"""Reading what callers send. It arrives undecoded, so that a mistake can be reported."""

from collections.abc import Sequence
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol.errors import PerdureError
from perdure.protocol.payloads import MAX_PAYLOAD_BYTES
from perdure.protocol.requests import Request, parse

R = TypeVar("R", bound=Request)


def read_argument(kind: type[R], arguments: Sequence[RawValue]) -> R:
    if len(arguments) > 1:
        raise PerdureError("invalid_input", f"expected one argument, got {len(arguments)}")
    try:
        value = workflow.payload_converter().from_payload(arguments[0].payload) if arguments else {}
    except Exception as error:
        raise PerdureError("invalid_input", f"the argument is not JSON: {error}") from None
    request = parse(kind, {} if value is None else value)
    if (size := len(request.to_json())) > MAX_PAYLOAD_BYTES:
        raise PerdureError(
            "invalid_input",
            f"the argument takes {size:,} bytes; the limit is {MAX_PAYLOAD_BYTES:,}",
        )
    return request
