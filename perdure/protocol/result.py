"""A response as a workflow result, which has to fit in a payload."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from pydantic_core import to_json

from perdure.protocol.response import AgentResponse

FIELD_BYTES = 400_000


def to_result(response: AgentResponse) -> dict[str, Any]:
    """Oversized fields are cut or emptied, and named in `truncated`. The stream has them whole."""
    messages_fit = _fits(message.to_json() for message in response.messages)
    bounded = response if messages_fit else response.model_copy(update={"messages": []})
    result = {**bounded.to_dict(), "text": response.text, "answer": response.answer}
    truncated = [] if messages_fit else ["messages"]
    for name in ("text", "answer", "value"):
        if not _fits([to_json(result.get(name))]):
            # No character takes more than six bytes of JSON.
            result[name] = None if name == "value" else result[name][: FIELD_BYTES // 6]
            truncated.append(name)
    return {**result, "truncated": truncated} if truncated else result


def without_content(result: dict[str, Any]) -> dict[str, Any]:
    """A sub-agent's result goes into its caller's history, which reads the answer in the store."""
    brief = {"messages": [], "text": "", "answer": result["answer"][:2000], "value": None}
    return {**result, **brief, "truncated": list(brief)}


def _fits(pieces: Iterable[bytes]) -> bool:
    return all(size <= FIELD_BYTES for size in accumulate(map(len, pieces)))
