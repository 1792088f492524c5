"""Plain values that are safe to encode, namespaced properties, and the base of every wire type."""

import base64
import operator
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field
from pydantic_core import to_jsonable_python

MAX_DEPTH = 100


def clean_text(text: str) -> str:
    """Replace lone surrogates, which UTF-8 can't encode."""
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def data_uri(data: bytes, media_type: str = "application/octet-stream") -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def plain(value: object, depth: int = 0) -> Any:
    """Turn a value into JSON data. Bytes become data URIs."""
    if depth > MAX_DEPTH:
        raise ValueError(f"nested more than {MAX_DEPTH} levels deep")
    match value:
        case None | bool() | int() | float():
            return value
        case str():
            return clean_text(value)
        case bytes() | bytearray():
            return data_uri(bytes(value))
        case Mapping():
            return {str(plain(key)): plain(item, depth + 1) for key, item in value.items()}
        case list() | tuple() | set() | frozenset():
            return [plain(item, depth + 1) for item in value]
        case Wire():
            return value.to_dict()
        case BaseModel():
            return plain(value.model_dump(by_alias=True), depth + 1)
    return to_jsonable_python(value, bytes_mode="base64")


def now() -> datetime:
    return datetime.now(UTC)


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def preview(text: str, length: int = 200) -> str:
    """One printable line of a text, for the Temporal UI and for logs."""
    line = " ".join(shorten(text, length * 4).split())
    if not line.isprintable():
        line = "".join(c if c.isprintable() else "\ufffd" for c in line)
    return shorten(line, length)


def code_span(text: str, length: int = 200) -> str:
    """A preview that stays text where the Temporal UI renders Markdown."""
    return "`" + (preview(text, length).replace("`", "'") or " ") + "`"


def _clean_if_text(value: object) -> object:
    return clean_text(value) if isinstance(value, str) else value


def _to_plain(value: object) -> Any:
    return plain(value)


Text = Annotated[str, BeforeValidator(_clean_if_text)]
Name = Annotated[Text, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Json = Annotated[Any, BeforeValidator(_to_plain)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(_to_plain)]

SPARSE = Field(exclude_if=operator.not_)
"""Marks a field that is left out of JSON while it is empty or false."""


class Wire(BaseModel):
    """A type that is sent or stored as JSON.

    Unknown fields are ignored, so that what another release wrote still loads. A caller's request
    goes through `perdure.protocol.requests.parse`, which refuses them.
    """

    # A command uses few of these types, and building them all would be a sixth of its time.
    model_config = ConfigDict(defer_build=True)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _deferred.append(cls)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_none=True)

    def to_json(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_none=True)


_deferred: list[type[Wire]] = []
"""In the order of their definitions, in which each can reuse the schemas of its fields."""


def build_schemas() -> None:
    """Build the schema of each wire type now. A workflow task has no time for that."""
    while _deferred:
        _deferred.pop(0).model_rebuild()


def get_namespaced_value(
    properties: Mapping[str, Any] | None, namespace: str, key: str, default: Any = None
) -> Any:
    """Read `properties[namespace][key]`, or `default` if any part is missing."""
    values = (properties or {}).get(namespace)
    return values.get(key, default) if isinstance(values, Mapping) else default


def with_namespaced_value(
    properties: Mapping[str, Any] | None, namespace: str, key: str, value: Any
) -> dict[str, Any]:
    """Return a copy of `properties` with `[namespace][key]` set."""
    return merge_properties(properties or {}, {namespace: {key: value}})


def merge_properties(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge namespaces by key, with `over` winning."""
    merged = dict(base)
    for namespace, values in over.items():
        both = isinstance(values, Mapping) and isinstance(merged.get(namespace), Mapping)
        merged[namespace] = {**merged[namespace], **values} if both else values
    return merged
