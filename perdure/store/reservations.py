"""How other transactions tell budgets of model calls, without locking a budget.

They only leave a reservation that is due. Whoever next locks the budget settles it.
"""

from perdure.store.database import Transaction

COVERING = """
    SELECT x.budget FROM labels l
    JOIN budget_labels x ON x.prefix = ? AND x.name = l.name AND x.value = l.value
    WHERE l.conversation = ? GROUP BY x.budget, x.size HAVING COUNT(*) = x.size
"""
"""The ids of the budgets whose labels a conversation has. `covered` gives the parameters."""
RESERVATIONS = "reservations (conversation, run, call_id, budget, due)"
_CONFLICT = "ON CONFLICT (conversation, run, call_id, budget)"


def prefix_of(conversation: str) -> str:
    """Return the start of the id, which names the namespace."""
    return conversation[: conversation.find("/") + 1]


def covered(conversation: str) -> tuple[str, str]:
    return prefix_of(conversation), conversation


def end_call(tx: Transaction, conversation: str, run: str, id: str, seconds: float = 0) -> None:
    """Have each budget settle the call after these seconds, even one that was set meanwhile."""
    tx.defer(
        f"INSERT INTO {RESERVATIONS} SELECT ?, ?, ?, budget, {tx.now} + ? FROM ({COVERING}) b "
        f"WHERE TRUE {_CONFLICT} DO UPDATE SET due = excluded.due",
        *(conversation, run, id, seconds, *covered(conversation)),
    )


def forfeit(tx: Transaction, conversation: str, run: str, id: str) -> None:
    """Have each budget count what the call has reserved, since its cost will never be known.

    Settling adds the cost less `counted`. The caller settles the call in this transaction.
    """
    tx.defer(
        "UPDATE reservations SET counted = counted - amount "
        "WHERE conversation = ? AND run = ? AND call_id = ?",
        *(conversation, run, id),
    )


def count_earlier_calls(tx: Transaction, conversation: str, new_names: list[str]) -> None:
    """Pass a conversation's calls to the budgets that cover it since it has these labels."""
    is_new = f"MAX(CASE WHEN x.name IN ({', '.join('?' * len(new_names))}) THEN 1 ELSE 0 END) = 1"
    tx.defer(
        f"INSERT INTO {RESERVATIONS} SELECT m.conversation, m.run, m.id, b.budget, 0 "
        f"FROM model_calls m, ({COVERING} AND {is_new}) b WHERE m.conversation = ? "
        f"{_CONFLICT} DO NOTHING",
        *(*covered(conversation), *new_names, conversation),
    )
