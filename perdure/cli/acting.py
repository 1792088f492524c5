"""The commands that act on a run under way."""

import getpass
import re
from contextlib import suppress
from enum import StrEnum
from typing import Annotated, Any

import typer
from pydantic_core import from_json, to_json

import perdure
from perdure import Client
from perdure.cli.command import Connect, command, hints_for
from perdure.cli.following import minding_workers, warn_if_unserved
from perdure.cli.hints import Hints, chosen
from perdure.cli.options import (
    INPUT,
    RESULT,
    AsJson,
    Files,
    Limits,
    Model,
    Options,
    RunId,
    WorkspaceFiles,
    attachment,
    check_text,
    json_option,
    with_model,
)
from perdure.cli.terminal import note, say, say_json
from perdure.cli.workspaces import local_files, uploading
from perdure.protocol.content import Scope
from perdure.protocol.status import PendingApproval
from perdure.protocol.transcript_text import call_text

_OF_A_SUB_AGENT = re.compile(r"(\d+-)?\d+\.")
"""The prefix that a run puts before the ids of its sub-agents' calls."""


class Mode(StrEnum):
    """When a message reaches the model."""

    steer = "steer"
    queue = "queue"
    interrupt = "interrupt"
    add = "add"


class Remember(StrEnum):
    """How long an approval lasts."""

    run = "run"
    session = "session"


@command
async def send(
    connect: Connect,
    id: RunId,
    text: Annotated[str, INPUT],
    files: WorkspaceFiles = None,
    mode: Annotated[
        Mode,
        typer.Option(
            help="steer: before the next model call. queue: after the current answer. "
            "interrupt: abort the model call in flight. add: ask for no answer."
        ),
    ] = Mode.steer,
    message_id: Annotated[
        str | None, typer.Option("--id", help="An id that makes sending it again harmless.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message to a run that is under way."""
    check_text(text)
    found = local_files(files)
    client = await connect()
    target = client.get_run(id)
    async with minding_workers(client, target, is_quick=not found):
        with uploading(found):
            receipt = await target.send(text, mode=mode.value, id=message_id, files=found)
    if as_json:
        say_json(receipt.to_dict())
    else:
        say(f"Message {receipt.id} was accepted.")


@command
async def approve(
    connect: Connect,
    id: RunId,
    call_id: Annotated[
        str | None, typer.Argument(help="The call. May be left out if only one waits.")
    ] = None,
    deny: Annotated[bool, typer.Option("--deny", help="Refuse the call.")] = False,
    arguments: Annotated[Any, json_option("All the arguments to run it with instead.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why. A denial's reaches the model.")] = None,
    by: Annotated[str | None, typer.Option(help="Who decides.", show_default="your login")] = None,
    remember: Annotated[
        Remember | None,
        typer.Option(case_sensitive=False, help="Approve the tool's later calls too, this long."),
    ] = None,
) -> None:
    """Approve or deny a call that waits for a person."""
    if deny and arguments is not None:
        raise typer.BadParameter("a denied call isn't run, so --deny takes no --arguments")
    if deny and remember:
        raise typer.BadParameter(
            "only an approval can be remembered, so --deny takes no --remember"
        )
    by = by or _login()
    scope: Scope | None = remember.value if remember else None
    client = await connect()
    target = client.get_run(id)
    async with minding_workers(client, target, is_quick=True):
        if call_id is None:
            call = _only_call(await target.status(), hints_for(id))
            shown = arguments or ("…" if call.truncated else call.arguments)
            call_id, subject = call.call_id, call_text(call.name, shown)
        else:
            subject = f"the call {call_id}"
        if deny:
            await target.deny(call_id, by=by, reason=reason)
        else:
            await target.approve(call_id, arguments=arguments, by=by, reason=reason, remember=scope)
    say(f"{'Denied' if deny else 'Approved'} {subject}, as {by}.")
    if scope and _OF_A_SUB_AGENT.match(call_id):
        say("The tool needs no more approvals in this run of the sub-agent. Other runs ask again.")
    elif scope:
        say(f"The tool needs no more approvals in this {scope}.")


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
async def respond(
    connect: Connect,
    id: RunId,
    call_id: Annotated[str, typer.Argument(help="The call, as `perdure status` shows it.")],
    result: Annotated[str | None, RESULT] = None,
    file: Files = None,
    as_text: Annotated[
        bool, typer.Option("--text", help="Send the result as it is, even if it looks like JSON.")
    ] = False,
    error: Annotated[
        str | None, typer.Option(help="Fail the call, and tell the model this.")
    ] = None,
) -> None:
    """Answer a question, or another call that waits for a result from outside."""
    if (error is None) == (result is None and not file):
        raise typer.BadParameter("give a result or a --file, or else an --error")
    if error is not None and not error.strip():
        raise typer.BadParameter("the --error is empty; say what went wrong")
    if result is not None and not (result.strip() or as_text or file):
        raise typer.BadParameter("the result is empty; if you mean that, add --text")
    files = [attachment(option) for option in file or ()]
    client = await connect()
    target = client.get_run(id)
    async with minding_workers(client, target, is_quick=True):
        if files:
            parts = [result, *files] if result else files
            await target.respond(call_id, parts if len(parts) > 1 else parts[0])
        elif result is None or as_text:
            await target.respond(call_id, result, error=error)
        else:
            await _respond_as_typed(target, call_id, result.strip())
    say(f"Answered the call {call_id}.")


async def _respond_as_typed(run: perdure.Run, call_id: str, text: str) -> None:
    for call in (await run.status()).pending_calls:
        if call.call_id == call_id and call.is_question:
            return await run.respond(call_id, chosen(call, text))
    value = _value_of(text)
    if not isinstance(value, int | float):
        return await run.respond(call_id, value)
    # Only the tool knows whether 12345 is a number or a postcode.
    try:
        await run.respond(call_id, value)
    except perdure.PerdureError as refusal:
        if refusal.kind == "invalid_input":
            with suppress(perdure.PerdureError):
                return await run.respond(call_id, text)
        raise


def _value_of(text: str) -> object:
    """The JSON in `text`, or else the text. A number such as 1.10 stays text, digits intact."""
    try:
        value = from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError as error:
        if text.startswith(("{", "[{", '["')):
            reason = f"the result is not valid JSON ({error}); if it is plain text, add --text"
            raise perdure.PerdureError("invalid_input", reason) from None
        return text
    return text if isinstance(value, float) and to_json(value).decode() != text else value


@command
async def pause(client: Client, id: RunId) -> None:
    """Park a run and its sub-agents, once the calls under way have finished."""
    target = client.get_run(id)
    await target.pause()
    say(f"Asked run {id} to pause.")
    note(hints_for(id).resume())
    await warn_if_unserved(client, target)


@command
async def resume(
    client: Client, id: RunId, model: Model = None, options: Options = None, limits: Limits = None
) -> None:
    """Continue a paused run, perhaps with another model or higher limits."""
    target = client.get_run(id)
    await target.resume(options=with_model(options, model), limits=limits)
    say(f"Asked run {id} to resume.")
    await warn_if_unserved(client, target)


@command
async def cancel(
    client: Client,
    id: RunId,
    keep_text: Annotated[
        bool, typer.Option("--keep-text", help="Keep the answer so far, marked as interrupted.")
    ] = False,
) -> None:
    """Ask a run to stop. Its conversation stays valid."""
    target = client.get_run(id)
    await target.cancel(keep_text=keep_text)
    say(f"Asked run {id} to stop.")
    await warn_if_unserved(client, target)
