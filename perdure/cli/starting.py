"""The commands that start a run, or add to a session without one."""

import json
from enum import StrEnum
from typing import Annotated, Any, BinaryIO

import typer
from temporalio.service import RPCError, RPCStatusCode

import perdure
from perdure import Message
from perdure.cli.command import QueueConnect, command
from perdure.cli.following import follow, minding_workers, warn_if_unserved
from perdure.cli.options import (
    INPUT,
    AsJsonLines,
    FairnessKey,
    Files,
    Labels,
    Limits,
    Model,
    Options,
    Priority,
    SubAgents,
    WorkspaceFiles,
    duration_option,
    json_option,
    labels_from,
    user_input,
    with_model,
)
from perdure.cli.questions import can_ask
from perdure.cli.terminal import note, say, say_json
from perdure.cli.workspaces import local_files, uploading
from perdure.protocol.errors import invalid_input
from perdure.protocol.inputs import items_of
from perdure.protocol.queue import IfBusy


@command
async def run(
    connect: QueueConnect,
    agent: Annotated[str, typer.Argument(help="The agent's name.")],
    text: Annotated[str | None, INPUT] = None,
    file: Files = None,
    files: WorkspaceFiles = None,
    id: Annotated[str | None, typer.Option(help="An id for the run.")] = None,
    session: Annotated[
        str | None, typer.Option(help="A conversation to start or continue.")
    ] = None,
    if_busy: Annotated[
        IfBusy | None,
        typer.Option(
            case_sensitive=False,
            help="If the session has a run going: join it, wait for it, or fail.",
            show_default="join if it has the same settings, and else queue",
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
    batch: Annotated[
        bool, typer.Option("--batch", help="Use the vendor's batch API: half price, within a day.")
    ] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Print the id and don't wait.")] = False,
    sub_agents: SubAgents = False,
    as_json: AsJsonLines = False,
) -> None:
    """Start a run and watch it. What the agent says goes to stdout, and the rest to stderr."""
    if step is not None and not fork_from:
        raise typer.BadParameter("--step needs --fork-from")
    input, labels = user_input(text, file), labels_from(label)
    found = local_files(files)
    client = await connect()
    with uploading(found):
        started = await client.agent(agent).start(
            input,
            id=id,
            session=session,
            files=found,
            if_busy=if_busy,
            delay=delay,
            instructions=instructions,
            options=with_model(options, model),
            limits=limits,
            context=context,
            labels=labels,
            batch=batch,
            priority=priority,
            fairness_key=fairness_key,
            fork_from=await fork_point(client, fork_from, step),
        )
    if not detach:
        kind = "joined run" if started.joined else "queued turn" if started.turn_id else "run"
        note(f"{kind} {started.turn_id or started.id}")
        if delay:
            note(f"It begins in {delay}.")
        await follow(client, started, as_json=as_json, sub_agents=sub_agents, asks=can_ask())
        return
    if as_json:
        turn = {"turn_id": started.turn_id} if started.turn_id else {}
        say_json({"id": started.id, "joined": started.joined, **turn})
    else:
        say(started.turn_id or started.id)
    await warn_if_unserved(client, started)


async def fork_point(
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


class Role(StrEnum):
    """Who a message is from."""

    user = "user"
    assistant = "assistant"
    system = "system"


@command
async def add(
    connect: QueueConnect,
    agent: Annotated[str, typer.Argument(help="The agent's name.")],
    session: Annotated[str, typer.Option(help="A conversation to start or continue.")],
    text: Annotated[str | None, INPUT] = None,
    role: Annotated[Role, typer.Option(help="Who says the text.")] = Role.user,
    file: Files = None,
    files: WorkspaceFiles = None,
    history: Annotated[
        typer.FileBinaryRead | None,
        typer.Option(
            metavar="PATH",
            help="Messages as JSON or JSON Lines, in Perdure's format or in OpenAI's Chat or "
            "Responses format. `-` reads standard input.",
        ),
    ] = None,
    input_id: Annotated[
        str | None, typer.Option(help="An id that makes adding them again harmless.")
    ] = None,
    context: Annotated[Any, json_option("Data for the agent's middleware.")] = None,
    label: Labels = None,
) -> None:
    """Add messages to a session without calling the model, or import a history."""
    messages = _read(history) if history else []
    if said := user_input(text, file):
        contents = said.contents if isinstance(said, Message) else [said]
        messages.append({"role": role.value, "contents": contents})
    labels, found = labels_from(label), local_files(files)
    client = await connect()
    async with minding_workers(client, client.get_run(session)):
        with uploading(found):
            run = await client.agent(agent).add_messages(
                messages,
                session=session,
                files=found,
                input_id=input_id,
                context=context,
                labels=labels,
            )
    say(f"{session} is busy, and its run will add them." if run.joined else f"Added to {session}.")


def _read(file: BinaryIO) -> list[Any]:
    """A list of messages, one message a line, or OpenAI's body of a request or of a list."""
    data = file.read()
    with invalid_input(f"{file.name} is not valid JSON"):
        try:
            values = _json_values(data.decode(json.detect_encoding(data)))
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
    match values:
        case [[*messages] | {"messages": [*messages]} | {"object": "list", "data": [*messages]}]:
            return messages
        case [{"input": list() | str() as input} as body] if "type" not in body:
            messages, prompt = items_of(input), body.get("instructions")
            return [{"role": "system", "content": prompt}, *messages] if prompt else messages
    return values


def _json_values(text: str) -> list[Any]:
    try:
        return [json.loads(text)]
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
    values = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            values += [json.loads(line)] if line.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(f"{error.msg}: line {number} column {error.colno}") from None
    return values
