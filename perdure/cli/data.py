"""Commands that remove data."""

import re
from datetime import timedelta
from typing import Annotated, Any

import typer

import perdure
from perdure.cli.command import Address, command
from perdure.cli.options import RunId
from perdure.cli.terminal import say

_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks", "min": "minutes"}


def _age(text: str) -> timedelta:
    number, unit = re.findall(r"(?s)^(\d{1,6}(?:\.\d+)?)?\s*(.*)", text.strip().lower())[0]
    for short, name in _UNITS.items():
        if number and unit in (short, name, name[:-1]):
            return timedelta(**{name: min(float(number), 100_000)})
    raise typer.BadParameter(f"expected a number and one of {', '.join(_UNITS)}, such as 30d")


def _age_option(help: str) -> Any:
    return typer.Option(parser=_age, metavar="AGE", help=help)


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
async def delete(id: RunId, address: Address = None) -> None:
    """Delete a conversation that isn't running, and those of its sub-agents, from the store."""
    async with await perdure.connect(address=address) as client:
        await client.delete(id)
    say(f"Deleted {id} from the store. Temporal keeps its history until its retention ends.")
