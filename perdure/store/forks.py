"""Beginning a run from a point in an earlier conversation."""

from typing import NamedTuple

from perdure.protocol.errors import PerdureError
from perdure.protocol.names import conversation_key
from perdure.protocol.requests import ForkPoint
from perdure.store.conversations import Conversation, select_chain
from perdure.store.database import Database, Transaction, insert
from perdure.store.transcripts import Transcript, Transcripts


class Source(NamedTuple):
    conversation: str
    head: str


async def find_source(
    database: Database, transcripts: Transcripts, namespace: str, point: str | ForkPoint
) -> Source:
    if isinstance(point, str):
        select = (
            "SELECT c.id, c.head FROM messages m JOIN conversations c ON c.id = m.conversation "
            "WHERE m.id = ? AND substr(c.id, 1, ?) = ? ORDER BY c.id LIMIT 1"
        )
        prefix = conversation_key(namespace, "")
        rows = await database.read(lambda tx: tx.execute(select, point, len(prefix), prefix))
    else:
        select = "SELECT id, head FROM conversations WHERE id = ? AND head IS NOT NULL"
        key = conversation_key(namespace, point.id)
        rows = await database.read(lambda tx: tx.execute(select, key))
    if not rows:
        wanted = f"message {point!r}" if isinstance(point, str) else f"run {point.id!r}"
        raise PerdureError("not_found", f"fork_from: the store has no {wanted}")
    [(conversation, head)] = rows
    transcript = await transcripts.load(conversation, head)
    if isinstance(point, ForkPoint):
        return Source(conversation, _after_step(transcript, point))
    return Source(conversation, _with_results(transcript, point))


def _with_results(transcript: Transcript, head: str) -> str:
    """Finished calls stay finished."""
    if head not in transcript.ids:
        return head
    end = transcript.ids.index(head) + 1
    while end < len(transcript.ids) and transcript.messages[end].role == "tool":
        end += 1
    return transcript.ids[end - 1]


def _after_step(transcript: Transcript, point: ForkPoint) -> str:
    """All that the latest run's model saw at its next step."""
    if point.step is None:
        return transcript.ids[-1]
    if point.step > transcript.steps[-1]:
        reason = f"the run {point.id!r} has only {transcript.steps[-1]} steps"
        raise PerdureError("invalid_input", f"fork_from: {reason}")
    count = len(transcript.ids)
    for index in range(count - len(transcript.of_run(transcript.runs[-1])), count):
        message = transcript.messages[index]
        is_answer = message.role == "assistant" and not message.input_id
        if is_answer and transcript.steps[index] > point.step:
            if not index:
                raise PerdureError("invalid_input", "fork_from: nothing comes before that step")
            return transcript.ids[index - 1]
    return transcript.ids[-1]


def copy_chain(tx: Transaction, source: Source, conversation: str) -> None:
    """A fork owns its messages, so its source can be deleted. Long strings are shared."""
    if source.conversation == conversation:
        return
    is_there = Conversation.is_locked(tx, source.conversation)
    if not (rows := is_there and select_chain(tx, source.conversation, source.head)):
        raise PerdureError("not_found", "fork_from: that conversation has just been deleted")
    insert(tx, "messages", [(conversation, *row) for row in rows], "ON CONFLICT DO NOTHING")
    tx.execute(
        "INSERT INTO blob_uses SELECT ?, hash FROM blob_uses WHERE conversation = ? "
        "ON CONFLICT DO NOTHING",
        *(conversation, source.conversation),
    )
