"""Commands that list, total and remove the store's data."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Annotated, Any

import typer

import perdure
from perdure.cli.command import Address, command
from perdure.cli.options import AsJson, Labels, RunId, duration, labels_from
from perdure.cli.terminal import note, say, say_json
from perdure.client import retention
from perdure.protocol.labels import keywords_of
from perdure.protocol.usage import cost_text
from perdure.store.totals import GROUPS


def _age_option(help: str) -> Any:
    return typer.Option(parser=duration, metavar="AGE", help=help)


def _time(text: str) -> datetime | timedelta:
    try:
        return datetime.fromisoformat(text.strip())
    except ValueError:
        try:
            return duration(text)
        except typer.BadParameter as error:
            raise typer.BadParameter(f"{error.message}, or a date such as 2026-01-31") from None


def _time_option(help: str) -> Any:
    return typer.Option(parser=_time, metavar="AGE_OR_DATE", help=help)


@command
async def prune(
    older_than: Annotated[
        Any, _age_option("Delete conversations that have been idle this long, such as 30d.")
    ] = None,
    updates_older_than: Annotated[
        Any, _age_option("Remove the streams of runs that ended this long ago. Transcripts stay.")
    ] = None,
    address: Address = None,
) -> None:
    """Remove old data from the store. Running runs and forks keep what they need."""
    if older_than is None and updates_older_than is None:
        raise typer.BadParameter("give --older-than, --updates-older-than or both")
    async with await perdure.connect(address=address) as client:
        pruned = await client.prune(older_than=older_than, updates_older_than=updates_older_than)
    if older_than is not None:
        say(f"Conversations deleted: {pruned.conversations:,}")
    if updates_older_than is not None:
        say(f"Updates removed: {pruned.updates:,}")


@command
async def delete(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="A run or a session.")] = None,
    label: Labels = None,
    histories: Annotated[
        bool, typer.Option("--histories/--keep-histories", help="Delete Temporal's histories too.")
    ] = True,
    address: Address = None,
) -> None:
    """Erase a conversation or all that have these labels, with their schedules and waiting work."""
    async with await perdure.connect(address=address) as client:
        deleted = await retention.delete(client._connection, id, labels_from(label), histories)
    if deleted == retention.Deleted():
        say("No conversation has these labels.")
        return
    say(f"Deleted {id}." if id else f"Conversations deleted: {len(deleted.conversations):,}.")
    if deleted.pending:
        say(f"Runs and turns that had not begun: {len(deleted.pending):,}.")
    if deleted.schedules:
        say(f"Schedules: {', '.join(sorted(deleted.schedules))}.")
    if not histories:
        say("Temporal keeps the histories until its retention ends.")


@command
async def conversations(
    label: Labels = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most to show.")] = 50,
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="Show the page after this cursor.")
    ] = None,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """List the store's conversations, the most recently active first."""
    async with await perdure.connect(address=address) as client:
        found = await client.conversations(labels=labels_from(label), limit=limit + 1, after=after)
    page = found[:limit]
    if as_json:
        say_json([each.to_dict() for each in page])
    elif page:
        rows = [
            (
                f"{each.last_activity:%Y-%m-%d %H:%M:%S}",
                each.agent or "-",
                each.id,
                " ".join(keywords_of(each.labels)),
            )
            for each in page
        ]
        _say_table(("LAST ACTIVITY (UTC)", "AGENT", "ID", "LABELS"), rows)
    else:
        note("No conversations.")
    if len(found) > limit:
        note(f"There are more. Add --after {page[-1].cursor}")


@command
async def runs(
    id: RunId,
    limit: Annotated[int, typer.Option(min=1, help="The most runs to show.")] = 50,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """List a session's runs, the newest first. `--response-id` selects one in other commands."""
    async with await perdure.connect(address=address) as client:
        found = await client.runs(id, limit=limit + 1)
    if as_json:
        say_json([run.to_dict() for run in found[:limit]])
    else:
        rows = [
            (
                f"{run.started_at:%Y-%m-%d %H:%M:%S}",
                run.agent or "-",
                str(run.steps),
                run.response_id,
            )
            for run in found[:limit]
        ]
        _say_table(("STARTED (UTC)", "AGENT", "STEPS", "RESPONSE ID"), rows)
    if len(found) > limit:
        note("There are more. Raise --limit to see them.")


@command
async def usage(
    label: Labels = None,
    since: Annotated[Any, _time_option("Count calls from then on: 30d, or 2026-01-01.")] = None,
    until: Annotated[Any, _time_option("Count calls before then.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(help=f"{', '.join(GROUPS)} or a label's name. Repeatable.")
    ] = None,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """Total the tokens and the cost of model calls."""
    names = list(dict.fromkeys(name.strip() for given in by or () for name in given.split(",")))
    async with await perdure.connect(address=address) as client:
        totals = await client.usage(labels=labels_from(label), since=since, until=until, by=names)
    if as_json:
        say_json([total.model_dump(mode="json") for total in totals])
        return
    rows = [
        (
            *(value or "-" for value in total.group.values()),
            f"{total.calls:,}",
            f"{total.usage.input_token_count:,}",
            f"{total.usage.output_token_count:,}",
            cost_text(total),
        )
        for total in totals
    ]
    _say_table((*map(str.upper, names), "CALLS", "TOKENS IN", "TOKENS OUT", "COST"), rows)
    if unpriced := sum(total.unpriced_calls for total in totals):
        note(f"Calls whose cost is unknown: {unpriced:,}")
    if estimated := sum(total.usage.estimated_calls for total in totals):
        note(f"Calls whose tokens are estimated: {estimated:,}")


def _say_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = [[cell.replace("\n", "\\n") for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    say("\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table))
