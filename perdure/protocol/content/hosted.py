"""What a provider's own tools did. None of it runs on the worker."""

from typing import Literal

from pydantic import Field

from perdure.protocol.content.base import Content, Streamed
from perdure.protocol.content.calls import Arguments
from perdure.protocol.content.media import RichContent
from perdure.protocol.values import Json, Text


class CodeInterpreterToolCallContent(Streamed):
    type: Literal["code_interpreter_tool_call"] = "code_interpreter_tool_call"
    call_id: Text
    inputs: list[RichContent] = Field(default_factory=list)
    status: Text | None = None


class CodeInterpreterToolResultContent(Streamed):
    type: Literal["code_interpreter_tool_result"] = "code_interpreter_tool_result"
    call_id: Text
    outputs: list[RichContent] = Field(default_factory=list)
    status: Text | None = None


class ImageGenerationToolCallContent(Content):
    type: Literal["image_generation_tool_call"] = "image_generation_tool_call"
    image_id: Text


class ImageGenerationToolResultContent(Content):
    type: Literal["image_generation_tool_result"] = "image_generation_tool_result"
    image_id: Text
    outputs: list[RichContent] = Field(default_factory=list)


class McpServerToolCallContent(Content):
    type: Literal["mcp_server_tool_call"] = "mcp_server_tool_call"
    call_id: Text
    tool_name: Text
    server_name: Text | None = None
    arguments: Arguments = ""


class McpServerToolResultContent(Content):
    type: Literal["mcp_server_tool_result"] = "mcp_server_tool_result"
    call_id: Text
    output: Json = None
    exception: Text | None = None


class ShellToolCallContent(Content):
    type: Literal["shell_tool_call"] = "shell_tool_call"
    call_id: Text
    commands: list[Text] = Field(default_factory=list)
    timeout_ms: int | None = None
    max_output_length: int | None = None
    status: Text | None = None


class ShellCommandOutputContent(Content):
    type: Literal["shell_command_output"] = "shell_command_output"
    stdout: Text = ""
    stderr: Text = ""
    exit_code: int | None = None
    timed_out: bool = False


class ShellToolResultContent(Content):
    type: Literal["shell_tool_result"] = "shell_tool_result"
    call_id: Text
    outputs: list[ShellCommandOutputContent] = Field(default_factory=list)
    max_output_length: int | None = None
