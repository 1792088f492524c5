"""The parts of a message, told apart by `type`."""

from typing import TYPE_CHECKING

from perdure.protocol.content.base import (
    Content,
    MergeMode,
    Streamed,
    UnknownContent,
    by_type,
    kinds_of,
)
from perdure.protocol.content.calls import (
    Aside,
    FunctionApprovalRequestContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
    OAuthConsentRequestContent,
    UserInputRequest,
)
from perdure.protocol.content.hosted import (
    CodeInterpreterToolCallContent,
    CodeInterpreterToolResultContent,
    ImageGenerationToolCallContent,
    ImageGenerationToolResultContent,
    McpServerToolCallContent,
    McpServerToolResultContent,
    ShellCommandOutputContent,
    ShellToolCallContent,
    ShellToolResultContent,
)
from perdure.protocol.content.media import (
    DataContent,
    ErrorContent,
    HostedFileContent,
    HostedVectorStoreContent,
    RichContent,
    TextContent,
    TextReasoningContent,
    UriContent,
    UsageContent,
)

__all__ = [
    "CONTENT_TYPES",
    "AnyContent",
    "Aside",
    "CodeInterpreterToolCallContent",
    "CodeInterpreterToolResultContent",
    "Content",
    "DataContent",
    "ErrorContent",
    "FunctionApprovalRequestContent",
    "FunctionApprovalResponseContent",
    "FunctionCallContent",
    "FunctionResultContent",
    "HostedFileContent",
    "HostedVectorStoreContent",
    "ImageGenerationToolCallContent",
    "ImageGenerationToolResultContent",
    "McpServerToolCallContent",
    "McpServerToolResultContent",
    "MergeMode",
    "OAuthConsentRequestContent",
    "RichContent",
    "ShellCommandOutputContent",
    "ShellToolCallContent",
    "ShellToolResultContent",
    "Streamed",
    "TextContent",
    "TextReasoningContent",
    "UnknownContent",
    "UriContent",
    "UsageContent",
    "UserInputRequest",
]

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
