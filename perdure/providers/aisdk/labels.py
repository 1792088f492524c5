"""Provider data on a user's content, which the AI SDK's built-in providers would drop.

It travels through the SDK as text between two marks, and is moved onto the part before it in the
finished request. The mark is random, so nobody's text can pass for a label.
"""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from perdure.providers.aisdk.target import Target
from perdure.providers.bodies import Object, to_json

_MARK = secrets.token_hex(16)


def label(data: Mapping[str, Any], target: Target) -> str:
    """With no data it only ends a part, as the SDK joins neighbouring texts."""
    fields = data.get(target.provider, {})
    if target.api == "gateway" and data:
        fields = {"providerOptions": data}
    return f"{_MARK}{json.dumps(fields)}{_MARK}"


def apply_labels(body: bytes) -> bytes:
    if _MARK.encode() not in body:
        return body
    request = json.loads(body)
    for message in request.get("messages") or request.get("input") or request["prompt"]:
        if message.get("role") == "user":
            message["content"] = _labelled(message["content"])
    return to_json(request)


def _labelled(content: str | list[Object]) -> str | list[Object]:
    if isinstance(content, str):
        return _labelled([{"type": "text", "text": content}]) if _MARK in content else content
    parts: list[Object] = []
    for part in content:
        if _MARK not in part.get("text", ""):
            parts.append(part)
            continue
        for position, piece in enumerate(part["text"].split(_MARK)):
            if position % 2 and parts:
                parts[-1] = {**json.loads(piece), **parts[-1]}
            elif piece and not position % 2:
                parts.append({**part, "text": piece})
    return parts
