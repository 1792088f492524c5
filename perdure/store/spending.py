"""Adding up the record of one run's model calls."""

import json
from collections.abc import Collection

from perdure.protocol.usage import Spent, Usage
from perdure.store.database import Transaction
from perdure.store.model_calls import COUNTS, KNOWN_COST, UNPRICED

_CALLS = f"""
    SELECT CASE WHEN m.outcome IS NULL AND m.cost IS NULL THEN 1 ELSE {UNPRICED} END,
        {KNOWN_COST}, other_counts, {", ".join(COUNTS)}
    FROM model_calls m WHERE conversation = ? AND run = ?
"""
# Of a sub-agent's conversation, only the first run was its caller's.
_SUB_AGENTS = """
    SELECT c.id, r.run FROM conversations c JOIN runs r ON r.conversation = c.id
    WHERE c.owner = ? AND c.owner_run = ? AND NOT EXISTS (
        SELECT 1 FROM runs e WHERE e.conversation = c.id AND e.began_at < r.began_at
    )
"""


def recorded_spending(
    tx: Transaction, conversation: str, run: str, without: Collection[str] = ()
) -> Spent:
    """Add up the calls of a run and its sub-agents, `without` the sub-agents of these keys.

    The caller has no call under way, so one without an outcome or a cost was cut short, at a cost
    that is unknown.
    """
    spent = Spent()
    for is_unpriced, cost, others, *counts in tx.execute(_CALLS, conversation, run):
        usage = Usage(**dict(zip(COUNTS, counts, strict=True)), **json.loads(others or "{}"))
        spent += Spent(usage=usage, cost=cost)
        if is_unpriced:
            spent += Spent.unknown()
    for child, child_run in tx.execute(_SUB_AGENTS, conversation, run):
        if child not in without:
            spent += recorded_spending(tx, child, child_run)
    return spent
