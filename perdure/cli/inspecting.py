"""Commands that report on runs."""

from typing import Annotated

import typer

import perdure
from perdure.cli.command import Address, command
from perdure.cli.following import minding_workers
from perdure.cli.hints import Hints
from perdure.cli.options import AsJson, Labels, ResponseId, RunId, labels_from
from perdure.cli.reports import (
    list_lines,
    request_lines,
    status_lines,
    step_lines,
    transcript_lines,
)
from perdure.cli.terminal import note, say, say_json
from perdure.client.listing import STATES


@command
async def list_runs(
    state: Annotated[str | None, typer.Option(help=f"One of {', '.join(STATES)}.")] = None,
    agent: Annotated[str | None, typer.Option(help="An agent's name.")] = None,
    label: Labels = None,
    limit: Annotated[int, typer.Option(min=1, help="The most runs to show.")] = 50,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """List runs, open ones first. `--state waiting` shows those that need a person."""
    state = state and state.strip().lower()
    async with await perdure.connect(address=address) as client:
        found = await client.list_runs(
            state=state, agent=agent, labels=labels_from(label), limit=limit + 1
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
async def status(id: RunId, as_json: AsJson = False, address: Address = None) -> None:
    """Show a run's state, its usage and what it waits for."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        async with minding_workers(client, target, is_quick=True):
            report = await target.status()
    if as_json:
        say_json(report.to_dict())
    else:
        say("\n".join(status_lines(report, Hints(id, address))))


@command
async def transcript(id: RunId, as_json: AsJson = False, address: Address = None) -> None:
    """Print the whole conversation of a run or a session."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        async with minding_workers(client, target):
            messages = await target.transcript()
    if as_json:
        say_json([message.to_dict() for message in messages])
    else:
        say("\n".join(transcript_lines(messages)))


@command
async def steps(
    id: RunId, response_id: ResponseId = None, as_json: AsJson = False, address: Address = None
) -> None:
    """List a run's model calls and what each cost, with those of its sub-agents."""
    async with await perdure.connect(address=address) as client:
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
    id: RunId,
    step: Annotated[int, typer.Option(min=1, help="Its number in `perdure steps`.")],
    response_id: ResponseId = None,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """Print what a step sent to the model: instructions, tools, options and messages."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id, response_id=response_id)
        async with minding_workers(client, target):
            sent = await target._sent(step)
    if as_json:
        say_json(sent.to_dict())
    else:
        say("\n".join(request_lines(sent)))
