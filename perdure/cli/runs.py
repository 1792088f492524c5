"""Commands that act on runs."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

import perdure
from perdure.cli.command import Address, TaskQueue, command
from perdure.cli.following import follow, minding_workers, warn_if_unserved
from perdure.cli.reports import status_lines, transcript_lines
from perdure.cli.terminal import note, say, say_json
from perdure.protocol.errors import invalid_input


class Mode(StrEnum):
    steer = "steer"
    queue = "queue"
    interrupt = "interrupt"


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"not valid JSON ({error})") from None
    if not isinstance(value, dict):
        raise typer.BadParameter('expected a JSON object, such as {"key": "value"}')
    return value


def _json_option(help: str) -> Any:
    return typer.Option(parser=_json_object, metavar="JSON", help=help)


def _text_or_stdin(text: str | None) -> str | None:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if text == "-" else text
    except UnicodeDecodeError as error:
        raise typer.BadParameter(f"standard input is not UTF-8 ({error})") from None


def _input(text: str | None, files: list[str] | None) -> perdure.Message | str | None:
    if not files:
        return text
    return perdure.Message("user", [*map(_attachment, files), *([text] if text else [])])


def _attachment(source: str) -> perdure.Content:
    with invalid_input(source):
        try:
            return perdure.Content.from_file(source if "://" in source else Path(source))
        except OSError as error:
            raise ValueError(error.strerror) from None


Files = Annotated[
    list[str] | None, typer.Option(metavar="PATH_OR_URL", help="A file to attach. Repeatable.")
]
RunId = Annotated[str, typer.Argument(metavar="ID", help="The id of a run or a session.")]
INPUT = typer.Argument(callback=_text_or_stdin, help="What to say. `-` reads standard input.")
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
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
    model: Annotated[str | None, typer.Option(help="Another model, as provider:name.")] = None,
    instructions: Annotated[str | None, typer.Option(help="Instructions for this run.")] = None,
    options: Annotated[Any, _json_option('Such as {"temperature": 0}.')] = None,
    limits: Annotated[Any, _json_option('Such as {"max_steps": 20}.')] = None,
    context: Annotated[Any, _json_option("Data for the agent's tools.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the id and don't wait.")] = False,
    as_json: AsJsonLines = False,
    address: Address = None,
    task_queue: TaskQueue = None,
) -> None:
    """Start a run and watch it. What the agent says goes to stdout, and the rest to stderr."""
    if model:
        options = {**(options or {}), "model": model}
    async with await perdure.connect(address=address, task_queue=task_queue) as client:
        started = await client.agent(agent).start(
            _input(text, file),
            id=id,
            session=session,
            instructions=instructions,
            options=options,
            limits=limits,
            context=context,
        )
        if not detach:
            note(f"{'joined run' if started.joined else 'run'} {started.id}")
            await follow(client, started, as_json=as_json, address=address)
            return
        if as_json:
            say_json({"id": started.id, "joined": started.joined})
        else:
            say(started.id)
        await warn_if_unserved(client, started)


@command
async def watch(
    id: RunId,
    after: Annotated[int, typer.Option(min=0, help="Resume after this update's offset.")] = 0,
    as_json: AsJsonLines = False,
    address: Address = None,
) -> None:
    """Show a run from its start, and follow it to its end."""
    async with await perdure.connect(address=address) as client:
        await follow(client, client.get_run(id), as_json=as_json, address=address, after=after)


@command
async def send(
    id: RunId,
    text: Annotated[str, INPUT],
    mode: Annotated[
        Mode,
        typer.Option(
            help="steer: before the next model call. queue: after the current answer. "
            "interrupt: abort the model call in flight."
        ),
    ] = Mode.steer,
    message_id: Annotated[
        str | None, typer.Option("--id", help="An id that makes sending it again harmless.")
    ] = None,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """Send a message to a run that is under way."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        async with minding_workers(client, target):
            receipt = await target.send(text, mode=mode.value, id=message_id)
    if as_json:
        say_json(receipt.to_dict())
    else:
        say(f"Message {receipt.id} was accepted.")


@command
async def cancel(id: RunId, address: Address = None) -> None:
    """Ask a run to stop. Its conversation stays valid."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        await target.cancel()
        say(f"Asked run {id} to stop.")
        await warn_if_unserved(client, target)


@command
async def status(id: RunId, as_json: AsJson = False, address: Address = None) -> None:
    """Show a run's state, its usage and what it waits for."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        async with minding_workers(client, target):
            report = (await target.status()).to_dict()
    if as_json:
        say_json(report)
    else:
        say("\n".join(status_lines(report)))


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
