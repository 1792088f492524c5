"""Wire types as Temporal payloads.

They are the default converter's plain JSON, written here so that a payload's size is known and
no converter that a user has configured can change it.
"""

from typing import TypeVar

from pydantic_core import to_json
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue

from perdure.protocol.errors import PerdureError
from perdure.protocol.values import Wire

W = TypeVar("W", bound=Wire)

MAX_PAYLOAD_BYTES = 2_000_000
"""The most that a caller may send at once. Temporal stops at 2 MiB, and we need room to wrap it."""

INLINE_BYTES = 256_000
"""Input beyond this goes to the store, and travels on as a reference."""


def pack(value: object) -> RawValue:
    data = value.to_json() if isinstance(value, Wire) else to_json(value, inf_nan_mode="null")
    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=data))


def unpack(raw: RawValue, kind: type[W]) -> W:
    return kind.model_validate_json(json_of(raw))


def json_of(raw: RawValue) -> bytes:
    if raw.payload.metadata.get("encoding") != b"json/plain":
        raise PerdureError("codec_missing", "the run uses a payload codec; set PERDURE_CODEC to it")
    return raw.payload.data
