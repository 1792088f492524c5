"""The body of a Messages request."""

import json
from collections.abc import Mapping
from typing import Any

from perdure.protocol.content import FunctionResultContent
from perdure.providers.anthropic import caching, conversation
from perdure.providers.anthropic.blocks import NAMESPACE, Block, text_blocks
from perdure.providers.anthropic.schemas import enforceable
from perdure.providers.bodies import Object, join_body, pick
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.providers.overlay import laid_over

_OWNED = ("model", "messages", "system", "tools", "mcp_servers", "stream", "extra_body")
DEFAULT_MAX_TOKENS = 32_000
"""The API has no default. Every model since Claude 4 can write this much."""


def encode(model: str, request: ModelRequest, origin: str, drop_thinking: bool) -> bytes:
    options = request.options
    talk = conversation.of(request, origin, drop_thinking)
    system = [*text_blocks(request.instructions), *talk.system]
    output = pick(options, {"effort": "effort"})
    if (schema := request.output_schema) is not None:
        cites = any(block.cites for _, blocks in talk.turns for block in blocks)
        if not cites and (enforced := enforceable(schema)):
            output["format"] = {"type": "json_schema", "schema": enforced}
        else:
            ask = "Give your final answer as JSON alone, without a code fence, to fit this schema:"
            system += text_blocks(f"{ask}\n{json.dumps(schema, ensure_ascii=False)}")

    tools = [_tool(tool) for tool in request.tools]
    blocks = [*system, *(block for _, content in talk.turns for block in content)]
    marks, automatic = caching.plan(tools, blocks, options.get("cache"))
    budget = (options.get("thinking") or {}).get("budget_tokens") or 0
    stop = options.get("stop")
    optional = {
        "system": [json.loads(block.encode(marks)) for block in system],
        "tools": tools,
        "tool_choice": tools and _tool_choice(request),
        "thinking": options.get("thinking"),
        "output_config": output,
        "stop_sequences": [stop] if stop and isinstance(stop, str) else stop,
        "metadata": pick(options, {"user": "user_id"}),
        "cache_control": automatic,
        "container": talk.container,
    }
    fields = {
        "max_tokens": options.get("max_tokens") or max(DEFAULT_MAX_TOKENS, budget + 4096),
        **{name: value for name, value in optional.items() if value},
        "model": model,
        "stream": True,
    }
    turns = (_turn(role, content, marks) for role, content in talk.turns)
    return join_body(laid_over(fields, request, NAMESPACE, _OWNED), "messages", turns)


def _turn(role: str, blocks: list[Block], marks: set[int]) -> bytes:
    content = b",".join(block.encode(marks) for block in blocks)
    return b'{"role":"%b","content":[%b]}' % (role.encode(), content)


def _tool(tool: ToolSpec | Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(tool, ToolSpec):
        return tool
    schema = {"type": "object", **tool.parameters}
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def _tool_choice(request: ModelRequest) -> Object | None:
    wanted = request.options.get("tool_choice") or "auto"
    if wanted == "none":
        return {"type": "none"}
    last = request.messages[-1] if request.messages else None
    # A demand that outlasted its call would keep the model from ever giving its answer.
    met = last and (
        last.role == "assistant" or any(isinstance(c, FunctionResultContent) for c in last.contents)
    )
    choice: Object = {"type": "auto"}
    if wanted == "required" and not met:
        choice = {"type": "any"}
    elif isinstance(wanted, Mapping) and not met:
        choice = {"type": "tool", "name": wanted["required_function_name"]}
    if request.options.get("parallel_tool_calls") is False:
        choice["disable_parallel_tool_use"] = True
    return None if choice == {"type": "auto"} else choice
