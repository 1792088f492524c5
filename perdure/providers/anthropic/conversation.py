"""A transcript as turns that the API accepts, whichever providers wrote it."""

from dataclasses import dataclass, replace
from itertools import count, takewhile

from perdure.providers.anthropic.blocks import EMPTY, THINKING, Block, blocks_of, private
from perdure.providers.model import ModelRequest

Turns = list[tuple[str, list[Block]]]


@dataclass(frozen=True)
class Conversation:
    system: list[Block]
    turns: Turns
    container: str | None
    """The sandbox in which the turn under way has run code."""


def of(request: ModelRequest, origin: str, drop_thinking: bool) -> Conversation:
    messages = request.messages
    converted = request.converted(origin, lambda message: blocks_of(message, origin))
    preamble = len(list(takewhile(lambda message: message.role == "system", messages)))
    # What was thought after a drop is signed over a transcript without the earlier thinking.
    drops = (n for n, message in enumerate(messages) if private(message, "thinking_dropped"))
    first_thought = len(messages) if drop_thinking else max(drops, default=0)
    unfinished = _unfinished_calls(converted)

    turns: Turns = []
    container = None
    for position in range(preamble, len(messages)):
        message, blocks = messages[position], converted[position]
        role = "assistant" if message.role == "assistant" else "user"
        if role == "assistant":
            blocks = [
                block
                for block in blocks
                if not (block.kind in THINKING and position < first_thought)
                and not (block.is_server_call and block.call_id in unfinished)
            ]
            while blocks and blocks[-1].kind in THINKING:  # As after a length stop.
                blocks.pop()
            if private(message, "origin") == origin:
                container = private(message, "container") or container
        elif message.role == "user":
            container = None
        if turns and turns[-1][0] == role:
            turns[-1][1].extend(blocks)
        elif blocks:
            turns.append((role, list(blocks)))
    if not turns or turns[0][0] != "user":
        turns.insert(0, ("user", [EMPTY]))
    _pair_calls(turns)
    return Conversation([b for blocks in converted[:preamble] for b in blocks], turns, container)


def _unfinished_calls(converted: list[list[Block]]) -> set[str]:
    """Server tool calls that a paused turn left, and that the conversation has moved on from."""
    running: set[str] = set()
    abandoned: set[str] = set()
    for blocks in converted:
        for block in blocks:
            if block.is_server_call:
                running.add(block.call_id)
            elif block.is_input:
                abandoned |= running
                running.clear()
            else:
                running.discard(block.call_id)
                abandoned.discard(block.call_id)
    return abandoned


def _pair_calls(turns: Turns) -> None:
    """Results lead their turn, and no id repeats, though some servers start each turn at 0."""
    taken: set[str] = set()
    renamed: dict[str, str] = {}
    suffixes = count(2)
    for role, blocks in turns:
        if role == "user":
            blocks.sort(key=lambda block: block.kind != "tool_result")
        for position, block in enumerate(blocks):
            if block.kind == "tool_use":
                unique = block.call_id
                while unique in taken:
                    unique = f"{block.call_id}_{next(suffixes)}"
                taken.add(unique)
                renamed[block.call_id] = unique
            if (call_id := renamed.get(block.call_id, block.call_id)) != block.call_id:
                blocks[position] = replace(block, call_id=call_id)
