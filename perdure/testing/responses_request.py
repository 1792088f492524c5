"""Requests to the Responses API: how to read them, and which are refused."""

from perdure.testing.openai_rules import check_function_name, check_parts, require
from perdure.testing.request import Json, Request, RequestMessage, text_of
from perdure.testing.script import ToolCall
from perdure.testing.wire import Rejected

INPUT_PARTS = {"input_text", "input_image", "input_file", "input_audio", "input_video"}
OUTPUT_PARTS = {"output_text", "refusal"}


class ResponsesRequest(Request):
    api = "responses"

    def _parse_messages(self) -> list[RequestMessage]:
        messages: list[RequestMessage] = []
        for item in _items(self.body):
            match _kind(item):
                case "message":
                    messages.append(RequestMessage(item["role"], text_of(item["content"]), []))
                case "function_call":
                    in_turn = messages and messages[-1].role == "assistant"
                    turn = messages.pop() if in_turn else RequestMessage("assistant")
                    call = ToolCall(item["name"], item["arguments"], item["call_id"])
                    messages.append(RequestMessage("assistant", turn.text, [*turn.calls, call]))
                case "function_call_output":
                    text = text_of(item["output"])
                    messages.append(RequestMessage("tool", text, [], item["call_id"]))
        return messages

    @property
    def instructions(self) -> str | None:
        return self.body.get("instructions")

    @property
    def tools(self) -> list[str]:
        return [f"{group}{tool.get('name', tool['type'])}" for group, tool in _tools(self.body)]


def check(body: Json) -> None:
    require(body, "", "model")
    items = _items(body)
    _check_tools([tool for _, tool in _tools(body)])
    for index, item in enumerate(items):
        _check_item(item, f"input[{index}].")
        if _kind(item) == "reasoning":
            following = items[index + 1] if index + 1 < len(items) else None
            _check_reasoning(item, following, stored=body.get("store") is not False)
    _check_unique([item["id"] for item in items if item.get("id")])
    # The provider would hold the earlier items of such a conversation, and this one keeps none.
    if not body.get("previous_response_id") and not body.get("conversation"):
        if not items and not body.get("prompt"):
            raise Rejected("Missing required parameter: 'input'.", "missing_required_parameter")
        _check_pairs(items)


def _tools(body: Json) -> list[tuple[str, Json]]:
    """Each tool, after the prefix of its namespace."""
    found: list[tuple[str, Json]] = []
    for index, tool in enumerate(body.get("tools") or ()):
        if tool["type"] == "namespace":
            require(tool, f"tools[{index}].", "name", "description", "tools")
            found += [(f"{tool['name']}.", member) for member in tool["tools"]]
        else:
            found.append(("", tool))
    return found


def _check_tools(tools: list[Json]) -> None:
    kinds = {tool["type"] for tool in tools}
    for index, tool in enumerate(tools):
        if tool["type"] == "function":
            check_function_name(tool, f"tools[{index}].")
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
        case "function_call":
            require(item, where, "call_id", "name", "arguments")
            if not isinstance(item["arguments"], str):
                raise Rejected(f"'{where}arguments' must be a string.", "invalid_type")
        case "function_call_output":
            require(item, where, "call_id", "output")
            if not isinstance(item["output"], str | list):
                raise Rejected(f"'{where}output' must be a string or an array.", "invalid_type")
            check_parts(item["output"], f"{where}output", INPUT_PARTS)
        case "reasoning":
            require(item, where, "summary")
        case "program":
            require(item, where, "id", "call_id", "code", "fingerprint")


def _check_reasoning(item: Json, following: Json | None, *, stored: bool) -> None:
    if not stored and not item.get("encrypted_content"):
        raise Rejected(
            f"Item with id '{item.get('id')}' not found. Items are not persisted when `store` is "
            "false, so send its 'encrypted_content'."
        )
    if (
        following is None
        or following.get("role", "assistant") != "assistant"
        or _kind(following) == "function_call_output"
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
    callers: dict[str, Json | None] = {}
    waiting: set[str] = set()
    for item in items:
        if _kind(item) == "function_call":
            callers[item["call_id"]] = item.get("caller")
            waiting.add(item["call_id"])
        elif _kind(item) == "function_call_output":
            if item["call_id"] not in callers:
                raise Rejected(
                    f"No tool call found for function call output with call_id {item['call_id']}."
                )
            if item["call_id"] not in waiting:
                raise Rejected(f"Duplicate tool output for function call {item['call_id']}.")
            caller = callers[item["call_id"]]
            if caller and caller["type"] == "program" and item.get("caller") != caller:
                raise Rejected(f"The output of {item['call_id']} must have its call's 'caller'.")
            waiting.remove(item["call_id"])
    if waiting:
        raise Rejected(f"No tool output found for function call {min(waiting)}.")
