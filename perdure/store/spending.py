"""Adding up the record of one run's model calls."""

from collections.abc import Collection

from perdure.protocol.usage import Spent
from perdure.store.database import Transaction
from perdure.store.model_calls import COUNTS, KNOWN_COST, UNPRICED, select_sub_agents, usage_of

_CALLS = f"""
    SELECT CASE WHEN m.outcome IS NULL AND m.cost IS NULL THEN 1 ELSE {UNPRICED} END,
        {KNOWN_COST}, other_counts, {", ".join(COUNTS)}
    FROM model_calls m WHERE conversation = ? AND run = ?
"""


def recorded_spending(
    tx: Transaction, conversation: str, run: str, without: Collection[str] = ()
) -> Spent:
    """Add up the calls of a run and its sub-agents, `without` the sub-agents of these keys.

    The caller has no call under way, so one without an outcome or a cost was cut short, at a cost
    that is unknown.
    """
    spent = Spent()
    for is_unpriced, cost, *counts in tx.execute(_CALLS, conversation, run):
        spent += Spent(usage=usage_of(*counts), cost=cost)
        if is_unpriced:
            spent += Spent.unknown()
    for _, child, child_run in select_sub_agents(tx, conversation, run):
        if child not in without:
            spent += recorded_spending(tx, child, child_run)
    return spent
