"""The commands that look at runs, and at what the store has of them."""

import itertools
from datetime import datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from perdure import Client
from perdure.cli.command import Connect, command, hints_for
from perdure.cli.following import follow, minding_workers
from perdure.cli.options import (
    AsJson,
    AsJsonLines,
    Labels,
    ResponseId,
    RunId,
    Step,
    SubAgents,
    duration,
    labels_from,
)
from perdure.cli.reports import (
    cached_share,
    list_lines,
    request_lines,
    status_lines,
    step_lines,
    table_text,
)
from perdure.cli.terminal import note, say, say_json
from perdure.cli.workspaces import download_workspace
from perdure.client.listing import STATES, check_filters
from perdure.protocol.attachments import File, files_in, safe_name
from perdure.protocol.content import DataContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.labels import keywords_of
from perdure.protocol.transcript_text import transcript_lines
from perdure.protocol.usage import cost_text
from perdure.protocol.values import preview
from perdure.protocol.waits import WAIT_KINDS
from perdure.store.labels import GROUPS


@command
async def watch(
    client: Client,
    id: RunId,
    after: Annotated[int, typer.Option(min=0, help="Resume after this update's offset.")] = 0,
    sub_agents: SubAgents = False,
    as_json: AsJsonLines = False,
) -> None:
    """Show a run from its start, and follow it to its end."""
    await follow(client, client.get_run(id), as_json=as_json, sub_agents=sub_agents, after=after)


@command
async def list_runs(
    connect: Connect,
    state: Annotated[str | None, typer.Option(help=f"One of {', '.join(STATES)}.")] = None,
    waits_for: Annotated[str | None, typer.Option(help=f"One of {', '.join(WAIT_KINDS)}.")] = None,
    agent: Annotated[str | None, typer.Option(help="An agent's name.")] = None,
    label: Labels = None,
    limit: Annotated[int, typer.Option(min=1, help="The most runs to show.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List runs, open ones first. `--waits-for approval` shows those that need a decision."""
    state = state and state.strip().lower()
    waits_for = waits_for and waits_for.strip().lower()
    check_filters(state, waits_for)
    labels = labels_from(label)
    client = await connect()
    found = await client.list_runs(
        state=state,
        waits_for=waits_for,
        agent=agent,
        labels=labels,
        limit=limit + 1,
    )
    if as_json:
        say_json([run.to_dict() for run in found[:limit]])
    elif found:
        say("\n".join(list_lines(found[:limit])))
    else:
        note("No runs.")
    if len(found) > limit:
        note("There are more. Raise --limit to see them.")


@command
async def status(client: Client, id: RunId, as_json: AsJson = False) -> None:
    """Show a run's state, its usage and what it waits for."""
    target = client.get_run(id)
    async with minding_workers(client, target, is_quick=True):
        report = await target.status()
    if as_json:
        say_json(report.to_dict())
    else:
        say("\n".join(status_lines(report, hints_for(id))))


@command
async def transcript(client: Client, id: RunId, as_json: AsJson = False) -> None:
    """Print the whole conversation of a run or a session."""
    target = client.get_run(id)
    async with minding_workers(client, target):
        messages = await target.transcript()
    if as_json:
        say_json([message.to_dict() for message in messages])
    else:
        say("\n".join(transcript_lines(messages)))


@command
async def steps(
    client: Client, id: RunId, response_id: ResponseId = None, as_json: AsJson = False
) -> None:
    """List a run's model calls and what each cost, with those of its sub-agents."""
    target = client.get_run(id, response_id=response_id)
    async with minding_workers(client, target):
        found = await target.steps()
    if as_json:
        say_json([step.to_dict() for step in found])
    elif found:
        say("\n".join(step_lines(found)))
    else:
        note("No steps. `perdure runs` lists a session's other runs.")


@command
async def request(
    client: Client,
    id: RunId,
    step: Annotated[int, typer.Option(min=1, help="Its number in `perdure steps`.")],
    response_id: ResponseId = None,
    as_json: AsJson = False,
) -> None:
    """Print what a step sent to the model: instructions, tools, options and messages."""
    target = client.get_run(id, response_id=response_id)
    async with minding_workers(client, target):
        sent = await target._sent(step)
    if as_json:
        say_json(sent.to_dict())
    else:
        say("\n".join(request_lines(sent)))


@command
async def download(
    connect: Connect,
    id: RunId,
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save them.")] = Path(),
    workspace: Annotated[
        bool, typer.Option("--workspace", help="Save the run's whole workspace instead.")
    ] = False,
    step: Step = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Let the workspace replace files that differ.")
    ] = False,
    response_id: ResponseId = None,
) -> None:
    """Save the files that a run's tools attached, and print their paths, or save its workspace."""
    if not workspace and (overwrite or step is not None):
        raise typer.BadParameter("--step and --overwrite need --workspace")
    client = await connect()
    target = client.get_run(id, response_id=response_id)
    count = 0
    async with minding_workers(client, target):
        if workspace:
            await download_workspace(target, to, step, overwrite=overwrite)
            return
        async for message in target._messages():
            for file in files_in([message]):
                count += 1
                _hand_over(file, to.expanduser())
    if not count:
        note("No files.")


def _hand_over(file: File, folder: Path) -> None:
    if isinstance(file, DataContent):
        say(str(save(file, folder)))
    else:
        note(f"{safe_name(file)} is a link, and was not fetched: {preview(file.uri, 8000)}")


def save(file: DataContent, folder: Path) -> Path:
    """A file gets a number if its name is taken by other content."""
    first = folder / safe_name(file)
    data = file.data
    path, numbers = first, itertools.count(2)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        while not _put(path, data):
            path = first.with_stem(f"{first.stem}-{next(numbers)}")
    except OSError as error:
        raise PerdureError("invalid_input", f"can't save {path}: {error.strerror}") from None
    return path


def _put(path: Path, data: bytes) -> bool:
    """Create the file unless the path is taken, and return whether it has this data now."""
    try:
        with path.open("xb") as new:
            new.write(data)
    except FileExistsError:
        return path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data
    return True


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
async def conversations(
    connect: Connect,
    label: Labels = None,
    limit: Annotated[int, typer.Option(min=1, max=1000, help="The most to show.")] = 50,
    after: Annotated[
        str | None, typer.Option(metavar="CURSOR", help="Show the page after this cursor.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the store's conversations, the most recently active first."""
    labels = labels_from(label)
    client = await connect()
    found = await client.conversations(labels=labels, limit=limit + 1, after=after)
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
        say(table_text(("LAST ACTIVITY (UTC)", "AGENT", "ID", "LABELS"), rows))
    else:
        note("No conversations.")
    if len(found) > limit:
        note(f"There are more. Add --after {page[-1].cursor}")


@command
async def runs(
    client: Client,
    id: RunId,
    limit: Annotated[int, typer.Option(min=1, help="The most runs to show.")] = 50,
    as_json: AsJson = False,
) -> None:
    """List a session's runs, the newest first. `--response-id` selects one in other commands."""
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
        say(table_text(("STARTED (UTC)", "AGENT", "STEPS", "RESPONSE ID"), rows))
    if len(found) > limit:
        note("There are more. Raise --limit to see them.")


@command
async def usage(
    connect: Connect,
    label: Labels = None,
    since: Annotated[Any, _time_option("Count calls from then on: 30d, or 2026-01-01.")] = None,
    until: Annotated[Any, _time_option("Count calls before then.")] = None,
    by: Annotated[
        list[str] | None, typer.Option(help=f"{', '.join(GROUPS)} or a label's name. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Total the tokens and the cost of model calls."""
    names = list(dict.fromkeys(name.strip() for given in by or () for name in given.split(",")))
    labels = labels_from(label)
    client = await connect()
    totals = await client.usage(labels=labels, since=since, until=until, by=names)
    if as_json:
        say_json([total.model_dump(mode="json") for total in totals])
        return
    rows = [
        (
            *(value or "-" for value in total.group.values()),
            f"{total.calls:,}",
            f"{total.usage.input_token_count:,}",
            cached_share(total.usage),
            f"{total.usage.output_token_count:,}",
            cost_text(total),
        )
        for total in totals
    ]
    say(
        table_text(
            (*map(str.upper, names), "CALLS", "TOKENS IN", "CACHED", "TOKENS OUT", "COST"), rows
        )
    )
    if unpriced := sum(total.unpriced_calls for total in totals):
        note(f"Calls whose cost is unknown: {unpriced:,}")
    if estimated := sum(total.usage.estimated_calls for total in totals):
        note(f"Calls whose tokens are estimated: {estimated:,}")
