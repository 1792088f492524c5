"""Rules that both of OpenAI's APIs apply to a request."""

import json
import re

from perdure.testing.request import Json
from perdure.testing.wire import Rejected


def require(value: Json, where: str, *names: str) -> None:
    for name in names:
        if value.get(name) is None:
            raise Rejected(
                f"Missing required parameter: '{where}{name}'.", "missing_required_parameter"
            )


def check_function_name(function: Json, where: str) -> None:
    require(function, where, "name")
    if not re.fullmatch(r"[a-zA-Z0-9_-]+", function["name"]):
        raise Rejected(
            f"Invalid '{where}name': use only letters, digits, '_' and '-'.", "invalid_value"
        )


def check_parts(content: str | list[Json] | None, where: str, allowed: set[str]) -> None:
    for index, part in enumerate(content if isinstance(content, list) else ()):
        if part["type"] not in allowed:
            raise Rejected(
                f"Invalid value: '{part['type']}' at '{where}[{index}]'. "
                f"Supported values are: {sorted(allowed)}.",
                "invalid_value",
            )
        file = part.get("file", part)
        if "file_data" in file:
            require(file, f"{where}[{index}].", "filename")


def check_json_mode(output_format: Json | None, messages: object, where: str) -> None:
    is_json_mode = (output_format or {}).get("type") == "json_object"
    if is_json_mode and "json" not in json.dumps(messages).lower():
        raise Rejected(f"'{where}' must contain the word 'json' in some form to use 'json_object'.")


def check_sampling(body: Json) -> None:
    if re.match(r"o\d|gpt-5($|-mini|-nano)", body["model"]):
        for name in ("temperature", "top_p"):
            if body.get(name, 1) != 1:
                raise unsupported(name)


def unsupported(name: str) -> Rejected:
    message = f"Unsupported parameter: '{name}' is not supported with this model."
    return Rejected(message, "unsupported_parameter")
