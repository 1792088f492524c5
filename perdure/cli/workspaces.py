"""The commands that read a run's workspace, and the progress of copying one."""

import codecs
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from perdure import Client, Run
from perdure.cli.command import command
from perdure.cli.following import minding_workers
from perdure.cli.options import AsJson, ResponseId, RunId, Step
from perdure.cli.terminal import inert, note, say, say_json, stderr, stdout
from perdure.client.local_files import LocalFiles
from perdure.protocol.workspace_entries import ListedEntry, OnProgress, WorkspaceEntry

Within = Annotated[str, typer.Argument(metavar="[PATH]", help="Only this file or folder.")]

_TYPES = {"file": stat.S_IFREG, "folder": stat.S_IFDIR, "link": stat.S_IFLNK}
_STYLES = {"diff ": "bold", "@@": "cyan", "+": "green", "-": "red"}


@command
async def files(
    client: Client,
    id: RunId,
    path: Within = "",
    step: Step = None,
    content: Annotated[
        bool, typer.Option("--content", help="Print the file at PATH instead.")
    ] = False,
    response_id: ResponseId = None,
    as_json: AsJson = False,
) -> None:
    """List the files in a run's workspace, or print one."""
    target = client.get_run(id, response_id=response_id)
    async with minding_workers(client, target):
        if content:
            await _print_file(target, path, step)
            return
        found = await target.workspace.files(path, step=step)
    if as_json:
        say_json([ListedEntry.of(entry).to_dict() for entry in found])
    elif found:
        say("\n".join(map(_line, found)))
    else:
        note("No files.")


def _line(entry: WorkspaceEntry) -> str:
    size = f"{entry.size:,}" if entry.kind == "file" else "-"
    ending = {"file": "", "folder": "/", "link": f" -> {entry.link}"}[entry.kind]
    name = (entry.path + ending).replace("\n", "\\n")
    return f"{stat.filemode(_TYPES[entry.kind] | entry.mode)} {size:>13}  {name}"


async def _print_file(run: Run, path: str, step: int | None) -> None:
    view = await run.workspace._view(path, step)
    await view.file()
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")
    async for piece in view.contents():
        if sys.stdout.isatty():
            print(inert(decoder.decode(piece)), end="", flush=True)
        else:
            _pipe(piece)
    if sys.stdout.isatty():
        print(decoder.decode(b"", final=True), end="", flush=True)


@command
async def diff(
    client: Client,
    id: RunId,
    path: Within = "",
    step: Step = None,
    since: Annotated[
        int | None, typer.Option(min=0, help="Only the changes after this step.")
    ] = None,
    response_id: ResponseId = None,
) -> None:
    """Print what the agent has changed in its workspace, as a patch for `git apply`."""
    target, has_changes = client.get_run(id, response_id=response_id), False
    async with minding_workers(client, target):
        async for part in (await target.workspace._view(path, step, since)).patch():
            has_changes = has_changes or bool(part)
            if sys.stdout.isatty():
                _show_patch(part)
            else:
                _pipe(part.encode())
    if not has_changes:
        note("No changes.")


def _show_patch(part: str) -> None:
    """Show one file's patch to a person, in colour and without its binary data."""
    text, is_binary, _ = part.partition("\nGIT binary patch\n")
    shown = Text()
    for line in inert(text + ("\nThe file is binary.\n" if is_binary else "")).split("\n")[:-1]:
        style = next((style for start, style in _STYLES.items() if line.startswith(start)), "")
        shown.append(f"{line}\n", style)
    stdout.print(shown, end="")


def _pipe(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


async def download_workspace(run: Run, to: Path, step: int | None, *, overwrite: bool) -> None:
    with progress_bar("Downloading") as progress:
        saved = await run.workspace.download(to, step=step, overwrite=overwrite, progress=progress)
    count = sum(entry.kind != "folder" for entry in saved)
    say(f"Saved {count:,} file{'' if count == 1 else 's'} in {to}.")


def local_files(paths: list[str] | None) -> LocalFiles | None:
    """Check what `--files` names. A folder that is named alone becomes the workspace itself."""
    return LocalFiles.of(paths if len(paths) > 1 else paths[0]) if paths else None


@contextmanager
def uploading(files: LocalFiles | None) -> Iterator[None]:
    """Show the progress of these files while the block sends them."""
    with progress_bar("Uploading") if files else nullcontext() as progress:
        if files:
            files.progress = progress
        yield


@contextmanager
def progress_bar(title: str) -> Iterator[OnProgress | None]:
    """Show a bar of bytes on stderr, if that is a terminal."""
    if not stderr.is_terminal:
        yield None
        return
    from rich import progress

    columns = (progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn())
    with progress.Progress(title, *columns, console=stderr, transient=True) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
