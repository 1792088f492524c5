"""The commands that remove data."""

from typing import Annotated, Any

import typer

from perdure.cli.command import Connect, command
from perdure.cli.options import Labels, duration, labels_from
from perdure.cli.terminal import say
from perdure.client import retention


def _age_option(help: str) -> Any:
    return typer.Option(parser=duration, metavar="AGE", help=help)


@command
async def prune(
    connect: Connect,
    older_than: Annotated[
        Any, _age_option("Delete conversations that have been idle this long, such as 30d.")
    ] = None,
    updates_older_than: Annotated[
        Any, _age_option("Remove the streams of runs that ended this long ago. Transcripts stay.")
    ] = None,
) -> None:
    """Remove old data from the store. Running runs and forks keep what they need."""
    if older_than is None and updates_older_than is None:
        raise typer.BadParameter("give --older-than, --updates-older-than or both")
    client = await connect()
    pruned = await client.prune(older_than=older_than, updates_older_than=updates_older_than)
    if older_than is not None:
        say(f"Conversations deleted: {pruned.conversations:,}")
    if updates_older_than is not None:
        say(f"Updates removed: {pruned.updates:,}")


@command
async def delete(
    connect: Connect,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="A run or a session.")] = None,
    label: Labels = None,
    histories: Annotated[
        bool, typer.Option("--histories/--keep-histories", help="Delete Temporal's histories too.")
    ] = True,
) -> None:
    """Erase a conversation or all that have these labels, with their schedules and waiting work."""
    labels = retention.check_target(id, labels_from(label))
    client = await connect()
    deleted = await retention.delete(client._connection, id, labels, histories)
    if deleted == retention.Deleted():
        say("No conversation has these labels.")
        return
    say(f"Deleted {id}." if id else f"Conversations deleted: {len(deleted.conversations):,}.")
    if deleted.pending:
        say(f"Runs and turns that had not begun: {len(deleted.pending):,}.")
    if deleted.schedules:
        say(f"Schedules: {', '.join(sorted(deleted.schedules))}.")
    if deleted.spend:
        say("The spend and the budgets of these labels are erased.")
    if not histories:
        say("Temporal keeps the histories until its retention ends.")
