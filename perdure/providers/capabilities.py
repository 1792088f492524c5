"""What a request's tools ask of a model, and refusing what it can't do before anything is sent."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from perdure.protocol.content import FunctionCallContent
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest, ToolSpec

PROGRAM = "programmatic_tool_calling"
"""The type of the hosted tool that runs programs, and the name of its calls."""

_RESPONSES_TOOLS = ("namespace", "tool_search", PROGRAM)
_OPENAI_SCREEN = ("environment", "display_width", "display_height")
_ANTHROPIC_SCREEN = ("display_width_px", "display_height_px")
# Tools that run on the worker, only read, or change nothing outside the response.
_HARMLESS = (
    *("function", "custom", "namespace", "tool_search", PROGRAM),
    *("web_search", "file_search", "image_generation", "code_interpreter"),
    *("web_fetch", "code_execution"),
)

# Providers define these tools, and leave it to their client to run them. OpenAI's are listed with
# the arguments that their calls have.
OPENAI_CLIENT_TOOLS = {
    "shell": ("commands",),
    "apply_patch": ("type", "path", "diff"),
    "computer": ("actions",),
    "computer_use_preview": ("actions",),
    "custom": ("input",),
}
_ANTHROPIC_CLIENT_TOOL = re.compile(
    r"(bash|text_editor|memory|computer|(computer|browser)_toolset)_\d{8}"
)


def is_anthropic_client_tool(definition: Mapping[str, Any]) -> bool:
    return bool(_ANTHROPIC_CLIENT_TOOL.fullmatch(str(definition.get("type"))))


def is_client_tool(definition: Mapping[str, Any]) -> bool:
    """Whether the provider only asks for this tool's calls, and its client has to run them."""
    match definition:
        case {"type": "shell", "environment": {"type": environment}}:
            return bool(environment == "local")
        case {"type": "custom", "input_schema": _}:  # This is Anthropic's name for a function.
            return False
    kind = str(definition.get("type"))
    return kind in OPENAI_CLIENT_TOOLS or is_anthropic_client_tool(definition)


def check_hosted(definition: Mapping[str, Any]) -> None:
    """Refuse a provider's tool that is declared without a function, if it needs one."""
    match definition:
        case {"type": "local_shell"}:
            raise ValueError("the local_shell tool is not supported: use the type 'shell'")
        case {"type": "namespace", "tools": [*members]}:
            for member in members:
                if isinstance(member, Mapping):
                    check_hosted(member)
        case _ if is_client_tool(definition):
            raise ValueError(
                f"the provider doesn't run its {definition['type']} tool: give it a function "
                "on the worker, with `@tool(provider_tool={...})`"
            )


def name_of_client_tool(definition: Mapping[str, Any]) -> str | None:
    """The name that the tool's calls have, or None if its definition leaves that open."""
    kind = definition["type"]
    if kind == "custom" or is_anthropic_client_tool(definition):
        return definition.get("name")
    return str(kind).removesuffix("_use_preview")


def has_side_effects(request: ModelRequest) -> bool:
    """Whether the provider may change something in the world while it answers."""
    hosted = (tool for tool in request.tools if not isinstance(tool, ToolSpec))
    return any(not str(tool.get("type")).startswith(_HARMLESS) for tool in hosted)


def refuse_responses_only(request: ModelRequest, model_name: str) -> None:
    """Refuse the features that only OpenAI's Responses API has. Every other model calls this."""
    refuse_incomplete_computer(request, model_name, _OPENAI_SCREEN)
    if feature := next(_responses_features(request), None):
        raise ModelError(
            "invalid_input",
            f"{model_name} can't take {feature}: only the Responses API can; use an openai: model",
        )


def refuse_incomplete_computer(
    request: ModelRequest, model_name: str, plain_needs: tuple[str, ...] = ()
) -> None:
    """Refuse a computer tool that doesn't describe its screen.

    `plain_needs` has the fields that the type `computer` requires. The Responses API requires none.
    """
    for tool in request.tools:
        if not isinstance(tool, ToolSpec) and (missing := missing_fields(tool, plain_needs)):
            raise ModelError(
                "invalid_input", f"{model_name} can't take a computer tool without {missing}"
            )


def missing_fields(definition: Mapping[str, Any], plain_needs: tuple[str, ...] = ()) -> str:
    """The fields that a computer tool lacks to describe its screen, joined by commas."""
    kind = str(definition.get("type"))
    needs = {"computer": plain_needs, "computer_use_preview": _OPENAI_SCREEN}.get(
        kind, _ANTHROPIC_SCREEN if kind.startswith("computer_20") else ()
    )
    return ", ".join(field for field in needs if not definition.get(field))


def _responses_features(request: ModelRequest) -> Iterator[str]:
    for tool in request.tools:
        if not isinstance(tool, ToolSpec):
            if tool.get("type") in _RESPONSES_TOOLS:
                yield f"the {tool['type']} tool"
        elif tool.namespace:
            yield f"the namespace of the tool {tool.name!r}"
        elif tool.defer_loading:
            yield f"defer_loading on the tool {tool.name!r}"
        elif set(tool.allowed_callers) - {"direct"}:
            yield f"allowed_callers on the tool {tool.name!r}"
    if any(request.converted("has a program", lambda m: any(map(is_program, m.contents)))):
        yield "a conversation with programmatic tool calling in it"


def is_program(content: object) -> bool:
    return isinstance(content, FunctionCallContent) and content.hosted and content.name == PROGRAM
