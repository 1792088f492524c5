"""The tools of a Responses request."""

from collections.abc import Mapping, Sequence
from typing import Any

from perdure.providers.capabilities import PROGRAM
from perdure.providers.errors import ModelError
from perdure.providers.model import ToolSpec
from perdure.providers.openai.wire import Object


def encode(tools: Sequence[ToolSpec | Mapping[str, Any]]) -> list[Object]:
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
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
        "strict": False,  # Left out, it would make optional parameters required.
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
