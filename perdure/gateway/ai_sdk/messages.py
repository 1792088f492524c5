"""A stored transcript as UI messages."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from perdure.gateway.ai_sdk.encoder import ChunkEncoder
from perdure.gateway.ai_sdk.parts import Chunk
from perdure.gateway.threads.events import CallEnded
from perdure.gateway.threads.projection import Projection
from perdure.gateway.threads.turns import ChatTurn
from perdure.protocol import content as c
from perdure.protocol.messages import Message, is_internal
from perdure.protocol.updates import AgentResponseUpdate

ANSWER_PREFIX = "answer-"
"""With its question's id, an answer has an id before it exists, and the same in every replay."""


def ui_messages(transcript: Iterable[Message]) -> list[dict[str, Any]]:
    """Return the conversation as `useChat` holds it, without the input that Perdure itself adds.

    All that was produced between two inputs is one assistant message, with the parts that its
    stream builds. A UI message's id is the `message_id` of the first message in it.
    """
    found = []
    shown = (message for message in transcript if not is_internal(message))
    for is_input, group in groupby(shown, _is_input):
        if is_input:
            found += [_ui_message(m, m.role, list(_input_parts(m))) for m in group]
        else:
            produced = list(group)
            found.append(_ui_message(produced[0], "assistant", _answer_parts(produced)))
    return [message for message in found if message["parts"]]


def shown_turn(turn: ChatTurn) -> list[dict[str, Any]]:
    """Return a turn's UI messages. The metadata of the last one says if it ended badly."""
    answers = [{**message, "id": ANSWER_PREFIX + turn.id} for message in ui_messages(turn.answer)]
    messages = [shown_question(turn), *answers]
    metadata = turn.ending.metadata() if turn.ending else {}
    if any(message.is_interrupted for message in turn.answer):
        metadata["interrupted"] = True
    if metadata:
        messages[-1]["metadata"] = metadata
    return messages


def shown_question(turn: ChatTurn) -> dict[str, Any]:
    return {"id": turn.id, "role": turn.question.role, "parts": list(_input_parts(turn.question))}


def tool_parts(turn: ChatTurn) -> list[Chunk]:
    parts = (part for message in ui_messages(turn.answer) for part in message["parts"])
    return [part for part in parts if "toolCallId" in part]


def settled_approvals(turn: ChatTurn) -> dict[str, bool]:
    """Return the stored decisions, by the id of their approval."""
    approvals = (part.get("approval", {}) for part in tool_parts(turn))
    return {each["id"]: each["approved"] for each in approvals if "approved" in each}


def _is_input(message: Message) -> bool:
    if message.role in ("assistant", "tool"):
        return bool(message.input_id) and message.role == "assistant"
    return not any(isinstance(item, c.FunctionApprovalResponseContent) for item in message.contents)


def _ui_message(first: Message, role: str, parts: list[Chunk]) -> dict[str, Any]:
    return {"id": first.message_id, "role": role, "parts": parts}


def _input_parts(message: Message) -> Iterator[Chunk]:
    for item in message.contents:
        if isinstance(item, c.TextContent):
            yield {"type": "text", "text": item.text}
        elif isinstance(item, c.DataContent | c.UriContent):
            media_type = item.media_type or "application/octet-stream"
            name = {"filename": item.name} if item.name else {}
            yield {"type": "file", "url": item.uri, "mediaType": media_type, **name}


def _answer_parts(messages: list[Message]) -> list[Chunk]:
    projection, encoder = Projection("nothing"), ChunkEncoder()
    parts: list[Chunk] = []
    calls: dict[str, Chunk] = {}
    for message in messages:
        update = AgentResponseUpdate.from_message(message)
        update.finish_reason = "stop" if message.role == "assistant" else None
        for event in projection.add(update):
            for chunk in encoder.encode(event):
                _apply(chunk, parts, calls)
            # A client has its own decision, so no chunk carries one.
            if isinstance(event, CallEnded) and (decision := event.decision):
                reason = {"reason": decision.reason} if decision.reason else {}
                calls[event.call_id]["approval"].update(approved=decision.approved, **reason)
    return parts


def _apply(chunk: Chunk, parts: list[Chunk], calls: dict[str, Chunk]) -> None:
    """Do what the client does with a chunk of a final step."""
    kind = chunk["type"]
    fields = {name: value for name, value in chunk.items() if name not in ("type", "dynamic")}
    match kind:
        case "start-step":
            parts.append({"type": "step-start"})
        case "text-start":
            del fields["id"]
            parts.append({"type": "text", **fields, "state": "done"})
        case "reasoning-start":
            parts.append({"type": "reasoning", **fields, "state": "done"})
        case "text-delta" | "reasoning-delta":
            parts[-1]["text"] = chunk["delta"]
        case "tool-input-start":
            calls[chunk["toolCallId"]] = {"type": "dynamic-tool"}
            parts.append(calls[chunk["toolCallId"]])
        case "tool-approval-request":
            calls[chunk["toolCallId"]]["approval"] = {"id": chunk["approvalId"]}
        case _ if kind.startswith("tool-"):
            calls[chunk["toolCallId"]].update(fields, state=kind.removeprefix("tool-"))
        case _ if kind not in ("text-end", "reasoning-end", "finish-step"):
            parts.append(chunk)
