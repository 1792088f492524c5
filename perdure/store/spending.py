"""Adding up the record of one run's model calls, and keeping their cost beyond that record."""

import uuid
from collections.abc import Collection

from perdure.protocol.usage import Spent
from perdure.store.database import Transaction, execute_in, placeholders
from perdure.store.labels import Selection
from perdure.store.model_calls import COUNTS, KNOWN_COST, UNPRICED, select_sub_agents, usage_of
from perdure.store.reservations import prefix_of

_CALLS = f"""
    SELECT CASE WHEN m.outcome IS NULL AND m.cost IS NULL THEN 1 ELSE {UNPRICED} END,
        {KNOWN_COST}, other_counts, {", ".join(COUNTS)}
    FROM model_calls m WHERE conversation = ? AND run = ?
        AND NOT EXISTS (SELECT 1 FROM batch_requests r WHERE r.id = m.id AND r.is_open)
"""
"""A run hears of an open batch request's cost when it takes the result."""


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


def keep_spend(tx: Transaction, conversation: str) -> None:
    """Copy what totals and budgets need of a conversation that is being deleted.

    Its id is left behind, because callers choose ids, and may have put a name or an address in one.
    """
    account = prefix_of(conversation) + uuid.uuid4().hex
    same = f"agent, version, model, started_at, outcome, other_counts, {', '.join(COUNTS)}"
    tx.defer(
        f"INSERT INTO spend (account, unpriced, cost, {same}) "
        f"SELECT ?, {UNPRICED}, {KNOWN_COST}, {same} FROM model_calls m WHERE conversation = ?",
        *(account, conversation),
    )
    tx.defer(
        "INSERT INTO spend_labels (account, name, value) SELECT ?, name, value FROM labels "
        "WHERE conversation = ? AND EXISTS (SELECT 1 FROM spend WHERE account = ?)",
        *(account, conversation, account),
    )


def erase_spend(tx: Transaction, selection: Selection, *, only_labels: bool) -> bool:
    """Remove the kept spend with the selection's labels, or those labels. Say if there was any."""
    where, values = selection.where("account", kept=True)
    rows = tx.execute(f"SELECT DISTINCT account FROM spend_labels WHERE {where}", *values)
    accounts, names = [account for (account,) in rows], list(selection.labels)
    if only_labels:
        these = f"name IN ({placeholders(names)}) AND account IN ({{}})"
        execute_in(tx, f"DELETE FROM spend_labels WHERE {these}", *names, among=accounts)
    else:
        for table in ("spend", "spend_labels"):
            execute_in(tx, f"DELETE FROM {table} WHERE account IN ({{}})", among=accounts)
    return bool(accounts)
