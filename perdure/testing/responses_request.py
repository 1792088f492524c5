"""Requests to the Responses API: how to read them, and which are refused."""

import json

from perdure.testing.rules import (
    check_cache,
    check_function_name,
    check_json_mode,
    check_openai_schema,
    check_options,
    check_parts,
    require,
)
from perdure.testing.script import ToolCall
from perdure.testing.wire import Json, Rejected, Request, RequestMessage, text_of

INPUT_PARTS = {"input_text", "input_image", "input_file", "input_audio", "input_video"}
OUTPUT_PARTS = {"output_text", "refusal"}
# The calls that the client answers, each with an item of the type `…_output`, and their content.
CALL_FIELDS = {
    "function_call": ("arguments",),
    "custom_tool_call": ("input",),
    "shell_call": ("action",),
    "apply_patch_call": ("operation",),
    "computer_call": ("action", "actions"),
}
_OUTPUTS = {f"{kind}_output" for kind in CALL_FIELDS}


class ResponsesRequest(Request):
    """A request to OpenAI's Responses API."""

    api = "responses"

    def _preamble(self) -> list[Json]:
        """A first developer message, if it stands in for the top-level `instructions`."""
        first = [] if self.body.get("instructions") else _items(self.body)[:1]
        return [item for item in first if item.get("role") == "developer"]

    def _parse_messages(self) -> list[RequestMessage]:
        messages: list[RequestMessage] = []
        for item in _items(self.body)[len(self._preamble()) :]:
            match _kind(item):
                case "message":
                    messages.append(RequestMessage(item["role"], text_of(item["content"]), []))
                case kind if kind in CALL_FIELDS:
                    in_turn = messages and messages[-1].role == "assistant"
                    turn = messages.pop() if in_turn else RequestMessage("assistant")
                    call = _call(item)
                    messages.append(RequestMessage("assistant", turn.text, [*turn.calls, call]))
                case kind if kind in _OUTPUTS:
                    text = _output_text(item)
                    messages.append(RequestMessage("tool", text, [], item["call_id"]))
        return messages

    @property
    def instructions(self) -> str | None:
        preamble = self._preamble()
        return text_of(preamble[0]["content"]) if preamble else self.body.get("instructions")

    @property
    def tools(self) -> list[str]:
        return [f"{group}{tool.get('name', tool['type'])}" for group, tool in tools_of(self.body)]


def _call(item: Json) -> ToolCall:
    content = {field: item[field] for field in CALL_FIELDS[item["type"]] if field in item}
    name = item.get("name") or item["type"].removesuffix("_call")
    return ToolCall(name, item.get("arguments", json.dumps(content)), item["call_id"])


def _output_text(item: Json) -> str:
    match item["type"]:
        case "shell_call_output":
            return "".join(command["stdout"] + command["stderr"] for command in item["output"])
        case "computer_call_output":
            return ""
    return text_of(item.get("output"))


def check(body: Json) -> None:
    require(body, "", "model")
    items = _items(body)
    check_options(body)
    check_json_mode((body.get("text") or {}).get("format"), items, "input")
    _check_tools([tool for _, tool in tools_of(body)], body["model"])
    for index, item in enumerate(items):
        _check_item(item, f"input[{index}].")
        if _kind(item) == "reasoning":
            following = items[index + 1] if index + 1 < len(items) else None
            _check_reasoning(item, following, stored=body.get("store") is not False)
        if _kind(item) == "image_generation_call" and body.get("store") is False:
            _check_image(item)
    check_cache(body, items)
    # xAI gives all of a response's reasoning items one id.
    unique = [item for item in items if _kind(item) != "reasoning" or "grok" not in body["model"]]
    _check_unique([item["id"] for item in unique if item.get("id")])
    # The provider would hold the earlier items of such a conversation, and this one keeps none.
    if not body.get("previous_response_id") and not body.get("conversation"):
        if not items and not body.get("prompt"):
            raise Rejected("Missing required parameter: 'input'.", "missing_required_parameter")
        _check_pairs(items)


def tools_of(body: Json) -> list[tuple[str, Json]]:
    """Each tool, after the prefix of its namespace."""
    found: list[tuple[str, Json]] = []
    for index, tool in enumerate(body.get("tools") or ()):
        if tool["type"] == "namespace":
            require(tool, f"tools[{index}].", "name", "description", "tools")
            found += [(f"{tool['name']}.", member) for member in tool["tools"]]
        else:
            found.append(("", tool))
    return found


def _check_tools(tools: list[Json], model: str) -> None:
    kinds = {tool["type"] for tool in tools}
    for index, tool in enumerate(tools):
        if tool["type"] in ("function", "custom"):
            check_function_name(tool, f"tools[{index}].")
            check_openai_schema(tool, model)
        if tool.get("defer_loading") and "tool_search" not in kinds:
            raise Rejected("Deferred tools require the 'tool_search' tool.", "invalid_value")


def _items(body: Json) -> list[Json]:
    items = body.get("input") or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def _kind(item: Json) -> str:
    return item.get("type") or ("message" if "role" in item else "item_reference")


def _check_item(item: Json, where: str) -> None:
    match _kind(item):
        case "message":
            require(item, where, "role", "content")
            if item["role"] not in ("user", "assistant", "system", "developer"):
                raise Rejected(
                    f"Invalid value: '{item['role']}' at '{where}role'.", "invalid_value"
                )
            allowed = OUTPUT_PARTS if item["role"] == "assistant" else INPUT_PARTS
            check_parts(item["content"], f"{where}content", allowed)
            for part in item["content"] if isinstance(item["content"], list) else ():
                if part["type"] == "input_audio":
                    require(part, f"{where}content.", "input_audio")
        case "function_call":
            require(item, where, "call_id", "name", "arguments")
            if not isinstance(item["arguments"], str):
                raise Rejected(f"'{where}arguments' must be a string.", "invalid_type")
        case "shell_call_output":
            require(item, where, "call_id", "output")
            for command in item["output"]:
                require(command, f"{where}output.", "stdout", "stderr", "outcome")
        case "apply_patch_call_output":
            require(item, where, "call_id", "status")
        case "computer_call_output":
            require(item, where, "call_id", "output")
            if not (item["output"].get("image_url") or item["output"].get("file_id")):
                raise Rejected(f"'{where}output' must be a screenshot.", "invalid_value")
        case "function_call_output" | "custom_tool_call_output":
            require(item, where, "call_id", "output")
            if not isinstance(item["output"], str | list):
                raise Rejected(f"'{where}output' must be a string or an array.", "invalid_type")
            check_parts(item["output"], f"{where}output", INPUT_PARTS)
        case "reasoning":
            require(item, where, "summary")
        case "program":
            require(item, where, "id", "call_id", "code", "fingerprint")


def _check_image(item: Json) -> None:
    if not item.get("result"):
        raise Rejected(
            f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is "
            "false, so send its 'result'."
        )


def _check_reasoning(item: Json, following: Json | None, *, stored: bool) -> None:
    if not stored and not item.get("encrypted_content"):
        raise Rejected(
            f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is "
            "false, so send its 'encrypted_content'."
        )
    if (
        following is None
        or following.get("role", "assistant") != "assistant"
        or _kind(following) in _OUTPUTS
    ):
        raise Rejected(
            f"Item '{item.get('id')}' of type 'reasoning' was provided without its required "
            "following item."
        )


def _check_unique(ids: list[str]) -> None:
    seen: set[str] = set()
    for item_id in ids:
        if item_id in seen:
            raise Rejected(f"Duplicate item found with id {item_id}.")
        seen.add(item_id)


def _check_pairs(items: list[Json]) -> None:
    calls: dict[str, Json] = {}
    waiting: set[str] = set()
    for item in items:
        if _kind(item) in CALL_FIELDS:
            calls[item["call_id"]] = item
            waiting.add(item["call_id"])
        elif _kind(item) in _OUTPUTS:
            call = calls.get(item["call_id"])
            if not call or item["type"] != f"{call['type']}_output":
                raise Rejected(
                    f"No tool call found for function call output with call_id {item['call_id']}."
                )
            if item["call_id"] not in waiting:
                raise Rejected(f"Duplicate tool output for function call {item['call_id']}.")
            if call.get("pending_safety_checks") and not item.get("acknowledged_safety_checks"):
                raise Rejected(f"The call {item['call_id']} has an unacknowledged safety check.")
            caller = call.get("caller")
            if caller and caller["type"] == "program" and item.get("caller") != caller:
                raise Rejected(f"The output of {item['call_id']} must have its call's 'caller'.")
            waiting.remove(item["call_id"])
    # The provider itself answers the calls of a shell in its own container.
    waiting -= {
        id for id, call in calls.items() if "container_id" in (call.get("environment") or {})
    }
    if waiting:
        raise Rejected(f"No tool output found for function call {min(waiting)}.")
