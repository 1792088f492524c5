"""Commands that steer a run under way."""

import getpass
from enum import StrEnum
from typing import Annotated, Any

import typer

import perdure
from perdure.cli.command import Address, command
from perdure.cli.following import minding_workers, warn_if_unserved
from perdure.cli.hints import Hints, call_text
from perdure.cli.options import (
    INPUT,
    AsJson,
    Limits,
    Model,
    Options,
    RunId,
    json_option,
    with_model,
)
from perdure.cli.terminal import note, say, say_json
from perdure.protocol.status import PendingApproval


class Mode(StrEnum):
    steer = "steer"
    queue = "queue"
    interrupt = "interrupt"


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
async def approve(
    id: RunId,
    call_id: Annotated[
        str | None, typer.Argument(help="The call. May be left out if only one waits.")
    ] = None,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse the call.")] = False,
    arguments: Annotated[Any, json_option("All the arguments to run it with instead.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why. A denial's reaches the model.")] = None,
    by: Annotated[str | None, typer.Option(help="Who decides.", show_default="your login")] = None,
    address: Address = None,
) -> None:
    """Approve or deny a call that waits for a person."""
    if deny and arguments is not None:
        raise typer.BadParameter("a denied call isn't run, so --deny takes no --arguments")
    by = by or _login()
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        async with minding_workers(client, target):
            if call_id is None:
                call = _only_call(await target.status(), Hints(id, address))
                call_id, subject = call.call_id, call_text(call.name, arguments or call.arguments)
            else:
                subject = f"the call {call_id}"
            if deny:
                await target.deny(call_id, by=by, reason=reason)
            else:
                await target.approve(call_id, arguments=arguments, by=by, reason=reason)
    say(f"{'Denied' if deny else 'Approved'} {subject}, as {by}.")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        raise typer.BadParameter("your user has no name, so say who you are with --by") from None


def _only_call(status: perdure.RunStatus, hints: Hints) -> PendingApproval:
    calls = status.pending_approvals
    if len(calls) == 1:
        return calls[0]
    for call in calls:
        note(hints.approval(call), "none")
    problem = f"{len(calls)} calls wait; name one" if calls else "no call waits for a decision"
    raise perdure.PerdureError("invalid_input", f"the run is {status.state}, and {problem}")


@command
async def pause(id: RunId, address: Address = None) -> None:
    """Park a run and its sub-agents, once the calls under way have finished."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        await target.pause()
        say(f"Asked run {id} to pause.")
        note(Hints(id, address).resume())
        await warn_if_unserved(client, target)


@command
async def resume(
    id: RunId,
    model: Model = None,
    options: Options = None,
    limits: Limits = None,
    address: Address = None,
) -> None:
    """Continue a paused run, perhaps with another model or higher limits."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        await target.resume(options=with_model(options, model), limits=limits)
        say(f"Asked run {id} to resume.")
        await warn_if_unserved(client, target)


@command
async def cancel(id: RunId, address: Address = None) -> None:
    """Ask a run to stop. Its conversation stays valid."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        await target.cancel()
        say(f"Asked run {id} to stop.")
        await warn_if_unserved(client, target)
