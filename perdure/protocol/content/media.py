"""Text, files and the other things that a message says."""

import base64
import re
from typing import TYPE_CHECKING, Literal, Self
from urllib.parse import unquote_to_bytes

from pydantic import field_validator, model_validator

from perdure.protocol.content.base import Content, Streamed, UnknownContent, by_type
from perdure.protocol.properties import get_namespaced_value
from perdure.protocol.usage import Usage
from perdure.protocol.values import Text

_DATA_HEADER = re.compile(r"data:([^;,]*)[^,]*+,", re.IGNORECASE)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:.")


class TextContent(Streamed):
    """Text. Fragments with different `id`s stay separate items."""

    type: Literal["text"] = "text"
    text: Text
    id: Text | None = None

    @property
    def is_refusal(self) -> bool:
        kind = get_namespaced_value(self.additional_properties, "core", "model_output_kind")
        return bool(kind == "refusal")

    @property
    def is_commentary(self) -> bool:
        """Whether the model marked this as a remark on its work, and not its answer."""
        phase = get_namespaced_value(self.additional_properties, "core", "phase")
        return bool(phase == "commentary")


class TextReasoningContent(Streamed):
    """Reasoning. `protected_data` is the provider's signature or encrypted copy."""

    type: Literal["text_reasoning"] = "text_reasoning"
    text: Text = ""
    id: Text | None = None
    protected_data: Text | None = None
    status: Text | None = None


class DataContent(Content):
    """A file that travels in the message, as a data URI. `media_type` defaults to the URI's."""

    type: Literal["data"] = "data"
    uri: Text
    media_type: Text = ""
    name: Text | None = None
    file_id: Text | None = None

    @model_validator(mode="after")
    def _read_header(self) -> Self:
        if not (header := _DATA_HEADER.match(self.uri)):
            raise ValueError("uri must be a data URI, such as data:image/png;base64,…")
        self.media_type = self.media_type or header[1] or "text/plain"
        return self

    @property
    def data(self) -> bytes:
        """The file's bytes. Raises ValueError if the URI's base64 is broken."""
        header, _, payload = self.uri.partition(",")
        raw = unquote_to_bytes(payload)
        if header.lower().endswith(";base64"):
            return base64.b64decode(b"".join(raw.split()), validate=True)
        return raw


class UriContent(Content):
    """A file that is somewhere else."""

    type: Literal["uri"] = "uri"
    uri: Text
    media_type: Text | None = None
    name: Text | None = None
    file_id: Text | None = None

    @field_validator("uri")
    @classmethod
    def _has_scheme(cls, uri: str) -> str:
        if not _SCHEME.match(uri):
            raise ValueError("a URI starts with a scheme, such as https://")
        return uri


class HostedFileContent(Content):
    """A file that the provider keeps."""

    type: Literal["hosted_file"] = "hosted_file"
    file_id: Text
    media_type: Text | None = None
    name: Text | None = None


class HostedVectorStoreContent(Content):
    type: Literal["hosted_vector_store"] = "hosted_vector_store"
    vector_store_id: Text


class ErrorContent(Content):
    """Something that went wrong without ending the run."""

    type: Literal["error"] = "error"
    message: Text = ""
    error_code: Text | None = None
    error_details: Text | None = None


class UsageContent(Streamed):
    type: Literal["usage"] = "usage"
    usage_details: Usage


RichContent = (
    TextContent | DataContent | UriContent | HostedFileContent | ErrorContent | UnknownContent
)
"""What a tool's inputs and outputs are made of."""

if not TYPE_CHECKING:
    RichContent = by_type(RichContent)
