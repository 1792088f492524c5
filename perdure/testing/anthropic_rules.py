"""The requests that Anthropic's Messages API refuses."""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import groupby

from perdure.testing.rules import check_anthropic_schema
from perdure.testing.wire import Json, Rejected

_FIELDS = {
    *("model", "messages", "max_tokens", "stream", "system", "stop_sequences", "metadata"),
    *("tools", "tool_choice", "thinking", "output_config", "cache_control", "container"),
    *("service_tier", "speed", "inference_geo", "diagnostics", "mcp_servers", "context_management"),
    *("temperature", "top_p", "top_k"),
}
_BLOCK_FIELDS = {
    "text": {"text", "citations"},
    "image": {"source", "transformations"},
    "document": {"source", "title", "context", "citations"},
    "tool_use": {"id", "name", "input", "caller", "toolset_name"},
    "tool_result": {"tool_use_id", "content", "is_error", "status", "toolset_name"},
}
_BASE64_TYPES = {
    "image": ("image/jpeg", "image/png", "image/gif", "image/webp"),
    "document": ("application/pdf",),
}
_TAKES_SAMPLING = re.compile(r"^(?!.*claude)|claude-(3|[a-z]+-4(-[0-6])?([-@]\d{8}.*)?$)")
_NEVER_FORCED = re.compile(r"claude-((opus|sonnet)-5-5|(fable|mythos)-5-[12])(?!\d)")
_LEGACY_BEDROCK = re.compile(r"anthropic\.claude-(.*-v\d|sonnet-4-6)")
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def blocks_of(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def turns_of(body: Json) -> list[tuple[str, list[Json]]]:
    """The API joins neighbouring messages of one role."""
    return [
        (role, [block for message in messages for block in blocks_of(message["content"])])
        for role, messages in groupby(body["messages"], lambda message: message["role"])
    ]


def signature(thinking: str, body: Json) -> str:
    """That of a Fable model also covers the system prompt and the tools."""
    signed: list[object] = [thinking]
    if "fable" in body["model"]:
        signed += [[block["text"] for block in blocks_of(body.get("system"))], body.get("tools")]
    return f"signed-{hashlib.sha256(json.dumps(signed).encode()).hexdigest()[:24]}"


def check(body: Json) -> None:
    _only(body, _FIELDS)
    for name in ("model", "max_tokens", "messages"):
        _need(body.get(name) not in (None, []), f"{name}: Field required")
    _check_sampling(body)
    _check_model(body)
    budget = body.get("thinking", {}).get("budget_tokens", 0)
    _need(budget < body["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`")
    _need(body.get("tools") or "tool_choice" not in body, "tool_choice needs tools")
    for tool in body.get("tools", ()):
        if tool.get("type", "custom") == "custom":
            _need(_NAME.fullmatch(tool["name"]), f"tools: name should match '{_NAME.pattern}'")
            check_anthropic_schema(tool)
    for message in body["messages"]:
        _need(message["role"] in ("user", "assistant", "system"), "messages: Unexpected role")
        _need(message["content"], "messages: all messages must have non-empty content")
        _only(message, {"role", "content"})
    turns = turns_of(body)
    blocks = list(_nested([block for _, content in turns for block in content]))
    for block in [*blocks_of(body.get("system")), *blocks]:
        _check_block(block, body)
    _check_pairs(turns)
    toolsets = {b["id"]: b.get("toolset_name") for b in blocks if b["type"] == "tool_use"}
    for result in (block for block in blocks if block["type"] == "tool_result"):
        is_paired = result.get("toolset_name") == toolsets[result["tool_use_id"]]
        _need(is_paired, "tool_result.toolset_name: should match that of its `tool_use`")
    _check_breakpoints([*body.get("tools", ()), *blocks_of(body.get("system")), *blocks], body)
    cited = {bool(b.get("citations", {}).get("enabled")) for b in blocks if b["type"] == "document"}
    _need(len(cited) < 2, "Citations must be either enabled or disabled on all `document` blocks.")
    if body.get("output_config", {}).get("format"):
        _need(True not in cited, "Citations cannot be enabled when output format is set.")
        _check_complexity(body["output_config"]["format"]["schema"])


def _check_sampling(body: Json) -> None:
    for name in body.keys() & {"temperature", "top_p", "top_k"}:
        _need(_TAKES_SAMPLING.search(body["model"]), f"`{name}` is deprecated for this model.")
    is_both = "temperature" in body and "top_p" in body
    _need(not is_both, "`temperature` and `top_p` cannot both be specified for this model.")
    _need(body.get("temperature", 1) <= 1, "temperature: range: 0..1")
    if body.get("thinking", {}).get("type", "disabled") != "disabled":
        _need(body.get("temperature", 1) == 1, "`temperature` may only be 1 with thinking.")


def _check_model(body: Json) -> None:
    """The options that only some of Anthropic's models take."""
    model, thinking = body["model"], body.get("thinking", {}).get("type")
    if body.get("tool_choice", {}).get("type") in ("any", "tool"):
        refusal = 'tool_choice: type "tool" and "any" are not supported for this model.'
        _need(not _NEVER_FORCED.search(model), refusal)
        refusal = "Thinking may not be enabled when tool_choice forces tool use."
        _need(thinking != "enabled" or "claude" not in model, refusal)
    if re.search(r"claude-(haiku|sonnet)-4-5", model):
        _need(thinking != "adaptive", "adaptive thinking is not supported on this model")
        refusal = "This model does not support the effort parameter."
        _need("effort" not in body.get("output_config", {}), refusal)


def _check_complexity(schema: Json) -> None:
    nodes = list(_objects(schema))
    optional = sum(len(n["properties"].keys() - n.get("required", ())) for n in nodes)
    fields = [field for node in nodes for field in node["properties"].values()]
    unions = sum("anyOf" in field or isinstance(field.get("type"), list) for field in fields)
    _need(optional <= 24, f"Schemas contains too many optional parameters ({optional}).")
    _need(unions <= 16, f"Schemas contains too many parameters with union types ({unions}).")


def _objects(value: object) -> Iterator[Json]:
    """The schemas of objects, at any depth."""
    if isinstance(value, dict):
        if value.get("type") == "object" and "properties" in value:
            yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects(inner)


def _need(condition: object, message: str) -> None:
    if not condition:
        raise Rejected(message)


def _only(fields: Json, known: set[str]) -> None:
    extra = ", ".join(sorted(fields.keys() - known))
    _need(not extra, f"{extra}: Extra inputs are not permitted")


def _nested(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "tool_result" and block.get("content"):
            yield from blocks_of(block["content"])
        yield block


def _check_block(block: Json, body: Json) -> None:
    kind = block["type"]
    if kind in _BLOCK_FIELDS:
        _only(block, {"type", "cache_control", *_BLOCK_FIELDS[kind]})
    match kind:
        case "text":
            _need(block["text"].strip(), "text content blocks must contain non-whitespace text")
            for citation in block.get("citations") or ():
                _only(citation, citation.keys() - {"file_id"})
        case "thinking":
            _only(block, {"type", "thinking", "signature"})
            valid = block["signature"] == signature(block["thinking"], body)
            _need(valid, "messages: Invalid `signature` in `thinking` block")
        case "tool_use":
            _need(_NAME.fullmatch(block["id"]), f"tool_use.id: should match '{_NAME.pattern}'")
            _need(isinstance(block["input"], dict), "tool_use.input: should be a valid dictionary")
        case "tool_result" if block.get("is_error"):
            _need(block.get("content"), "tool_result: content cannot be empty if is_error is true")
        case "image" | "document" if block["source"]["type"] == "base64":
            valid = block["source"]["media_type"] in _BASE64_TYPES[kind]
            _need(valid, f"{kind}.source.media_type: should be one of {_BASE64_TYPES[kind]}")


def _check_pairs(turns: list[tuple[str, list[Json]]]) -> None:
    waiting: list[str] = []
    seen: set[str] = set()
    running: set[str] = set()
    for role, blocks in [*turns, ("user", [])]:
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id", "") for block in blocks[: len(waiting)]]
        _need(
            sorted(results) == sorted(leading) == sorted(waiting),
            f"`tool_use` ids {waiting} need `tool_result` blocks immediately after, not {results}",
        )
        if role == "user" and len(blocks) > len(results):
            _need(not running, f"`server_tool_use` {running} was found without a result block")
        running |= {block["id"] for block in blocks if block["type"] == "server_tool_use"}
        running -= {block.get("tool_use_id") for block in blocks}
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for id in waiting:
            _need(id not in seen, "`tool_use` ids must be unique")
            seen.add(id)
        if role == "assistant":
            _need(blocks[-1]["type"] != "thinking", "The final block cannot be `thinking`.")


def _check_breakpoints(blocks: list[Json], body: Json) -> None:
    """A top-level `cache_control` is one more breakpoint, on the last block."""
    controls = [each["cache_control"] for each in (*blocks, body) if each.get("cache_control")]
    for control in controls:
        _only(control, {"type", "ttl", "scope"})
        _need(control.get("type") == "ephemeral", "cache_control.type: should be 'ephemeral'")
    ttls = [control.get("ttl", "5m") for control in controls]
    _need(set(ttls) <= {"5m", "1h"}, "cache_control.ttl: should be '5m' or '1h'")
    if body.get("cache_control"):
        is_legacy = _LEGACY_BEDROCK.search(body["model"])
        _need(not is_legacy, "cache_control: Extra inputs are not permitted")
        is_same = not blocks[-1].get("cache_control") or ttls[-2] == ttls[-1]
        _need(is_same, "The top-level cache_control and the last block's must have the same ttl.")
    _need(len(ttls) <= 4, "A maximum of 4 blocks with cache_control may be provided.")
    _need(ttls == sorted(ttls), "a ttl='1h' cache_control block must not come after a ttl='5m' one")
