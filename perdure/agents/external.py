"""Tools for calls that outlast a step, and the check of the answers that come from outside."""

from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from perdure.agents.tool import Tool
from perdure.calling import call_user
from perdure.protocol.content import RichContent
from perdure.protocol.errors import explain
from perdure.protocol.files import check_files
from perdure.protocol.requests import CallerFunction

_ITEMS = TypeAdapter(list[RichContent | str])


class Question(Tool[..., Any]):
    """An external tool whose calls a plain message to the session answers too."""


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


@lru_cache(maxsize=1000)
def _caller_tool(definition: bytes) -> Tool[..., Any]:
    async def start(_: Mapping[str, Any]) -> None:
        """The caller does all the work."""

    function = CallerFunction.of(from_json(definition))
    return Tool(
        start,
        name=function.name,
        description=function.description or "",
        parameters=function.parameters or {},
        external=True,
        retry_safe=True,
    )


class WrongAnswer(Exception):
    """An answer that its call doesn't take. The call goes on waiting."""


async def read_answer(tool: Tool[..., Any] | None, answer: object) -> object:
    """The answer as the tool's return type, and with its files as content."""
    expected = tool.answer_type if tool else None
    try:
        if _has_files(answer):
            answer = _contents_of(answer)
            validate = expected and partial(expected.validate_python, answer)
        else:
            validate = expected and partial(expected.validate_json, to_json(answer))
        # The type's validators are users' code.
        return await call_user(validate, name="the answer's type") if validate else answer
    except Exception as error:
        raise WrongAnswer(explain(error)) from None


def _has_files(answer: object) -> bool:
    items = answer if isinstance(answer, list) else [answer]
    return any(
        isinstance(item, dict) and item.get("type") in ("data", "uri") and "uri" in item
        for item in items
    )


def _contents_of(answer: object) -> object:
    if isinstance(answer, list):
        return _ITEMS.validate_python(check_files(answer, "result"))
    return _ITEMS.validate_python([check_files(answer, "result")])[0]
