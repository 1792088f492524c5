"""What is kept of a model request besides its messages. It never holds a credential."""

import json
import re
from collections.abc import Mapping
from typing import Any

from perdure.protocol.options import output_class
from perdure.providers.model import ModelRequest, ToolSpec

REDACTED = "[redacted]"

_SECRET = re.compile(
    r"headers?$|authorization|(api|access|private).?key|secret|password|credential|cookie|token$",
    re.IGNORECASE,
)
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*://)([^/?#]*@)?(?P<host>[^/?#]*)", re.IGNORECASE)


def settings_of(request: ModelRequest) -> bytes:
    """The JSON of a `SentRequest` without messages."""
    options = without_secrets(request.options)
    if "response_format" in options:  # A schema may well have a property named `password`.
        given = request.options["response_format"]
        options["response_format"] = request.output_schema if output_class(given) else given
    settings = {
        "instructions": request.instructions,
        "tools": list(map(_tool, request.tools)),
        "options": options,
        "output_schema": request.output_schema,
    }
    return json.dumps(settings, default=_as_json, skipkeys=True).encode()


def without_secrets(value: Any) -> Any:
    """Hide the values whose names suggest a credential, and all of a URL but its host."""
    match value:
        case Mapping():
            return {
                name: REDACTED if item and _SECRET.search(str(name)) else without_secrets(item)
                for name, item in value.items()
            }
        case list() | tuple():
            return list(map(without_secrets, value))
        case str() if url := _URL.match(value):
            has_more = value[url.end() :].strip("/")
            return f"{url['scheme']}{url['host']}/{REDACTED if has_more else ''}"
    return value


def _tool(tool: ToolSpec | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(tool, ToolSpec):
        return {"hosted": without_secrets(tool)}
    return {"function": {**vars(tool), "provider_tool": without_secrets(tool.provider_tool)}}


def _as_json(value: object) -> object:
    """Any other object, such as a retry policy, shows only its type: its `repr` may hold a key."""
    return dict(value) if isinstance(value, Mapping) else f"<{type(value).__name__}>"
