"""Commands that start and follow runs."""

from typing import Annotated, Any

import typer
from temporalio.service import RPCError, RPCStatusCode

import perdure
from perdure.cli.command import Address, TaskQueue, command
from perdure.cli.following import follow, warn_if_unserved
from perdure.cli.options import (
    INPUT,
    FairnessKey,
    Files,
    Labels,
    Limits,
    Model,
    Options,
    Priority,
    RunId,
    duration_option,
    json_option,
    labels_from,
    user_input,
    with_model,
)
from perdure.cli.questions import can_ask
from perdure.cli.terminal import note, say, say_json
from perdure.protocol.queue import IfBusy

SubAgents = Annotated[bool, typer.Option("--sub-agents", help="Show what sub-agents do too.")]
AsJsonLines = Annotated[bool, typer.Option("--json", help="Print one update per line, as JSON.")]


@command
async def run(
    agent: Annotated[str, typer.Argument(help="The agent's name.")],
    text: Annotated[str | None, INPUT] = None,
    file: Files = None,
    id: Annotated[str | None, typer.Option(help="An id for the run.")] = None,
    session: Annotated[
        str | None, typer.Option(help="A conversation to start or continue.")
    ] = None,
    if_busy: Annotated[
        IfBusy | None,
        typer.Option(
            case_sensitive=False,
            help="If the session has a run going: join it (the default), wait for it, or fail.",
        ),
    ] = None,
    model: Model = None,
    instructions: Annotated[str | None, typer.Option(help="Instructions for this run.")] = None,
    options: Options = None,
    limits: Limits = None,
    context: Annotated[Any, json_option("Data for the agent's tools.")] = None,
    label: Labels = None,
    fork_from: Annotated[
        str | None,
        typer.Option(metavar="HEAD_OR_RUN", help="Go on from another run's conversation."),
    ] = None,
    step: Annotated[
        int | None, typer.Option(min=0, help="Fork from after this step of that run.")
    ] = None,
    priority: Priority = None,
    fairness_key: FairnessKey = None,
    delay: Annotated[Any, duration_option("Begin this much later, such as 2h.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the id and don't wait.")] = False,
    sub_agents: SubAgents = False,
    as_json: AsJsonLines = False,
    address: Address = None,
    task_queue: TaskQueue = None,
) -> None:
    """Start a run and watch it. What the agent says goes to stdout, and the rest to stderr."""
    if step is not None and not fork_from:
        raise typer.BadParameter("--step needs --fork-from")
    async with await perdure.connect(address=address, task_queue=task_queue) as client:
        started = await client.agent(agent).start(
            user_input(text, file),
            id=id,
            session=session,
            if_busy=if_busy,
            delay=delay,
            instructions=instructions,
            options=with_model(options, model),
            limits=limits,
            context=context,
            labels=labels_from(label),
            priority=priority,
            fairness_key=fairness_key,
            fork_from=await _fork_point(client, fork_from, step),
        )
        if not detach:
            kind = "joined run" if started.joined else "queued turn" if started.turn_id else "run"
            note(f"{kind} {started.turn_id or started.id}")
            if delay:
                note(f"It begins in {delay}.")
            await follow(
                client,
                started,
                as_json=as_json,
                sub_agents=sub_agents,
                address=address,
                asks=can_ask(),
            )
            return
        if as_json:
            turn = {"turn_id": started.turn_id} if started.turn_id else {}
            say_json({"id": started.id, "joined": started.joined, **turn})
        else:
            say(started.turn_id or started.id)
        await warn_if_unserved(client, started)


@command
async def watch(
    id: RunId,
    after: Annotated[int, typer.Option(min=0, help="Resume after this update's offset.")] = 0,
    sub_agents: SubAgents = False,
    as_json: AsJsonLines = False,
    address: Address = None,
) -> None:
    """Show a run from its start, and follow it to its end."""
    async with await perdure.connect(address=address) as client:
        await follow(
            client,
            client.get_run(id),
            as_json=as_json,
            sub_agents=sub_agents,
            address=address,
            after=after,
        )


async def _fork_point(
    client: perdure.Client, source: str | None, step: int | None
) -> str | dict[str, Any] | None:
    """What isn't the id of a run is taken for a head."""
    if source and step is None:
        try:
            await client.temporal.get_workflow_handle(source).describe()
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return source
    return None if source is None else {"id": source, "step": step}
