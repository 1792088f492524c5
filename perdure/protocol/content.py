"""The parts of a message, told apart by `type`, and the `Content.from_…` factories that make them.

They share one module because the base class has a factory for each of its subclasses.
"""

import base64
import json
import operator
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    get_args,
)
from urllib.parse import unquote_to_bytes

from pydantic import (
    ConfigDict,
    Discriminator,
    Field,
    StrictBool,
    Tag,
    field_validator,
    model_validator,
)

from perdure.protocol import marks
from perdure.protocol.annotations import Annotation
from perdure.protocol.files import decode_text, file_fields, is_text
from perdure.protocol.tool_values import result_text
from perdure.protocol.usage import Costed, Usage
from perdure.protocol.values import (
    SPARSE,
    Json,
    JsonObject,
    Text,
    Wire,
    data_uri,
    plain,
)

C = TypeVar("C", bound="Content")


class Extras(TypedDict, total=False):
    """The keyword arguments that every content factory takes."""

    annotations: list[Annotation]
    additional_properties: dict[str, Any]


class StreamedExtras(Extras, total=False):
    """The keyword arguments of the factories for content that can arrive in pieces."""

    merge_mode: "MergeMode | None"


def _make(kind: type[C], arguments: Mapping[str, Any]) -> C:
    """Build content from a factory's arguments, which are named as the fields are."""
    fields = {name: value for name, value in arguments.items() if name != "extras"}
    return kind.model_validate(fields | arguments["extras"], extra="forbid")


def _as_items(result: object) -> "list[Content]":
    """The content that a tool's return value is made of: none, if it is plain data."""
    parts = result if isinstance(result, list | tuple) else [result]
    if not any(isinstance(part, Content | bytes | bytearray) for part in parts):
        return []
    return [_as_item(part) for part in parts]


def _as_item(part: object) -> "Content":
    if isinstance(part, bytes | bytearray):
        return Factories.from_data(bytes(part), "application/octet-stream")
    return part if isinstance(part, Content) else Factories.from_text(result_text(part))


class Factories:
    """The `Content.from_…` constructors, one for each type of content.

    Their signatures are written out, because an editor can't derive positional parameters from a
    class's fields.
    """

    @staticmethod
    def from_text(
        text: str, *, id: str | None = None, **extras: Unpack[StreamedExtras]
    ) -> "TextContent":
        return _make(TextContent, locals())

    @staticmethod
    def from_text_reasoning(
        text: str = "",
        *,
        id: str | None = None,
        protected_data: str | None = None,
        status: str | None = None,
        **extras: Unpack[StreamedExtras],
    ) -> "TextReasoningContent":
        return _make(TextReasoningContent, locals())

    @staticmethod
    def from_data(
        data: bytes, media_type: str, *, name: str | None = None, **extras: Unpack[Extras]
    ) -> "DataContent":
        uri = data_uri(data, media_type)
        fields = {"uri": uri, "media_type": media_type, "name": name, "extras": extras}
        return _make(DataContent, fields)

    @staticmethod
    def from_uri(
        uri: str,
        media_type: str | None = None,
        *,
        name: str | None = None,
        **extras: Unpack[Extras],
    ) -> "UriContent | DataContent":
        """A link to a file, or the file itself if `uri` is a data URI."""
        if uri[:5].lower() == "data:":
            return _make(DataContent, locals() | {"media_type": media_type or ""})
        return _make(UriContent, locals())

    @staticmethod
    def from_file(
        source: str | os.PathLike[str],
        media_type: str | None = None,
        *,
        name: str | None = None,
        **extras: Unpack[Extras],
    ) -> "UriContent | DataContent":
        """A `Path` to read now, a base64 data URL, raw base64, or an HTTP(S) URL to pass on."""
        if not isinstance(source, str):
            name = name or Path(source).name
            source = base64.b64encode(Path(source).read_bytes()).decode()
        file = file_fields(source, name, media_type)
        return Factories.from_uri(file["uri"], file["media_type"], name=name, **extras)

    @staticmethod
    def from_usage(
        usage_details: Usage | Mapping[str, int], **extras: Unpack[StreamedExtras]
    ) -> "UsageContent":
        usage_details = Usage.model_validate(usage_details)
        return _make(UsageContent, locals())

    @staticmethod
    def from_error(
        message: str,
        *,
        error_code: str | None = None,
        error_details: str | None = None,
        **extras: Unpack[Extras],
    ) -> "ErrorContent":
        return _make(ErrorContent, locals())

    @staticmethod
    def from_hosted_file(
        file_id: str,
        *,
        media_type: str | None = None,
        name: str | None = None,
        **extras: Unpack[Extras],
    ) -> "HostedFileContent":
        return _make(HostedFileContent, locals())

    @staticmethod
    def from_hosted_vector_store(
        vector_store_id: str, **extras: Unpack[Extras]
    ) -> "HostedVectorStoreContent":
        return _make(HostedVectorStoreContent, locals())

    @staticmethod
    def from_function_call(
        call_id: str,
        name: str,
        arguments: str | Mapping[str, Any] = "",
        *,
        hosted: bool = False,
        server_name: str | None = None,
        status: str | None = None,
        **extras: Unpack[StreamedExtras],
    ) -> "FunctionCallContent":
        return _make(FunctionCallContent, locals())

    @staticmethod
    def from_function_result(
        call_id: str,
        result: object = None,
        *,
        exception: str | None = None,
        **extras: Unpack[Extras],
    ) -> "FunctionResultContent":
        """Text stays text, content and bytes become `items`, and anything else becomes JSON."""
        if items := _as_items(result):
            result = "\n".join(i.text for i in items if isinstance(i, TextContent))
        result = result_text(result)
        return _make(FunctionResultContent, locals())

    @staticmethod
    def from_function_approval_request(
        id: str, function_call: "FunctionCallContent", **extras: Unpack[Extras]
    ) -> "FunctionApprovalRequestContent":
        return _make(FunctionApprovalRequestContent, locals())

    @staticmethod
    def from_function_approval_response(
        approved: bool,
        id: str,
        function_call: "FunctionCallContent",
        *,
        reason: str | None = None,
        by: str | None = None,
        **extras: Unpack[Extras],
    ) -> "FunctionApprovalResponseContent":
        return _make(FunctionApprovalResponseContent, locals())

    @staticmethod
    def from_oauth_consent_request(
        consent_link: str, *, id: str | None = None, **extras: Unpack[Extras]
    ) -> "OAuthConsentRequestContent":
        return _make(OAuthConsentRequestContent, locals())

    @staticmethod
    def from_code_interpreter_tool_call(
        call_id: str,
        inputs: "Sequence[Content]" = (),
        *,
        status: str | None = None,
        **extras: Unpack[StreamedExtras],
    ) -> "CodeInterpreterToolCallContent":
        return _make(CodeInterpreterToolCallContent, locals())

    @staticmethod
    def from_code_interpreter_tool_result(
        call_id: str,
        outputs: "Sequence[Content]" = (),
        *,
        status: str | None = None,
        **extras: Unpack[StreamedExtras],
    ) -> "CodeInterpreterToolResultContent":
        return _make(CodeInterpreterToolResultContent, locals())

    @staticmethod
    def from_image_generation_tool_call(
        image_id: str, **extras: Unpack[Extras]
    ) -> "ImageGenerationToolCallContent":
        return _make(ImageGenerationToolCallContent, locals())

    @staticmethod
    def from_image_generation_tool_result(
        image_id: str, outputs: "Sequence[Content]" = (), **extras: Unpack[Extras]
    ) -> "ImageGenerationToolResultContent":
        return _make(ImageGenerationToolResultContent, locals())

    @staticmethod
    def from_mcp_server_tool_call(
        call_id: str,
        tool_name: str,
        *,
        server_name: str | None = None,
        arguments: str | Mapping[str, Any] = "",
        **extras: Unpack[Extras],
    ) -> "McpServerToolCallContent":
        return _make(McpServerToolCallContent, locals())

    @staticmethod
    def from_mcp_server_tool_result(
        call_id: str,
        output: object = None,
        *,
        exception: str | None = None,
        **extras: Unpack[Extras],
    ) -> "McpServerToolResultContent":
        return _make(McpServerToolResultContent, locals())

    @staticmethod
    def from_shell_tool_call(
        call_id: str,
        commands: Sequence[str],
        *,
        timeout_ms: int | None = None,
        max_output_length: int | None = None,
        status: str | None = None,
        **extras: Unpack[Extras],
    ) -> "ShellToolCallContent":
        return _make(ShellToolCallContent, locals())

    @staticmethod
    def from_shell_tool_result(
        call_id: str,
        outputs: "Sequence[ShellCommandOutputContent]" = (),
        *,
        max_output_length: int | None = None,
        **extras: Unpack[Extras],
    ) -> "ShellToolResultContent":
        return _make(ShellToolResultContent, locals())

    @staticmethod
    def from_shell_command_output(
        stdout: str = "",
        stderr: str = "",
        *,
        exit_code: int | None = None,
        timed_out: bool = False,
        **extras: Unpack[Extras],
    ) -> "ShellCommandOutputContent":
        return _make(ShellCommandOutputContent, locals())


MergeMode = Literal["append", "replace"]


class Content(Wire, Factories):
    """The base of all content. Build one with a `from_…` factory."""

    type: str
    annotations: Annotated[list[Annotation], SPARSE] = Field(default_factory=list)
    additional_properties: Annotated[JsonObject, SPARSE] = Field(default_factory=dict)


class Streamed(Content):
    """Content that can arrive in fragments."""

    merge_mode: MergeMode | None = None


class UnknownContent(Content):
    """Content of a type that this release doesn't know, kept as it came."""

    model_config = ConfigDict(extra="allow")


def kinds_of(union: Any) -> dict[str, Any]:
    """The classes in a union, by their `type`."""
    known = (kind for kind in get_args(union) if kind is not UnknownContent)
    return {kind.model_fields["type"].default: kind for kind in known}


def by_type(union: Any) -> Any:
    """The union, discriminated by `type`. Tags are in angle brackets, which `explain` omits."""
    kinds = kinds_of(union)

    def tag(value: Any) -> str:
        name = value.get("type") if isinstance(value, dict) else getattr(value, "type", None)
        known = isinstance(name, str) and name in kinds and not isinstance(value, UnknownContent)
        return f"<{name}>" if known else "<unknown>"

    choices = {**kinds, "unknown": UnknownContent}
    tagged = [Annotated[kind, Tag(f"<{name}>")] for name, kind in choices.items()]
    return Annotated[reduce(operator.or_, tagged), Discriminator(tag)]


_DATA_HEADER = re.compile(r"data:([^;,]*)[^,]*+,", re.IGNORECASE)
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:.")


class TextContent(Streamed):
    """Text. Fragments with different `id`s stay separate items."""

    type: Literal["text"] = "text"
    text: Text
    id: Text | None = None

    @property
    def is_refusal(self) -> bool:
        return marks.OUTPUT_KIND.of(self) == "refusal"

    @property
    def is_commentary(self) -> bool:
        """Whether the model marked this as a remark on its work, and not its answer."""
        return marks.PHASE.of(self) == "commentary"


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

    def as_text(self) -> str | None:
        """The file's text, or None for other types. Raises ValueError if it can't be decoded."""
        if not is_text(self.media_type):
            return None
        header = self.uri[: self.uri.index(",")]
        return decode_text(self.data, f"{header} {self.media_type}")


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
    """A vector store that the provider holds."""

    type: Literal["hosted_vector_store"] = "hosted_vector_store"
    vector_store_id: Text


class ErrorContent(Content):
    """Something that went wrong without ending the run."""

    type: Literal["error"] = "error"
    message: Text = ""
    error_code: Text | None = None
    error_details: Text | None = None


class UsageContent(Streamed, Costed):
    """The tokens that have been used. A run's total also has their `cost` and `known_cost`."""

    type: Literal["usage"] = "usage"
    usage_details: Usage


RichContent = (
    TextContent | DataContent | UriContent | HostedFileContent | ErrorContent | UnknownContent
)
"""What a tool's inputs and outputs are made of."""

if not TYPE_CHECKING:
    RichContent = by_type(RichContent)


Arguments = Annotated[
    Annotated[Text, Tag("<text>")] | Annotated[JsonObject, Tag("<object>")],
    Discriminator(lambda value: "<text>" if isinstance(value, str) else "<object>"),
]


class FunctionCallContent(Streamed):
    """A tool call. A `hosted` one runs at the provider, never on the worker."""

    type: Literal["function_call"] = "function_call"
    call_id: Text
    name: Text = ""
    arguments: Arguments = ""
    hosted: Annotated[bool, SPARSE] = False
    namespace: Text | None = None
    server_name: Text | None = None
    status: Text | None = None

    @property
    def arguments_json(self) -> str:
        if not isinstance(self.arguments, str):
            return json.dumps(self.arguments, ensure_ascii=False)
        if self.arguments.startswith('"{'):  # Some models encode their arguments twice.
            with suppress(ValueError):
                return str(plain(json.loads(self.arguments)))
        return self.arguments if self.arguments.strip() else "{}"

    def parse_arguments(self) -> dict[str, Any]:
        """The arguments as a mapping. Raises ValueError if the model sent anything else."""
        try:
            arguments = json.loads(self.arguments_json)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"the arguments are not valid JSON ({error})") from None
        if not isinstance(arguments, dict | None):
            raise ValueError("the arguments must be a JSON object")
        return dict(plain(arguments or {}))


class FunctionResultContent(Content):
    """What a tool gave back. `result` is the text for the model, also when `exception` is set.

    If the tool gave content, `items` has all of it, and `result` repeats the text among it.
    """

    type: Literal["function_result"] = "function_result"
    call_id: Text
    result: Text = ""
    items: Annotated[list[RichContent], SPARSE] = Field(default_factory=list)
    exception: Text | None = None


class FunctionApprovalRequestContent(Content):
    """A call that waits for somebody's decision."""

    type: Literal["function_approval_request"] = "function_approval_request"
    id: Text
    function_call: FunctionCallContent


Scope = Literal["run", "session"]


class FunctionApprovalResponseContent(Content):
    """The decision on the request with the same `id`. `remember` extends it to later calls."""

    type: Literal["function_approval_response"] = "function_approval_response"
    id: Text
    function_call: FunctionCallContent
    approved: StrictBool
    reason: Text | None = None
    by: Text | None = None
    remember: Scope | None = None


class OAuthConsentRequestContent(Content):
    """A tool needs its user to open `consent_link` and grant access."""

    type: Literal["oauth_consent_request"] = "oauth_consent_request"
    id: Text | None = None
    consent_link: Text


UserInputRequest = FunctionApprovalRequestContent | OAuthConsentRequestContent

Aside = UserInputRequest | FunctionApprovalResponseContent
"""What passes between a run and the people who watch it. The model sees only the outcome."""


class CodeInterpreterToolCallContent(Streamed):
    """Code that the provider runs for the model."""

    type: Literal["code_interpreter_tool_call"] = "code_interpreter_tool_call"
    call_id: Text
    inputs: list[RichContent] = Field(default_factory=list)
    status: Text | None = None


class CodeInterpreterToolResultContent(Streamed):
    """The output of code that the provider ran."""

    type: Literal["code_interpreter_tool_result"] = "code_interpreter_tool_result"
    call_id: Text
    outputs: list[RichContent] = Field(default_factory=list)
    status: Text | None = None


class ImageGenerationToolCallContent(Content):
    """The model's request that the provider generate an image."""

    type: Literal["image_generation_tool_call"] = "image_generation_tool_call"
    image_id: Text


class ImageGenerationToolResultContent(Content):
    """An image that the provider generated."""

    type: Literal["image_generation_tool_result"] = "image_generation_tool_result"
    image_id: Text
    outputs: list[RichContent] = Field(default_factory=list)


class McpServerToolCallContent(Content):
    """A call that the provider makes to a tool of an MCP server."""

    type: Literal["mcp_server_tool_call"] = "mcp_server_tool_call"
    call_id: Text
    tool_name: Text
    server_name: Text | None = None
    arguments: Arguments = ""


class McpServerToolResultContent(Content):
    """The result of a call that the provider made to an MCP server."""

    type: Literal["mcp_server_tool_result"] = "mcp_server_tool_result"
    call_id: Text
    output: Json = None
    exception: Text | None = None


class ShellToolCallContent(Content):
    """Shell commands that the model wants to run."""

    type: Literal["shell_tool_call"] = "shell_tool_call"
    call_id: Text
    commands: list[Text] = Field(default_factory=list)
    timeout_ms: int | None = None
    max_output_length: int | None = None
    status: Text | None = None


class ShellCommandOutputContent(Content):
    """What one shell command printed, and how it ended."""

    type: Literal["shell_command_output"] = "shell_command_output"
    stdout: Text = ""
    stderr: Text = ""
    exit_code: int | None = None
    timed_out: bool = False


class ShellToolResultContent(Content):
    """The outputs of the commands of one shell call."""

    type: Literal["shell_tool_result"] = "shell_tool_result"
    call_id: Text
    outputs: list[ShellCommandOutputContent] = Field(default_factory=list)
    max_output_length: int | None = None


AnyContent = (
    TextContent
    | TextReasoningContent
    | DataContent
    | UriContent
    | HostedFileContent
    | HostedVectorStoreContent
    | ErrorContent
    | UsageContent
    | FunctionCallContent
    | FunctionResultContent
    | FunctionApprovalRequestContent
    | FunctionApprovalResponseContent
    | OAuthConsentRequestContent
    | CodeInterpreterToolCallContent
    | CodeInterpreterToolResultContent
    | ImageGenerationToolCallContent
    | ImageGenerationToolResultContent
    | McpServerToolCallContent
    | McpServerToolResultContent
    | ShellToolCallContent
    | ShellCommandOutputContent
    | ShellToolResultContent
    | UnknownContent
)
CONTENT_TYPES = frozenset(kinds_of(AnyContent))

if not TYPE_CHECKING:
    AnyContent = by_type(AnyContent)
