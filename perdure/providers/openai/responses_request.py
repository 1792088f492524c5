"""The body of a Responses request: its input items and its tools."""

from collections.abc import Mapping, Sequence
from typing import Any

from perdure.protocol.content import (
    CodeInterpreterToolResultContent,
    Content,
    DataContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
    ImageGenerationToolResultContent,
    TextContent,
    TextReasoningContent,
    UriContent,
)
from perdure.protocol.messages import Message, text_of
from perdure.providers import caching
from perdure.providers.bodies import Object, elements, join_body, pick, without
from perdure.providers.capabilities import PROGRAM
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.openai import options, responses_served
from perdure.providers.openai.messages import (
    AssistantTurn,
    chat_part,
    convert_messages,
    encode_parts,
    function_of,
    private,
    provider_data,
    responses_part,
    returned_in,
    said_in,
)
from perdure.providers.profile import Profile


def encode(
    model: str, request: ModelRequest, origin: str, profile: Profile, *, in_batch: bool = False
) -> bytes:
    streaming = {} if in_batch else {"stream": True}
    fields = {"model": model, **streaming, **options.for_responses(request, profile)}
    if request.tools:
        fields["tools"] = _tools(request.tools)
    if choice := fields.get("tool_choice"):
        fields["tool_choice"] = responses_served.choice(choice, request)
    fields = caching.with_cache_fields(fields, request, profile)
    opening: list[Object] = []
    # The field `instructions` can't hold a breakpoint, and from GPT-6.2 it is never cached. But a
    # message would stay in a conversation that the provider keeps, once for each step.
    in_input = profile.prompt_cache == "breakpoints" and "previous_response_id" not in fields
    if request.instructions and in_input:
        mark = caching.breakpoint_mark(fields, request, profile)
        content = caching.marked_instructions(request, "input_text", mark)
        opening = [{"role": "developer", "content": content}]
    elif request.instructions and not request.messages:  # The API refuses an empty input.
        opening = [{"role": "system", "content": request.instructions}]
    elif request.instructions:
        fields["instructions"] = request.instructions
    items = convert_messages(request, origin, _encoded)
    return join_body(fields, "input", [elements(opening), *items])


def _encoded(message: Message, turn: AssistantTurn) -> bytes:
    if message.role == "assistant":
        return elements(_assistant(message, turn))
    results = [c for c in message.contents if isinstance(c, FunctionResultContent)]
    items = [item for result in results for item in _result(result, turn)]
    if turn.own:
        items += approvals(message)
    if (contents := said_in(message)) or not message.contents:
        role = "system" if message.role == "system" else "user"
        content = encode_parts(contents, _message_part)
        items.append({**provider_data(message), "role": role, "content": content})
    return elements(items)


def _message_part(content: Content) -> Object:
    """A part of a message, where audio has another form than in a tool's output."""
    part = responses_part(content)
    return chat_part(content) if part["type"] == "input_audio" else part


def _result(result: FunctionResultContent, turn: AssistantTurn) -> list[Object]:
    call = turn.kept.get(result.call_id, {})
    item = {
        **provider_data(result),
        # A program that waits for a result gets it only if the result names the program.
        **pick(call, {"caller": "caller"}),
        "type": "function_call_output",
        "call_id": turn.call_id(result.call_id),
        "output": encode_parts(returned_in(result), responses_part, "\n"),
    }
    if responses_served.is_call(call):
        return responses_served.outputs(item, call, result)
    return [item]


def _assistant(message: Message, turn: AssistantTurn) -> list[Object]:
    data = provider_data(message)
    items = [item for pieces in _by_item(message.contents) if (item := _item(pieces, turn))]
    items = [{**data, **item} if item.get("role") == "assistant" else item for item in items]
    # The API refuses reasoning that nothing follows, as after a length stop.
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    # It can't look up reasoning that it didn't store, and an item's id ties it to its reasoning.
    if any(_is_bare_reasoning(item) or _is_failed_image(item) for item in items):
        return [_untied(item) for item in items if item.get("type") != "reasoning"]
    return items


def _by_item(contents: Sequence[Content]) -> list[list[Content]]:
    """Reunite the pieces of items that a server streamed in between one another."""
    groups: dict[object, list[Content]] = {}
    for position, content in enumerate(contents):
        groups.setdefault((content.type, getattr(content, "id", None) or position), []).append(
            content
        )
    return list(groups.values())


def _item(pieces: list[Content], turn: AssistantTurn) -> Object | None:
    content = pieces[-1]
    raw = kept_item(content, text_of(pieces)) if turn.own else None
    match content:
        case TextContent():
            return _text(text_of(pieces), content, raw)
        case TextReasoningContent() if raw and content.protected_data:
            return {**raw, "encrypted_content": content.protected_data}
        case FunctionCallContent(hosted=False) if raw and responses_served.is_call(raw):
            return responses_served.item_of(content, raw)
        case FunctionCallContent(hosted=False):
            return {
                **(raw or {}),
                **provider_data(content),
                **({"namespace": content.namespace} if content.namespace else {}),
                "type": "function_call",
                "call_id": turn.call_id(content.call_id),
                **function_of(content),
            }
    return raw


def _text(text: str, content: TextContent, raw: Object | None) -> Object | None:
    data = provider_data(content)
    part = {**data, "type": "output_text", "text": text, "annotations": []}
    if not raw:
        return _assistant_message([part] if data else text) if text else None
    said = {"type": "refusal", "refusal": text} if content.is_refusal else part
    return {"content": [said], **raw, "role": "assistant"}


def _assistant_message(content: str | list[Object]) -> Object:
    # OpenAI infers the type, but llama.cpp refuses an assistant's message without it.
    return {"type": "message", "role": "assistant", "content": content}


def _is_bare_reasoning(item: Object) -> bool:
    whole = item.get("encrypted_content") or item.get("content")
    return item.get("type") == "reasoning" and not whole


def _is_failed_image(item: Object) -> bool:
    return item.get("type") == "image_generation_call" and not item.get("result")


def _untied(item: Object) -> Object:
    """The item in a form that the API doesn't have to look up."""
    if _is_failed_image(item):
        reason = (item.get("error") or {}).get("message") or "it has no result"
        return _assistant_message(f"(Generating an image failed: {reason})")
    optional = ("message", "function_call", "custom_tool_call", "shell_call", "apply_patch_call")
    return without(item, "id") if item.get("type") in optional else item


def kept_item(content: Content, text: str = "") -> Object | None:
    """The raw item that `content` keeps, with its images or its `text` put back."""
    raw: Object | None = private(content, "item")
    if not raw:
        return None
    raw = without(raw, "created_by")  # The API sends it, but does not take it.
    match content:
        case ImageGenerationToolResultContent(outputs=[DataContent(uri=uri), *_]):
            return {**raw, "result": uri.partition(",")[2]}
        case CodeInterpreterToolResultContent() if content.outputs:
            outputs = [
                {**kept, "url": ours.uri} if isinstance(ours, DataContent | UriContent) else kept
                for kept, ours in zip(raw["outputs"], content.outputs, strict=False)
            ]
            return {**raw, "outputs": outputs}
    parts = private(content, "parts")
    # Text that has been edited since no longer fits the parts, or their citations.
    if parts and sum(part["length"] for part in parts) == len(text):
        return {**raw, "content": _filled(parts, text)}
    return raw


def _filled(parts: list[Object], text: str) -> list[Object]:
    filled, end = [], 0
    for part in parts:
        start, end = end, end + part["length"]
        filled.append({**without(part, "length"), "text": text[start:end]})
    return filled


def approvals(message: Message) -> list[Object]:
    """The decisions on the provider's own calls. Those on the worker's tools are not sent."""
    return [
        {
            "type": "mcp_approval_response",
            "approval_request_id": content.id,
            "approve": content.approved,
            # The API takes a reason only with a denial.
            **({"reason": content.reason} if content.reason and not content.approved else {}),
        }
        for content in message.contents
        if isinstance(content, FunctionApprovalResponseContent) and content.function_call.hosted
    ]


def _tools(tools: Sequence[ToolSpec | Mapping[str, Any]]) -> list[Object]:
    listed: list[Object] = []
    namespaces: dict[str, Object] = {}

    def namespace(name: str) -> Object:
        if name not in namespaces:
            description = f"The {name} tools."
            namespaces[name] = {"type": "namespace", "name": name, "description": description}
            namespaces[name]["tools"] = []
            listed.append(namespaces[name])
        return namespaces[name]

    for tool in tools:
        if isinstance(tool, ToolSpec):
            group = namespace(tool.namespace)["tools"] if tool.namespace else listed
            group.append(_function(tool))
        elif tool.get("type") == "namespace" and isinstance(tool.get("name"), str):
            known = namespace(tool["name"])
            known.update(tool, tools=[*known["tools"], *(tool.get("tools") or ())])
        elif tool.get("type") == "tool_search" and tool.get("execution") == "client":
            reason = "a tool_search tool must run at the provider; leave its execution out"
            raise ModelError("invalid_input", reason)
        else:
            listed.append(dict(tool))
    members = [*listed, *(tool for group in namespaces.values() for tool in group["tools"])]
    return listed + _implied(members)


def _function(tool: ToolSpec) -> Object:
    function = responses_served.definition(tool) or {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,  # Left out, it would make optional parameters required.
        **({"output_schema": tool.output_schema} if tool.output_schema else {}),
    }
    return {
        **function,
        **({"defer_loading": True} if tool.defer_loading else {}),
        **({"allowed_callers": tool.allowed_callers} if tool.allowed_callers else {}),
    }


def _implied(tools: list[Object]) -> list[Object]:
    """The hosted tools without which the model couldn't reach some of these."""
    needed = {
        "tool_search": any(tool.get("defer_loading") for tool in tools),
        PROGRAM: any("programmatic" in (tool.get("allowed_callers") or ()) for tool in tools),
    }
    present = [tool.get("type") for tool in tools]
    return [{"type": kind} for kind, wanted in needed.items() if wanted and kind not in present]
