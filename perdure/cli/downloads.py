"""The command that saves the files that tools attached."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

import perdure
from perdure.cli.command import Address, command
from perdure.cli.following import minding_workers
from perdure.cli.options import RunId
from perdure.cli.terminal import note, say
from perdure.protocol.attachments import files_in, safe_name
from perdure.protocol.content import DataContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview


@command
async def download(
    id: RunId,
    to: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to save them.")] = Path(),
    address: Address = None,
) -> None:
    """Save the files that a run's tools attached, and print their paths. Nothing is overwritten."""
    async with await perdure.connect(address=address) as client:
        target = client.get_run(id)
        async with minding_workers(client, target):
            files = files_in(await target.transcript())
    if not files:
        note("No files.")
    for file in files:
        if isinstance(file, DataContent):
            say(str(save(file, to.expanduser())))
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
