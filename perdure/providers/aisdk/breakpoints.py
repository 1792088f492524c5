"""Cache breakpoints in the body that the AI SDK has built, since it has no parameter for them."""

import json

from perdure.protocol.values import merge_properties
from perdure.providers import caching
from perdure.providers.aisdk.target import Destination
from perdure.providers.bodies import Object, to_json, without
from perdure.providers.caching import CONTROL
from perdure.providers.model import ModelRequest
from perdure.providers.profile import Profile


def with_breakpoints(encoded: bytes, request: ModelRequest, target: Destination) -> bytes:
    profile = target.profile
    if profile.prompt_cache == "automatic" or target.api == "custom":
        return encoded
    body = json.loads(encoded)
    if target.api == "anthropic":
        return to_json(_anthropic(body, request, profile))
    if target.api == "gateway":
        return to_json(_gateway(body, request, profile, encoded))
    body = caching.with_cache_fields(body, request, profile)
    mark = caching.breakpoint_mark(body, request, profile)
    messages = body["input" if target.api == "responses" else "messages"]
    if target.api == "chat" and (control := caching.chat_control(request, profile, encoded)):
        mark = control
        answers = [n for n, message in enumerate(messages) if message["role"] == "assistant"]
        for end in filter(None, (*answers[-1:], len(messages))):
            messages[end - 1] = caching.marked_message(messages[end - 1], mark)
    if mark and request.instructions:
        is_chat = target.api == "chat"
        content = caching.marked_instructions(request, "text" if is_chat else "input_text", mark)
        messages[0] = {"role": "system" if is_chat else "developer", "content": content}
    return to_json(body)


def _anthropic(body: Object, request: ModelRequest, profile: Profile) -> Object:
    if isinstance(system := body.get("system"), str) and system.strip():
        parts = caching.instruction_parts(request, system)
        body["system"] = [{"type": "text", "text": part} for part in parts]
    elif isinstance(system, str):
        del body["system"]
    for message in body["messages"]:
        if isinstance(message["content"], str):
            message["content"] = [{"type": "text", "text": message["content"]}]
    tools, system = body.get("tools") or [], body.get("system") or []
    turns = [(m["role"], [block.get(CONTROL) for block in m["content"]]) for m in body["messages"]]
    given = [block.get(CONTROL) for block in system]
    prompt = caching.ControlledPrompt(tools, given, turns, body.get(CONTROL))
    marks = iter(prompt.marks(request, profile))
    for holders in (tools, system, *(message["content"] for message in body["messages"])):
        holders[:] = [caching.with_control(holder, next(marks)) for holder in holders]
    return dict(caching.with_control(body, next(marks)))


def _gateway(body: Object, request: ModelRequest, profile: Profile, encoded: bytes) -> Object:
    """The gateway places Anthropic's breakpoints if it is asked to, but not OpenAI's."""
    given = body.get("providerOptions") or {}
    if caching.chat_control(request, profile, encoded) and b'"cacheControl":' not in encoded:
        body["providerOptions"] = merge_properties({"gateway": {"caching": "auto"}}, given)
    settings = {"prompt_cache_options": (given.get("openai") or {}).get("promptCacheOptions")}
    if request.instructions and caching.breakpoint_mark(settings, request, profile):
        mark = {"providerOptions": {"openai": {"promptCacheBreakpoint": {"mode": "explicit"}}}}
        first, parts = without(body["prompt"][0], "content"), caching.instruction_parts(request)
        body["prompt"][:1] = [{**first, "content": part, **mark} for part in parts]
    return body
