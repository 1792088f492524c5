"""The `Content.from_…` factories."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

# The classes inherit these factories, so they are looked up when one is called.
from perdure.protocol import content
from perdure.protocol.files import file_fields
from perdure.protocol.usage import Usage
from perdure.protocol.values import data_uri, plain

if TYPE_CHECKING:
    from perdure.protocol.annotations import Annotation
    from perdure.protocol.content import Content, MergeMode

C = TypeVar("C", bound="Content")


class Extras(TypedDict, total=False):
    annotations: list[Annotation]
    additional_properties: dict[str, Any]


class StreamedExtras(Extras, total=False):
    merge_mode: MergeMode | None


def _make(kind: type[C], **fields: object) -> C:
    return kind.model_validate(fields, extra="forbid")


def _as_items(result: object) -> list[Content]:
    """The content that a tool's return value is made of: none, if it is plain data."""
    parts = result if isinstance(result, list | tuple) else [result]
    if not any(isinstance(part, content.Content | bytes | bytearray) for part in parts):
        return []
    return [_as_item(part) for part in parts]


def _as_item(part: object) -> Content:
    if isinstance(part, bytes | bytearray):
        return Factories.from_data(bytes(part), "application/octet-stream")
    return part if isinstance(part, content.Content) else Factories.from_text(_as_text(part))


def _as_text(value: object) -> str:
    if isinstance(value, str | None):
        return value or ""
    return json.dumps(plain(value), ensure_ascii=False)


class Factories:
    @staticmethod
    def from_text(
        text: str, *, id: str | None = None, **extras: Unpack[StreamedExtras]
    ) -> content.TextContent:
        return _make(content.TextContent, text=text, id=id, **extras)

    @staticmethod
    def from_text_reasoning(
        text: str = "",
        *,
        id: str | None = None,
        protected_data: str | None = None,
        status: str | None = None,
        **extras: Unpack[StreamedExtras],
    ) -> content.TextReasoningContent:
        return _make(
            content.TextReasoningContent,
            text=text,
            id=id,
            protected_data=protected_data,
            status=status,
            **extras,
        )

    @staticmethod
    def from_data(
        data: bytes, media_type: str, *, name: str | None = None, **extras: Unpack[Extras]
    ) -> content.DataContent:
        uri = data_uri(data, media_type)
        return _make(content.DataContent, uri=uri, media_type=media_type, name=name, **extras)

    @staticmethod
    def from_uri(
        uri: str,
        media_type: str | None = None,
        *,
        name: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.UriContent | content.DataContent:
        """A link to a file, or the file itself if `uri` is a data URI."""
        if uri[:5].lower() == "data:":
            return _make(
                content.DataContent, uri=uri, media_type=media_type or "", name=name, **extras
            )
        return _make(content.UriContent, uri=uri, media_type=media_type, name=name, **extras)

    @staticmethod
    def from_file(
        source: str | os.PathLike[str],
        media_type: str | None = None,
        *,
        name: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.UriContent | content.DataContent:
        """A `Path` to read now, a base64 data URL, raw base64, or an HTTP(S) URL to pass on."""
        if not isinstance(source, str):
            name = name or Path(source).name
            source = base64.b64encode(Path(source).read_bytes()).decode()
        file = file_fields(source, name, media_type)
        return Factories.from_uri(file["uri"], file["media_type"], name=name, **extras)

    @staticmethod
    def from_usage(
        usage_details: Usage | Mapping[str, int], **extras: Unpack[StreamedExtras]
    ) -> content.UsageContent:
        usage = Usage.model_validate(usage_details)
        return _make(content.UsageContent, usage_details=usage, **extras)

    @staticmethod
    def from_error(
        message: str,
        *,
        error_code: str | None = None,
        error_details: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.ErrorContent:
        return _make(
            content.ErrorContent,
            message=message,
            error_code=error_code,
            error_details=error_details,
            **extras,
        )

    @staticmethod
    def from_hosted_file(
        file_id: str,
        *,
        media_type: str | None = None,
        name: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.HostedFileContent:
        return _make(
            content.HostedFileContent, file_id=file_id, media_type=media_type, name=name, **extras
        )

    @staticmethod
    def from_hosted_vector_store(
        vector_store_id: str, **extras: Unpack[Extras]
    ) -> content.HostedVectorStoreContent:
        return _make(content.HostedVectorStoreContent, vector_store_id=vector_store_id, **extras)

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
    ) -> content.FunctionCallContent:
        return _make(
            content.FunctionCallContent,
            call_id=call_id,
            name=name,
            arguments=arguments,
            hosted=hosted,
            server_name=server_name,
            status=status,
            **extras,
        )

    @staticmethod
    def from_function_result(
        call_id: str,
        result: object = None,
        *,
        exception: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.FunctionResultContent:
        """Text stays text, content and bytes become `items`, and anything else becomes JSON."""
        if items := _as_items(result):
            result = "\n".join(i.text for i in items if isinstance(i, content.TextContent))
        fields = {"result": _as_text(result), "items": items, "exception": exception}
        return _make(content.FunctionResultContent, call_id=call_id, **fields, **extras)

    @staticmethod
    def from_function_approval_request(
        id: str, function_call: content.FunctionCallContent, **extras: Unpack[Extras]
    ) -> content.FunctionApprovalRequestContent:
        return _make(
            content.FunctionApprovalRequestContent, id=id, function_call=function_call, **extras
        )

    @staticmethod
    def from_function_approval_response(
        approved: bool,
        id: str,
        function_call: content.FunctionCallContent,
        *,
        reason: str | None = None,
        by: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.FunctionApprovalResponseContent:
        return _make(
            content.FunctionApprovalResponseContent,
            approved=approved,
            id=id,
            function_call=function_call,
            reason=reason,
            by=by,
            **extras,
        )

    @staticmethod
    def from_oauth_consent_request(
        consent_link: str, *, id: str | None = None, **extras: Unpack[Extras]
    ) -> content.OAuthConsentRequestContent:
        return _make(content.OAuthConsentRequestContent, consent_link=consent_link, id=id, **extras)

    @staticmethod
    def from_code_interpreter_tool_call(
        call_id: str,
        inputs: Sequence[Content] = (),
        *,
        status: str | None = None,
        **extras: Unpack[StreamedExtras],
    ) -> content.CodeInterpreterToolCallContent:
        return _make(
            content.CodeInterpreterToolCallContent,
            call_id=call_id,
            inputs=inputs,
            status=status,
            **extras,
        )

    @staticmethod
    def from_code_interpreter_tool_result(
        call_id: str,
        outputs: Sequence[Content] = (),
        *,
        status: str | None = None,
        **extras: Unpack[StreamedExtras],
    ) -> content.CodeInterpreterToolResultContent:
        return _make(
            content.CodeInterpreterToolResultContent,
            call_id=call_id,
            outputs=outputs,
            status=status,
            **extras,
        )

    @staticmethod
    def from_image_generation_tool_call(
        image_id: str, **extras: Unpack[Extras]
    ) -> content.ImageGenerationToolCallContent:
        return _make(content.ImageGenerationToolCallContent, image_id=image_id, **extras)

    @staticmethod
    def from_image_generation_tool_result(
        image_id: str, outputs: Sequence[Content] = (), **extras: Unpack[Extras]
    ) -> content.ImageGenerationToolResultContent:
        return _make(
            content.ImageGenerationToolResultContent, image_id=image_id, outputs=outputs, **extras
        )

    @staticmethod
    def from_mcp_server_tool_call(
        call_id: str,
        tool_name: str,
        *,
        server_name: str | None = None,
        arguments: str | Mapping[str, Any] = "",
        **extras: Unpack[Extras],
    ) -> content.McpServerToolCallContent:
        return _make(
            content.McpServerToolCallContent,
            call_id=call_id,
            tool_name=tool_name,
            server_name=server_name,
            arguments=arguments,
            **extras,
        )

    @staticmethod
    def from_mcp_server_tool_result(
        call_id: str,
        output: object = None,
        *,
        exception: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.McpServerToolResultContent:
        return _make(
            content.McpServerToolResultContent,
            call_id=call_id,
            output=output,
            exception=exception,
            **extras,
        )

    @staticmethod
    def from_shell_tool_call(
        call_id: str,
        commands: Sequence[str],
        *,
        timeout_ms: int | None = None,
        max_output_length: int | None = None,
        status: str | None = None,
        **extras: Unpack[Extras],
    ) -> content.ShellToolCallContent:
        return _make(
            content.ShellToolCallContent,
            call_id=call_id,
            commands=commands,
            timeout_ms=timeout_ms,
            max_output_length=max_output_length,
            status=status,
            **extras,
        )

    @staticmethod
    def from_shell_tool_result(
        call_id: str,
        outputs: Sequence[content.ShellCommandOutputContent] = (),
        *,
        max_output_length: int | None = None,
        **extras: Unpack[Extras],
    ) -> content.ShellToolResultContent:
        return _make(
            content.ShellToolResultContent,
            call_id=call_id,
            outputs=outputs,
            max_output_length=max_output_length,
            **extras,
        )

    @staticmethod
    def from_shell_command_output(
        stdout: str = "",
        stderr: str = "",
        *,
        exit_code: int | None = None,
        timed_out: bool = False,
        **extras: Unpack[Extras],
    ) -> content.ShellCommandOutputContent:
        return _make(
            content.ShellCommandOutputContent,
            stdout=stdout,
            stderr=stderr,
            exit_code=exit_code,
            timed_out=timed_out,
            **extras,
        )
