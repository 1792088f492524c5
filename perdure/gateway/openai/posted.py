"""What both of OpenAI's APIs post, as a request within the gateway's overrides.

Their clients send a history, a system prompt and sampling options unasked. So where the operator
hasn't allowed those, they are weakened or left out. What a caller must ask for is refused instead,
except for a format and functions that could get around nothing.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from perdure.client.run import Run
from perdure.gateway.openai.errors import Refused
from perdure.gateway.overrides import check_overrides
from perdure.gateway.scope import RequestScope, StartRequest
from perdure.gateway.threads.events import as_text
from perdure.pacing import hidden_list, off_loop, rough_size
from perdure.protocol import marks
from perdure.protocol.content import (
    Content,
    FunctionCallContent,
    FunctionResultContent,
    TextContent,
)
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.inputs import check_messages
from perdure.protocol.messages import Message
from perdure.protocol.openai_history import add_openai
from perdure.protocol.requests import Answer, CallerFunction, Injection, check_options, parse
from perdure.protocol.values import preview
from perdure.store.catalog import AgentEntry, Catalog, reachable
from perdure.timings import TIMINGS

Item = Mapping[str, Any]


def read_items(items: Iterable[Item], path: str = "input") -> list[Message]:
    """Read either API's messages and items. The caller's rights are not checked yet."""
    found: list[Any] = []
    with invalid_input("request"):
        for index, item in enumerate(items):
            add_openai(found, dict(item), f"{path}.{index}")
        messages = hidden_list(map(Message.model_validate, found))
    # Many front ends send a system prompt even if it is empty.
    return [m for m in messages if m.contents and (m.role != "system" or m.text.strip())]


async def start_request(
    call: RequestScope,
    agent: str,
    items: Sequence[Item] | Sequence[Message],
    *,
    instructions: str | None = None,
    tools: Sequence[Item] = (),
    tool_choice: str | Item | None = None,
    parallel_tool_calls: bool | None = None,
    response_format: Item | None = None,
    sampling: Mapping[str, Any] | None = None,
    source: Run | None = None,
) -> StartRequest:
    """Return the request for a run, or raise if it needs an override that isn't allowed.

    `items` may come from `read_items`. `sampling` has options under Perdure's names. `source` is
    the run that the new one is to fork.
    """
    allowed = call.gateway.overrides
    given_items: list[Any] = list(items)
    messages: list[Message] = given_items
    if items and not isinstance(items[0], Message):
        messages = await off_loop(lambda: read_items(given_items), size=rough_size(given_items))
    if instructions:
        messages.insert(0, Message("system", instructions))
    prompts: list[str] = []
    if "instructions" in allowed:
        prompts = [message.text for message in messages if message.role == "system"]
        messages = [message for message in messages if message.role != "system"]

    given = {**(sampling or {}), "parallel_tool_calls": parallel_tool_calls}
    options = {k: v for k, v in given.items() if v is not None and "options" in allowed}
    if response_format and response_format.get("type") != "text":
        options["response_format"] = response_format
    with invalid_input("tools"):
        declared = [_with_timeout(tool) for tool in tools]
    settings = {
        "agent": agent,
        "instructions": "\n\n".join(prompts) or None,
        "tools": [] if tool_choice == "none" else declared,
        "options": options,
    }
    request = parse(StartRequest, settings)
    check_overrides(request, [*allowed, *await _granted(call, request, source)])
    names = [tool["name"] for tool in declared if tool.get("type") == "function"]
    # Whoever may declare functions may also say how they are called.
    if names and request.tools and parallel_tool_calls is False:
        request.options["parallel_tool_calls"] = False
    request.options |= check_options(_choice(tool_choice, names))
    request.input = await permitted(call, messages, names)
    if not request.input:
        raise Refused("invalid_input", "there is no message to answer; send a user's text or file")
    return request


async def _granted(call: RequestScope, request: StartRequest, source: Run | None) -> list[str]:
    """Return the overrides that the request's format and functions get unasked, or raise.

    The format must be the only one of the request's options, unless the gateway allows them all.
    """
    wanted = {"options": "a format for the answer"} if request.options else {}
    if any(isinstance(tool, dict) and tool["type"] == "function" for tool in request.tools):
        wanted["functions"] = "functions of their own"
    if not (needed := [name for name in wanted if name not in call.gateway.overrides]):
        return []
    catalog = await (await call.inspector()).catalog()
    agents = [catalog.get(name) for name in reachable(catalog, request.agent)]
    is_any_json = request.options == {"response_format": {"type": "json_object"}}
    if "options" in needed and is_any_json and all(each and each.has_format for each in agents):
        request.options = {}  # Their own formats give JSON.
        needed.remove("options")
    for name in needed:
        givers = await _givers(catalog, source) if source and name == "functions" else []
        # The model reads a schema as it does instructions, and a worker runs its patterns.
        is_for_users = call.gateway.access.authorize and not (name == "options" and is_any_json)
        obstacles = (obstacle_to(name, agent) for agent in (*agents, *givers))
        why = "the gateway has an `authorize` hook" if is_for_users else None
        if why := why or next(filter(None, obstacles), None):
            raise PerdureError(
                "forbidden",
                f"callers may not send {wanted[name]}, since {why}; the operator can allow "
                f"{name!r} with allow_overrides or --allow-override",
            )
    return needed


async def _givers(catalog: Catalog, source: Run) -> list[AgentEntry]:
    """Return the agents that have handed the conversation off, and whose guards still cover it."""
    if not any(entry.handoffs and entry.has_guards for entry in catalog.values()):
        return []
    handoffs = filter(None, map(marks.HANDOFF.of, await source.transcript()))
    names = catalog.keys() & {each["from"] for each in handoffs if each.get("has_guards")}
    return [catalog[name] for name in sorted(names)]


def obstacle_to(override: str, agent: AgentEntry | None) -> str | None:
    """Say what of an agent a caller's format (`options`) or `functions` could get around."""
    if agent is None or agent.has_format is None:
        return "no worker has described the agent in the gateway's store"
    if agent.screens_input:
        return "the agent's `input` hooks would not see that text"
    if override == "options" and agent.has_format:
        return "the agent has a format of its own, which the type `json_object` keeps"
    if override == "functions" and (agent.has_guards or agent.worker_middleware):
        return "a call could reveal what middleware or gates hold back"
    return None


def _with_timeout(tool: Item) -> Item:
    """Limit the wait for a function's result, since many callers never send one."""
    if tool.get("type") != "function":
        return tool
    function = CallerFunction.of(tool)
    timeout = function.timeout or TIMINGS.function_result
    return {**function.to_dict(), "type": "function", "timeout": timeout}


def _choice(choice: str | Item | None, functions: Sequence[str]) -> dict[str, Any]:
    """Return the option for `tool_choice`, which concerns only the caller's own functions."""
    match choice:
        case None | "auto" | "none":
            return {}
        case "required" if len(functions) > 1:
            return {"tool_choice": "required"}
        case "required" if functions:
            name = functions[0]
        case {"function": {"name": str(name)}} | {"name": str(name)} if name in functions:
            pass
        case _:
            reason = "tool_choice is auto, none, required, or one of the functions in `tools`"
            raise Refused("invalid_input", reason, param="tool_choice")
    return {"tool_choice": {"mode": "required", "required_function_name": name}}


async def permitted(
    call: RequestScope, messages: list[Message], functions: Collection[str] = ()
) -> list[Message]:
    """Return a history as this caller may send it, who has declared these `functions`."""
    with invalid_input("the messages"):
        await off_loop(lambda: check_messages(messages), messages=len(messages))
    if "messages" in call.gateway.overrides:
        return messages
    own = set(functions)
    if own and any(message.role == "tool" for message in messages):
        # The conversation can be handed to an agent that has a tool of the same name.
        catalog = await (await call.inspector()).catalog()
        own.difference_update(*(entry.tools for entry in catalog.values()))
    return await off_loop(lambda: _weakened(call, messages, own), messages=len(messages))


def _weakened(call: RequestScope, messages: list[Message], own: set[str]) -> list[Message]:
    kept = hidden_list(_without_authority(messages, own))
    sent = (part for message in messages for part in _parts(message))
    files = [Message("user", part) for part in sent if not isinstance(part, TextContent)]
    check_overrides(Injection.model_construct(input=files), call.gateway.overrides)
    return kept


def _without_authority(messages: Iterable[Message], own: set[str]) -> Iterator[Message]:
    """Yield the messages without marks, and as the user's own words where they claim more.

    A step keeps its calls and their results only if all are of the caller's `own` functions.
    """
    reported: dict[str, str] = {}
    for message in messages:
        if message.role == "tool":
            results = (c for c in message.contents if isinstance(c, FunctionResultContent))
            for result in results:
                name = reported.get(result.call_id)
                yield as_report(name, result) if name else Message("tool", result)
            continue
        contents = _parts(message)
        if all(each.name in own for each in message.calls):
            contents, reported = [*contents, *message.calls], {}
        else:
            reported = {c.call_id: f"{c.name}({as_text(c.arguments)})" for c in message.calls}
        if contents:
            yield Message("assistant" if message.role == "assistant" else "user", contents)


def _parts(message: Message) -> list[Content]:
    """Return a message's text and files, with those in its results."""
    parts: list[Content] = []
    for content in message.contents:
        if isinstance(content, FunctionResultContent):
            parts += content.items
        elif isinstance(content, TextContent):
            parts.append(TextContent(text=content.text))
        elif not isinstance(content, FunctionCallContent):
            parts.append(content)
    return parts


def as_report(subject: str, result: FunctionResultContent) -> Message:
    """Return a result as a user's message, for which no tool of the agent's vouches."""
    heading = f"My application reports this result of {preview(subject, 2000)}:\n"
    return Message("user", [heading, *result.items] if result.items else heading + result.result)


def answer_for(call: RequestScope, call_id: str, result: FunctionResultContent) -> Answer:
    """Return a posted result as the answer to the run's call `call_id`."""
    value = [item.to_dict() for item in result.items] or result.result
    if result.items:
        files = Injection.model_construct(input=[Message("user", result.items)])
        check_overrides(files, call.gateway.overrides)
    return call.parse(Answer, {"call_id": call_id, "result": value})
