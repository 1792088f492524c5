"""Tools for calls that outlast a step, and the check of the answers that come from outside."""

from collections.abc import Collection, Mapping
from functools import lru_cache, partial
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from perdure.agents.tool import Tool
from perdure.calling import call_user
from perdure.protocol.content import Content, DataContent, RichContent
from perdure.protocol.errors import explain
from perdure.protocol.files import check_files
from perdure.protocol.requests import MAX_TOOLS, CallerFunction

_ITEM: TypeAdapter[Content] = TypeAdapter(RichContent)
_CONTENT_TYPES = ("text", "data", "uri", "hosted_file", "error")


class Question(Tool[..., Any]):
    """An external tool whose calls a plain message to the session answers too."""


class CallerTool(Tool[..., Any]):
    """A function that a run's caller has declared, and answers."""


async def _ask_user(question: str, choices: list[str] | None = None) -> None:
    """Ask the user a question, and wait for the answer. Use it when you can't go on without one.

    Args:
        question: The whole question, with what the user must know to answer it.
        choices: The answers to offer, if there are only a few. The user may give another.
    """


ask_user: Tool[..., Any] = Question(_ask_user, name="ask_user", external=True, retry_safe=True)
"""Lets the model ask a person. `run.respond` answers, and so does a message to the session."""


async def _cancel_background(call_id: str) -> str:
    """Cancel a call that runs in the background.

    Args:
        call_id: The id under which the call was started.
    """
    return call_id


cancel_background: Tool[..., Any] = Tool(
    _cancel_background, name="cancel_background", retry_safe=True
)
"""An agent that has a background tool is given this one too."""


def caller_tool(definition: Mapping[str, Any]) -> Tool[..., Any]:
    """The tool for a function that a run's caller has declared, and answers."""
    return _caller_tool(to_json(definition))


@lru_cache(maxsize=4 * MAX_TOOLS)
def _caller_tool(definition: bytes) -> Tool[..., Any]:
    async def start(_: Mapping[str, Any]) -> None:
        """The caller does all the work."""

    function = CallerFunction.of(from_json(definition))
    limit: dict[str, Any] = {"timeout": function.timeout} if function.timeout else {}
    return CallerTool(
        start,
        name=function.name,
        description=function.description or "",
        parameters=function.parameters or {},
        external=True,
        retry_safe=True,
        **limit,
    )


class WrongAnswer(Exception):
    """An answer that its call doesn't take. The call goes on waiting."""


async def read_answer(tool: Tool[..., Any] | None, answer: object) -> object:
    """The answer as the tool's return type, and with its files as content."""
    expected = tool.answer_type if tool else None
    try:
        decoded = _decoded(answer, expected.parts if expected else {object})
        if not expected:
            return decoded
        if decoded == answer:
            validate = partial(expected.adapter.validate_json, to_json(answer))
        else:
            validate = partial(expected.adapter.validate_python, decoded)
        # The type's validators are users' code.
        value = await call_user(validate, name="the answer's type")
        if any(type(item) is Content for item in _items(value)):  # The base class takes any `type`.
            raise ValueError(f"the `type` of content is one of {', '.join(_CONTENT_TYPES)}")
        return value
    except Exception as error:
        raise WrongAnswer(explain(error)) from None


def _decoded(answer: object, parts: Collection[type]) -> object:
    """The answer with the content and bytes that it was before JSON, where `parts` allows them."""
    takes_content = any(issubclass(part, Content) for part in parts) or (
        object in parts and any(map(_is_file, _items(answer)))
    )
    takes_bytes = bytes in parts and str not in parts

    def decode(item: object, path: str) -> object:
        if takes_content and isinstance(item, dict) and item.get("type") in _CONTENT_TYPES:
            return _ITEM.validate_python(check_files(item, path))
        if takes_bytes and isinstance(item, str) and item.startswith("data:"):
            return DataContent(uri=item).data
        return item

    if isinstance(answer, list):
        return [decode(item, f"result.{index}") for index, item in enumerate(answer)]
    return decode(answer, "result")


def _items(value: object) -> Collection[object]:
    return value if isinstance(value, list | tuple) else [value]


def _is_file(item: object) -> bool:
    return isinstance(item, dict) and item.get("type") in ("data", "uri") and "uri" in item
