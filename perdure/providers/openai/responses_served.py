"""OpenAI's tools that a function on the worker serves: shell, apply_patch, computer and custom.

In the transcript their calls and results are those of any function. This module translates between
that form and the items that the Responses API has for each tool.
"""

from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter

from perdure.protocol.content import (
    FunctionCallContent,
    FunctionResultContent,
    ShellCommandOutputContent,
)
from perdure.protocol.values import plain
from perdure.providers.bodies import Object, pick, without
from perdure.providers.capabilities import OPENAI_CLIENT_TOOLS
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.openai.messages import NAMESPACE

_CALL_TYPES = {
    "shell": "shell_call",
    "apply_patch": "apply_patch_call",
    "computer": "computer_call",
    "computer_use_preview": "computer_call",
    "custom": "custom_tool_call",
}
_COMMAND_OUTPUTS: TypeAdapter[list[ShellCommandOutputContent] | ShellCommandOutputContent] = (
    TypeAdapter(list[ShellCommandOutputContent] | ShellCommandOutputContent)
)
_BLANK_SCREEN = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


def definition(tool: ToolSpec) -> Object | None:
    """A served tool's definition, or None if this API is offered it as an ordinary function."""
    given = tool.provider_tool
    if not given or given["type"] not in OPENAI_CLIENT_TOOLS:
        return None
    if given["type"] == "custom":
        return {"name": tool.name, "description": tool.description, **given}
    return dict(given)


def _definitions(request: ModelRequest) -> dict[str, Object]:
    specs = (tool for tool in request.tools if isinstance(tool, ToolSpec))
    return {spec.name: defined for spec in specs if (defined := definition(spec))}


def call_types(request: ModelRequest) -> set[str]:
    """The types of the items with which the model calls the tools that this request serves."""
    return {_CALL_TYPES[defined["type"]] for defined in _definitions(request).values()}


def choice(tool_choice: Any, request: ModelRequest) -> Any:
    """The `tool_choice` to send, which must name a served tool by its own type."""
    match tool_choice:
        case {"type": "function", "name": str(name)} if name in _definitions(request):
            return pick(_definitions(request)[name], {"type": "type", "name": "name"})
    return tool_choice


def is_call(raw: Object) -> bool:
    return raw.get("type") in _CALL_TYPES.values()


def is_hosted(raw: Object) -> bool:
    """Whether a shell call is for the provider's container, so that the worker must not run it."""
    return (raw.get("environment") or {}).get("type") not in (None, "local")


def call_of(raw: Object, call_id: str) -> FunctionCallContent:
    """The item as a function call, which keeps the rest of the item for `item_of` and `outputs`."""
    match raw["type"]:
        case "shell_call":
            arguments = raw["action"]
            kept = {**raw, "action": without(arguments, "commands")}
        case "apply_patch_call":
            arguments = {"diff": "", **raw["operation"]}  # A deletion has no diff.
            kept = without(raw, "operation")
        case "computer_call":
            # The preview tool asks for one action at a time.
            key = "action" if raw.get("action") and not raw.get("actions") else "actions"
            arguments = {
                "actions": [raw[key]] if key == "action" else raw.get(key) or [],
                "pending_safety_checks": raw.get("pending_safety_checks") or None,
            }
            kept = {**without(raw, "action", "actions"), key: []}
        case _:
            arguments = {"input": raw["input"]}
            kept = without(raw, "input")
    return FunctionCallContent(
        call_id=call_id,
        name=raw.get("name") or raw["type"].removesuffix("_call"),
        namespace=raw.get("namespace"),
        arguments=plain({name: value for name, value in arguments.items() if value is not None}),
        additional_properties={NAMESPACE: {"item": plain(kept)}},
    )


def item_of(call: FunctionCallContent, kept: Object) -> Object:
    """The reverse of `call_of`. The arguments come from the call, which a hook may have edited."""
    arguments: Object = {}
    with suppress(ValueError):
        arguments = call.parse_arguments()
    fields: Object
    match kept["type"]:
        case "shell_call":
            fields = {"action": {"commands": [], **kept["action"], **arguments}}
        case "apply_patch_call" if arguments.get("type") == "delete_file":
            fields = {"operation": without(arguments, "diff")}
        case "apply_patch_call":
            fields = {"operation": arguments}
        case "computer_call" if "action" in kept:
            fields = {"action": next(iter(arguments.get("actions", ())), None)}
        case "computer_call":
            fields = {"actions": arguments.get("actions", [])}
        case _:
            fields = {"input": arguments.get("input", "")}
    return {**kept, **fields, "call_id": call.call_id}


def outputs(function_output: Object, call: Object, result: FunctionResultContent) -> list[Object]:
    """The items that answer `call`, made from the item that would answer a function."""
    item = {**function_output, "type": f"{call['type']}_output"}
    match call["type"]:
        case "shell_call":
            limit = pick(call["action"], {"max_output_length": "max_output_length"})
            return [{**item, **limit, "output": list(map(_command_output, _commands(result)))}]
        case "apply_patch_call":
            status = "completed" if result.exception is None else "failed"
            return [{**item, "status": status, "output": result.result}]
        case "computer_call":
            return _screenshot(item, call)
    return [item]


def _commands(result: FunctionResultContent) -> list[ShellCommandOutputContent]:
    """Each command's output, from a result that is text or mappings such as `{"stdout": …}`."""
    if result.exception is not None:
        return [ShellCommandOutputContent(stderr=result.result, exit_code=1)]
    with suppress(ValueError):
        parsed = _COMMAND_OUTPUTS.validate_json(result.result, extra="forbid")
        commands = parsed if isinstance(parsed, list) else [parsed]
        if commands and all(command.model_fields_set - {"type"} for command in commands):
            return commands
    return [ShellCommandOutputContent(stdout=result.result)]


def _command_output(command: ShellCommandOutputContent) -> Object:
    exited = {"type": "exit", "exit_code": command.exit_code or 0}
    outcome = {"type": "timeout"} if command.timed_out else exited
    return {"stdout": command.stdout, "stderr": command.stderr, "outcome": outcome}


def _screenshot(item: Object, call: Object) -> list[Object]:
    """Answer a computer call with one image, which is all that fits, and then a message."""
    output = item["output"]
    parts = [{"type": "input_text", "text": output}] if isinstance(output, str) else output
    images = [part for part in parts if part["type"] == "input_image"]
    screen = images[-1] if images else {"image_url": _BLANK_SCREEN}
    source = pick(screen, {"image_url": "image_url", "file_id": "file_id"})
    answer = {**item, "output": {"type": "computer_screenshot", **source}}
    if checks := call.get("pending_safety_checks"):
        # The API refuses to go on without this. Such a call runs only after a person's approval.
        answer["acknowledged_safety_checks"] = checks
    rest = [part for part in parts if part is not screen and part.get("text") != ""]
    if images and not rest:
        return [answer]
    lead = "also returned this" if images else "returned no screenshot, so the image is blank"
    note = {"type": "input_text", "text": f"The computer tool {lead}. This is not from the user."}
    return [answer, {"role": "user", "content": [note, *rest]}]
