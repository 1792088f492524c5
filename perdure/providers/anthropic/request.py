"""The body of a Messages request: its turns, tools, cache breakpoints and output schema."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from itertools import count, takewhile
from typing import Any

from anthropic import transform_schema

from perdure.protocol.values import get_namespaced_value
from perdure.providers.anthropic.blocks import (
    EMPTY,
    NAMESPACE,
    THINKING,
    Block,
    blocks_of,
    private,
    text_blocks,
)
from perdure.providers.bodies import Object, join_body, laid_over, pick
from perdure.providers.caching import CONTROL, ControlledPrompt, instruction_parts, with_control
from perdure.providers.capabilities import is_anthropic_client_tool
from perdure.providers.fitting import schema_prompt, with_schema_prompt
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.profile import Profile
from perdure.providers.streaming import MALFORMED

_OWNED = ("model", "messages", "system", "tools", "mcp_servers", "stream", "extra_body")
DEFAULT_MAX_TOKENS = 32_000
"""The API has no default. Every model since Claude 4 can write this much."""

Turns = list[tuple[str, list[Block]]]

SAMPLING = {"temperature": "temperature", "top_p": "top_p"}
SAMPLING_VERSION = {"anthropic-version": "2023-06-01"}
"""The header for a request with sampling options, which later versions of the API don't have."""

_OPTIONS = (
    *("max_tokens", "stop", "tool_choice", "parallel_tool_calls", "user"),
    *("thinking", "effort", "betas"),
)
_MAX_OPTIONAL = 24
_MAX_UNIONS = 16


def carried(request: ModelRequest) -> set[str]:
    """The options that the API can carry in this request.

    It takes one sampling option at most, none beside thinking, and no temperature above 1.
    """
    options = request.options
    if (options.get("thinking") or {}).get("type", "disabled") != "disabled":
        return {*_OPTIONS}
    temperature = options.get("temperature")
    return {*_OPTIONS, "temperature" if temperature is not None and temperature <= 1 else "top_p"}


def encode(
    model: str,
    request: ModelRequest,
    origin: str,
    profile: Profile,
    drop_thinking: bool,
    *,
    in_batch: bool = False,
) -> bytes:
    options = request.options
    talk = _conversation(request, origin, drop_thinking)
    output = pick(options, {"effort": "effort"})
    if (schema := request.output_schema) is not None:
        cites = any(block.cites for _, blocks in talk.turns for block in blocks)
        if not cites and (enforced := enforceable(schema)):
            output["format"] = {"type": "json_schema", "schema": enforced}
        elif schema_prompt(schema) not in (request.instructions or ""):
            request = with_schema_prompt(request, schema)

    tools = _tools(request.tools)
    system = [block for part in instruction_parts(request) for block in text_blocks(part)]
    system += talk.system
    prompt = ControlledPrompt(
        tools,
        [block.cache for block in system],
        [(role, [block.cache for block in blocks]) for role, blocks in talk.turns],
        get_namespaced_value(options.get("provider_options") or {}, NAMESPACE, CONTROL),
    )
    *of_blocks, of_request = prompt.marks(request, profile, in_batch=in_batch)
    # The tools, the system blocks and the turns take their marks from this, in that order.
    marks = iter(of_blocks)
    budget = (options.get("thinking") or {}).get("budget_tokens") or 0
    stop = options.get("stop")
    optional = {
        "tools": [with_control(tool, next(marks)) for tool in tools],
        "system": [json.loads(block.encode(next(marks))) for block in system],
        "tool_choice": tool_choice(request),
        "thinking": options.get("thinking"),
        "output_config": output,
        "stop_sequences": [stop] if stop and isinstance(stop, str) else stop,
        "metadata": pick(options, {"user": "user_id"}),
        CONTROL: of_request,
        "container": talk.container,
    }
    fields = {
        "max_tokens": options.get("max_tokens") or max(DEFAULT_MAX_TOKENS, budget + 4096),
        **{name: value for name, value in optional.items() if value},
        **pick(options, SAMPLING),
        "model": model,
        **({} if in_batch else {"stream": True}),
    }
    turns = (_turn(role, content, marks) for role, content in talk.turns)
    return join_body(laid_over(fields, request, NAMESPACE, _OWNED), "messages", turns)


def _turn(role: str, blocks: list[Block], marks: Iterator[object]) -> bytes:
    content = b",".join(block.encode(next(marks)) for block in blocks)
    return b'{"role":"%b","content":[%b]}' % (role.encode(), content)


def _tools(tools: Sequence[ToolSpec | Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    """The tools' definitions. The functions that serve one toolset share a single one."""
    listed: list[Mapping[str, Any]] = []
    for definition in map(_tool, tools):
        if "name" in definition or definition not in listed:
            listed.append(definition)
    return listed


def _tool(tool: ToolSpec | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    if tool.provider_tool and is_anthropic_client_tool(tool.provider_tool):
        return tool.provider_tool
    schema = {"type": "object", **tool.parameters}
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def tool_choice(request: ModelRequest) -> Object | None:
    """The API's `tool_choice` for a fitted request, or None for its default."""
    wanted = request.options.get("tool_choice") or "auto"
    if wanted == "none":
        return {"type": "none"}
    choice: Object = {"type": "any" if wanted == "required" else "auto"}
    if isinstance(wanted, Mapping):
        choice = {"type": "tool", "name": wanted["required_function_name"]}
    if request.options.get("parallel_tool_calls") is False:
        choice["disable_parallel_tool_use"] = True
    return None if choice == {"type": "auto"} else choice


@dataclass(frozen=True)
class _Dialogue:
    """A transcript as turns that the API accepts, whichever providers wrote it."""

    system: list[Block]
    turns: Turns
    container: str | None
    """The sandbox in which the turn under way has run code."""


def _conversation(request: ModelRequest, origin: str, drop_thinking: bool) -> _Dialogue:
    messages = request.messages
    converted = request.converted(origin, lambda message: blocks_of(message, origin))
    preamble = len(list(takewhile(lambda message: message.role == "system", messages)))
    # Once thinking has been dropped, later signatures cover the transcript without it. It must
    # therefore stay out of every later request.
    drops = (n for n, message in enumerate(messages) if private(message, "thinking_dropped"))
    first_thought = len(messages) if drop_thinking else max(drops, default=0)
    unfinished = _unfinished_calls(converted)

    turns: Turns = []
    container = None
    for position in range(preamble, len(messages)):
        message, blocks = messages[position], converted[position]
        role = "assistant" if message.role == "assistant" else "user"
        if role == "assistant":
            blocks = [
                block
                for block in blocks
                if not (block.kind in THINKING and position < first_thought)
                and not (block.is_server_call and block.call_id in unfinished)
            ]
            while blocks and blocks[-1].kind in THINKING:  # A length stop can leave these.
                blocks.pop()
            if private(message, "origin") == origin:
                container = private(message, "container") or container
        elif message.role == "user":
            container = None
        if turns and turns[-1][0] == role:
            turns[-1][1].extend(blocks)
        elif blocks:
            turns.append((role, list(blocks)))
    if not turns or turns[0][0] != "user":
        turns.insert(0, ("user", [EMPTY]))
    _pair_calls(turns)
    return _Dialogue([b for blocks in converted[:preamble] for b in blocks], turns, container)


def _unfinished_calls(converted: list[list[Block]]) -> set[str]:
    """Server tool calls that a paused turn left, and that the conversation has moved on from."""
    running: set[str] = set()
    abandoned: set[str] = set()
    for blocks in converted:
        for block in blocks:
            if block.is_server_call:
                running.add(block.call_id)
            elif block.is_input:
                abandoned |= running
                running.clear()
            else:
                running.discard(block.call_id)
                abandoned.discard(block.call_id)
    return abandoned


def _pair_calls(turns: Turns) -> None:
    """Put results first in their turn, and make ids unique, as some servers start each turn at 0.

    A result also names the toolset that its call belongs to.
    """
    toolsets: dict[str, str | None] = {}
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    suffixes = count(2)
    for role, blocks in turns:
        if role == "user":
            blocks.sort(key=lambda block: block.kind != "tool_result")
        for position, block in enumerate(blocks):
            if block.kind == "tool_use":
                unique = block.call_id
                while unique in taken:
                    unique = f"{block.call_id}_{next(suffixes)}"
                taken.add(unique)
                renamed[block.call_id] = unique
                toolsets[block.call_id] = block.toolset
            call_id = renamed.get(block.call_id, block.call_id)
            toolset = toolsets.get(block.call_id)
            if (call_id, toolset) != (block.call_id, block.toolset):
                blocks[position] = replace(block, call_id=call_id, toolset=toolset)


def enforceable(schema: Mapping[str, Any]) -> Object | None:
    """The schema in the API's subset, or None if that would be refused or rule out an answer."""
    parts = {f"#/$defs/{name}": sub for name, sub in schema.get("$defs", {}).items()}
    parts["#"] = schema
    try:
        nodes = {name: list(_nodes(part)) for name, part in parts.items()}
        refers = {name: {n["$ref"] for n in found if "$ref" in n} for name, found in nodes.items()}
        reached = set(TopologicalSorter(refers).static_order())  # Recursion raises a ValueError.
        if reached > parts.keys() or any(_is_open(n) for found in nodes.values() for n in found):
            return None
        if _is_too_complex([node for found in nodes.values() for node in found]):
            return None
        return transform_schema(dict(schema))
    except MALFORMED:
        return None


def _is_too_complex(nodes: list[Mapping[str, Any]]) -> bool:
    optional = sum(len(n.get("properties", {}).keys() - set(n.get("required", ()))) for n in nodes)
    unions = sum("anyOf" in n or "oneOf" in n or isinstance(n.get("type"), list) for n in nodes)
    return optional > _MAX_OPTIONAL or unions > _MAX_UNIONS


def _nodes(schema: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    yield schema
    children = [*schema.get("properties", {}).values()]
    children += [sub for key in ("anyOf", "oneOf", "allOf") for sub in schema.get(key, ())]
    if "items" in schema:
        children.append(schema["items"])
    for child in children:
        yield from _nodes(child)


def _is_open(node: Mapping[str, Any]) -> bool:
    kind = node.get("type")
    kinds = kind if isinstance(kind, list) else [kind]
    if "object" in kinds:
        return node.get("additionalProperties", not node.get("properties")) is not False
    return "array" in kinds and "items" not in node
