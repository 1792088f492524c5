"""Totalling model calls by label, agent, model or day."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from perdure.protocol.usage import Usage
from perdure.store.database import Transaction
from perdure.store.labels import Selection
from perdure.store.model_calls import COUNTS, KNOWN_COST, UNPRICED

GROUPS = {
    "agent": "m.agent",
    "version": "m.version",
    "model": "m.model",
    "conversation": "m.conversation",
    # A cast rounds in PostgreSQL and truncates in SQLite, so it is corrected by a comparison.
    "day": "(CAST(m.started_at AS BIGINT) - "
    "CASE WHEN CAST(m.started_at AS BIGINT) > m.started_at THEN 1 ELSE 0 END) / 86400",
}


class Total(NamedTuple):
    """The sums over one group of model calls. Some are `unpriced`, and `cost` is what is known."""

    group: Sequence[Any]
    usage: Usage
    calls: int
    unpriced: int
    cost: float


def select_totals(
    tx: Transaction, selection: Selection, period: tuple[float, float], by: Sequence[str]
) -> list[Total]:
    """`by` holds names from GROUPS, and those of labels. A group can come in several parts."""
    of_label = "(SELECT value FROM labels WHERE conversation = m.conversation AND name = ?)"
    # The rarer counts are JSON, so calls that have them are added up by the caller.
    keys = [*(GROUPS.get(name, of_label) for name in by), "m.other_counts"]
    names = [name.removeprefix("label:") for name in by if name not in GROUPS]
    where, parameters = selection.where("m.conversation")
    rows = tx.execute(
        f"SELECT {', '.join(keys)}, COUNT(*), SUM({UNPRICED}), SUM({KNOWN_COST}), "
        f"{', '.join(f'SUM({count})' for count in COUNTS)} FROM model_calls m "
        f"WHERE {where} AND started_at >= ? AND started_at < ? "
        f"GROUP BY {', '.join(str(place) for place, _ in enumerate(keys, 1))}",
        *(*names, *parameters, *period),
    )
    totals = []
    for row in rows:
        others, calls, unpriced, cost, *sums = row[len(by) :]
        counts = {name: count * calls for name, count in json.loads(others or "{}").items()}
        counts |= zip(COUNTS, map(int, sums), strict=True)
        totals.append(Total(row[: len(by)], Usage(**counts), calls, int(unpriced), cost))
    return totals
