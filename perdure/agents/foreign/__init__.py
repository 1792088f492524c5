"""Other frameworks' tools. A framework is imported only once one of its objects has been given."""

from importlib import import_module
from typing import Any

from perdure.agents.frameworks import FRAMEWORKS, framework_classes
from perdure.agents.tool import Tool, ToolSettings, errors_of

_ADAPTERS = {
    ("agents", "FunctionTool"): ("agents_sdk", "AgentsSdkTool"),
    ("langchain_core", "BaseTool"): ("langchain", "LangChainTool"),
    ("pydantic_ai", "Tool"): ("pydantic_ai", "PydanticAiTool"),
}


def adapt(source: object, settings: ToolSettings) -> Tool[..., Any]:
    """Make a tool of a framework's object, or say why that can't be done."""
    classes = framework_classes(type(source))
    framework = FRAMEWORKS[classes[0][0]]
    for module, adapter in filter(None, map(_ADAPTERS.get, classes)):
        with errors_of(settings.get("name") or getattr(source, "name", "")):
            try:
                make = getattr(import_module(f"{__name__}.{module}"), adapter)
                adapted: Tool[..., Any] = make(source, settings)
            except (AttributeError, ImportError) as error:
                # What is missing could be a flag for approval, so no default stands in for it.
                reason = f"Perdure can't read it with this release of {framework}: {error}"
                raise TypeError(reason) from error
        return adapted
    raise TypeError(
        f"{type(source).__name__} is not a function tool of {framework}, so Perdure "
        "can't run it. List a toolset's tools one by one, and give a hosted tool as a mapping such "
        "as {'type': 'web_search'}, an MCP server as MCPServer, and an agent as Agent"
    )
