"""Recognising the objects and type hints of other agent frameworks, without importing them."""

import sys
from collections.abc import Iterator
from typing import get_args, get_origin

FRAMEWORKS = {
    "agents": "the OpenAI Agents SDK",
    "langchain_core": "LangChain",
    "langgraph": "LangGraph",
    "pydantic_ai": "pydantic-ai",
}
"""Each framework's name, by its package."""

_INJECTED = {
    ("agents", "RunContextWrapper"),
    ("langchain_core", "BaseCallbackManager"),
    ("langchain_core", "InjectedToolArg"),
    ("langchain_core", "RunnableConfig"),
    ("langchain_core", "_DirectlyInjectedToolArg"),
    ("pydantic_ai", "RunContext"),
}


def framework_classes(kind: type) -> list[tuple[str, str]]:
    """Return the package and the name of each framework's class that `kind` is or inherits."""
    found = [(str(base.__module__).partition(".")[0], base.__name__) for base in kind.__mro__]
    # Many applications have a module of their own that is called `agents`.
    has_sdk = hasattr(sys.modules.get("agents.run_context"), "RunContextWrapper")
    return [one for one in found if one[0] in FRAMEWORKS and (has_sdk or one[0] != "agents")]


def injection_in(hint: object) -> type | None:
    """Return the class by which a hint asks a framework for a value, and not the model."""
    marks = [kind for kind in _classes_in(hint) if _INJECTED.intersection(framework_classes(kind))]
    return marks[-1] if marks else None  # In `Annotated`, the mark follows the type.


def _classes_in(hint: object) -> Iterator[type]:
    origin = get_origin(hint) or hint
    yield origin if isinstance(origin, type) else type(origin)
    for argument in get_args(hint):
        yield from _classes_in(argument)
