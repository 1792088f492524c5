"""The message that stands for older turns. They stay in the transcript, out of the model's view."""

from collections.abc import Sequence

from perdure.protocol.messages import Message
from perdure.protocol.properties import get_namespaced_value


def summary_message(message_id: str, text: str, pinned: Sequence[int], recent: int) -> Message:
    return Message(
        "user",
        f"This is a summary of our conversation so far:\n\n{text}",
        message_id=message_id,
        input_id=f"summary-{message_id}",
        additional_properties={"core": {"summary": {"pinned": pinned, "recent": recent}}},
    )


def compacted(window: Sequence[Message], summary: Message) -> list[Message]:
    """What the model sees once `summary` has been added."""
    keeps = get_namespaced_value(summary.additional_properties, "core", "summary")
    return [*(window[index] for index in keeps["pinned"]), summary, *window[keeps["recent"] :]]
