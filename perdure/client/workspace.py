"""Reading a run's workspace from outside."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from perdure.client.downloads import Download
from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.sent_files import workspace_path
from perdure.protocol.workspace_entries import OnProgress, WorkspaceEntry, WorkspaceState
from perdure.readers import RunReader
from perdure.timings import TIMINGS

if TYPE_CHECKING:
    from perdure.client.run import Run

FIRST_PAUSE, LONGEST_PAUSE = 0.02, 1.0

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class WorkspaceView:
    """A workspace's path at one moment. Its reads agree, however far the run gets meanwhile."""

    reader: RunReader
    state: WorkspaceState
    path: str

    async def entries(self) -> list[WorkspaceEntry]:
        """List the path itself, unless it is the whole workspace, and then all that is in it."""
        return await self.reader.entries(self.state, self.path)

    async def entries_to_save(self) -> list[WorkspaceEntry]:
        """List a folder's contents by their paths in it, or a file by its name alone."""
        found = await self.entries()
        if not self.path:
            return found
        if found[0].kind != "folder":
            return [replace(found[0], path=self.path.rpartition("/")[2])]
        return [replace(entry, path=entry.path[len(self.path) + 1 :]) for entry in found[1:]]

    async def file(self) -> WorkspaceEntry:
        found = await self.entries() if self.path else []
        if not found or found[0].kind != "file":
            raise PerdureError("invalid_input", f"{self.path or '.'!r} is a folder, not a file")
        return found[0]

    def contents(self) -> AsyncGenerator[bytes, None]:
        """Yield the bytes of the files among `entries`, one file after another."""
        return self.reader.contents(self.state, self.path)

    def patch(self) -> AsyncGenerator[str, None]:
        """Yield the patch of each file that the agent has changed."""
        return self.reader.patch(self.state, self.path)


class RunWorkspace:
    """A run's files: as they stand, as the run has left them, or as they were after a `step`.

    Steps count as in `fork_from`, so step 0 has the files that the run began with. A run that has
    just been started is given a moment to begin. A `path` can lead through the workspace's links,
    but never out of it.
    """

    def __init__(self, run: "Run") -> None:
        self._run = run

    async def read(self, path: AnyPath, *, step: int | None = None) -> bytes:
        """Return a file's content. Raises `not_found` if there is no such file."""
        view = await self._view(path, step)
        await view.file()
        return b"".join([piece async for piece in view.contents()])

    async def files(self, path: AnyPath = "", *, step: int | None = None) -> list[WorkspaceEntry]:
        """List all files, links and folders, or those under `path`. Each follows its folder."""
        view = await self._view(path, step)
        found = await view.entries()
        return found[1:] if view.path and found[0].kind == "folder" else found

    async def diff(
        self, path: AnyPath = "", *, step: int | None = None, since: int | None = None
    ) -> str:
        """Return the agent's changes as a patch that `git apply` takes, or those under `path`.

        It applies to the files that callers have sent in this conversation, or to the workspace
        after the step `since`. It leaves out what git can't patch: `.git` and empty folders.
        """
        return "".join([part async for part in (await self._view(path, step, since)).patch()])

    async def download(
        self,
        to: AnyPath,
        *,
        path: AnyPath = "",
        step: int | None = None,
        overwrite: bool = False,
        progress: OnProgress | None = None,
    ) -> list[WorkspaceEntry]:
        """Save the workspace, or what is at `path`, in the folder `to`. Return what it has saved.

        If that would replace a file that differs, it saves nothing and raises `invalid_input`,
        unless you allow it to `overwrite`. It never writes through a link, and leaves the folder's
        other files alone. `progress` is called with the bytes so far and their total.
        """
        view = await self._view(path, step)
        entries = await view.entries_to_save()
        download = Download(Path(os.path.expanduser(to)), entries, overwrite=overwrite)
        async with aclosing(view.contents()) as contents:
            await download.run(contents, progress)
        return entries

    async def _view(
        self, path: AnyPath = "", step: int | None = None, since: int | None = None
    ) -> WorkspaceView:
        with invalid_input("path"):
            if not isinstance(path, str | os.PathLike):
                raise ValueError(f"expected text or a Path, not {type(path).__name__}")
            path = workspace_path(path if isinstance(path, str) else Path(path).as_posix())
        for name, number in (("step", step), ("since", since)):
            if number is not None and not (type(number) is int and 0 <= number < 2**62):
                reason = f"{name} must be a step's number, from 0, not {number!r}"
                raise PerdureError("invalid_input", reason)
        if step is not None and (since or 0) > step:
            raise PerdureError("invalid_input", f"since is {since}, which is after step {step}")
        return WorkspaceView(*await self._begun(step, since), path)

    async def _begun(self, step: int | None, since: int | None) -> tuple[RunReader, WorkspaceState]:
        """Read the workspace once the run has taken in the files that it was started with."""
        run, pause, is_over = self._run, FIRST_PAUSE, False
        deadline = time.monotonic() + TIMINGS.run_answer
        while True:
            reader = await run._reader()
            state = await reader.workspace(step, since)
            if state and (state.has_begun or is_over or await self._is_bare_fork()):
                return reader, state
            if is_over:
                await run._check_kept(reader)
                raise PerdureError("not_found", f"the run {run.id!r} has ended before it began")
            if is_over := not await run._is_open():
                continue
            if time.monotonic() > deadline:
                reason = f"the run {run.id!r} has not begun; is it due, and is a worker running?"
                raise PerdureError("unavailable", reason)
            await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE))

    async def _is_bare_fork(self) -> bool:
        """Whether the run is a fork without input, which adds nothing until its model answers."""
        request = await self._run._connection.request_of(await self._run._locate())
        return bool(request and request.fork_from and not request.input)
