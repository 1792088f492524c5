"""The agents that led to a sub-agent's conversation, whose guards cover all its runs and forks."""

import json

from perdure.protocol.chains import Chain, joined
from perdure.store.conversations import ConversationRow
from perdure.store.database import Transaction


def callers_of(tx: Transaction, conversation: str) -> Chain:
    rows = tx.execute("SELECT callers FROM conversations WHERE id = ?", conversation)
    return json.loads(rows[0][0]) if rows else {}


def add_callers(tx: Transaction, conversation: str, more: Chain) -> None:
    locked = ConversationRow.lock(tx, conversation)
    locked.callers = with_callers(locked.callers, more)
    locked.save(tx)


def with_callers(callers: str, more: Chain) -> str:
    """Add to the JSON of a conversation's row. No caller is ever taken away."""
    return json.dumps(joined(json.loads(callers), more))
