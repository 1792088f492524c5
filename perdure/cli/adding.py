"""The command that adds messages to a session, or imports a history."""

import json
from enum import StrEnum
from typing import Annotated, Any, BinaryIO

import typer

import perdure
from perdure.cli.command import Address, TaskQueue, command
from perdure.cli.following import minding_workers
from perdure.cli.options import INPUT, Files, Labels, attachment, json_option, labels_from
from perdure.cli.terminal import say
from perdure.protocol.errors import invalid_input
from perdure.protocol.inputs import items_of


class Role(StrEnum):
    """Who a message is from."""

    user = "user"
    assistant = "assistant"
    system = "system"


@command
async def add(
    agent: Annotated[str, typer.Argument(help="The agent's name.")],
    session: Annotated[str, typer.Option(help="A conversation to start or continue.")],
    text: Annotated[str | None, INPUT] = None,
    role: Annotated[Role, typer.Option(help="Who says the text.")] = Role.user,
    file: Files = None,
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
    address: Address = None,
    task_queue: TaskQueue = None,
) -> None:
    """Add messages to a session without calling the model, or import a history."""
    messages = _read(history) if history else []
    if contents := [*map(attachment, file or []), *([text] if text else [])]:
        messages.append({"role": role.value, "contents": contents})
    async with (
        await perdure.connect(address=address, task_queue=task_queue) as client,
        minding_workers(client, client.get_run(session)),
    ):
        run = await client.agent(agent).add_messages(
            messages, session=session, input_id=input_id, context=context, labels=labels_from(label)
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
