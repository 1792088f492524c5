"""Writing a workspace into a folder of the caller's, which may have files already.

All files first go to a temporary folder, so a refused or broken download changes nothing. Links
are made last, when nothing is left that could be written through them.
"""

import asyncio
import errno
import filecmp
import os
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.sent_files import check_layout
from perdure.protocol.workspace_entries import OnProgress, WorkspaceEntry

CLASHES_NAMED = 5


class Download:
    """The `entries` of a workspace, each after its folder, on their way to a local `folder`."""

    def __init__(self, folder: Path, entries: Sequence[WorkspaceEntry], *, overwrite: bool) -> None:
        self._folder, self._entries, self._overwrite = folder, entries, overwrite
        self._files = [entry for entry in entries if entry.kind == "file"]
        self._staged: dict[str, str] = {}
        """Where each file waits, by its path."""

    async def run(self, contents: AsyncIterator[bytes], progress: OnProgress | None) -> None:
        """Save the entries. `contents` has the bytes of all files, one file after another."""
        with _naming_errors(self._folder):
            await asyncio.to_thread(self._prepare)
            staging = tempfile.TemporaryDirectory(prefix=".perdure-", dir=self._folder)
            try:
                await self._fetch(staging.name, contents, progress)
                await asyncio.to_thread(self._finish)
            finally:
                await asyncio.to_thread(staging.cleanup)

    def _prepare(self) -> None:
        paths = [entry.path for entry in self._entries]
        with invalid_input("download"):
            check_layout(paths, {entry.path for entry in self._entries if entry.kind == "folder"})
            for path in paths if os.sep != "/" else ():
                if ":" in path or PurePath(path).parts != tuple(path.split("/")):
                    raise ValueError(f"this system has no name for {path!r}")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._survey()

    async def _fetch(
        self, staging: str, contents: AsyncIterator[bytes], progress: OnProgress | None
    ) -> None:
        done, total = 0, sum(file.size for file in self._files)
        parts = self._parts(staging)
        await asyncio.to_thread(parts.send, None)
        try:
            async for piece in contents:
                await asyncio.to_thread(parts.send, piece)
                done += len(piece)
                if progress:
                    progress(done, total)
        finally:
            with suppress(ValueError):  # After a cancel, the thread may still be writing.
                parts.close()
        if done != total:
            raise PerdureError("not_found", "the workspace was deleted during its download")

    def _parts(self, staging: str) -> Generator[None, bytes | None, None]:
        """Cut the bytes that are sent to this generator into the files."""
        left = memoryview(b"")
        for number, file in enumerate(self._files):
            self._staged[file.path] = name = os.path.join(staging, str(number))
            with open(name, "xb") as target:
                missing = file.size
                while missing:
                    left = left or memoryview((yield) or b"")
                    count = target.write(left[:missing])
                    left, missing = left[count:], missing - count
            os.chmod(name, file.mode & 0o777)
        while True:
            yield

    def _survey(self) -> tuple[list[WorkspaceEntry], list[str]]:
        """Return the entries to make, and what must make way. Raises if that may not be removed."""
        wanted, in_the_way, kept = [], [], {""}
        for entry in self._entries:
            target = os.path.join(self._folder, entry.path)
            # What lies behind a link is no part of the folder, so it is never even looked at.
            is_there = entry.path.rpartition("/")[0] in kept and os.path.lexists(target)
            if is_there and self._is_same(entry, target):
                kept.add(entry.path)
                continue
            wanted.append(entry)
            in_the_way += [target] if is_there else []
        if full := [path for path in in_the_way if _is_folder(path) and os.listdir(path)]:
            raise _refusal(full, "the workspace has a file where you have a folder", "move it")
        if in_the_way and not self._overwrite:
            advice = "choose an empty folder, or pass overwrite=True or --overwrite"
            raise _refusal(in_the_way, "the download would replace your own files", advice)
        return wanted, in_the_way

    def _is_same(self, entry: WorkspaceEntry, target: str) -> bool:
        """Compare what is there with an entry. A file's content counts once it has been fetched."""
        found = os.lstat(target)
        if entry.kind == "folder":
            return stat.S_ISDIR(found.st_mode)
        if entry.kind == "link":
            return stat.S_ISLNK(found.st_mode) and os.readlink(target) == entry.link
        if not stat.S_ISREG(found.st_mode) or found.st_size != entry.size:
            return False
        if not (staged := self._staged.get(entry.path)):
            return True
        is_same_mode = os.stat(staged).st_mode & 0o100 == found.st_mode & 0o100
        return is_same_mode and filecmp.cmp(staged, target, shallow=False)

    def _finish(self) -> None:
        wanted, in_the_way = self._survey()
        for path in in_the_way:
            (os.rmdir if _is_folder(path) else os.unlink)(path)
        targets = [(entry, os.path.join(self._folder, entry.path)) for entry in wanted]
        for entry, target in sorted(targets, key=lambda pair: pair[0].kind == "link"):
            if os.path.lexists(target):  # A file system can take two names for the same.
                raise FileExistsError(errno.EEXIST, "another entry has the same name here", target)
            if entry.kind == "folder":
                os.mkdir(target)
            elif entry.kind == "file":
                shutil.move(self._staged[entry.path], target)
            else:
                os.symlink(entry.link or "", target)
        for entry, target in reversed(targets):
            if entry.kind == "folder":
                os.chmod(target, entry.mode & 0o777)


def _is_folder(path: str) -> bool:
    return stat.S_ISDIR(os.lstat(path).st_mode)


def _refusal(paths: Sequence[str], problem: str, advice: str) -> PerdureError:
    named = ", ".join(map(repr, paths[:CLASHES_NAMED]))
    more = f" and {len(paths) - CLASHES_NAMED:,} more" if len(paths) > CLASHES_NAMED else ""
    return PerdureError("invalid_input", f"{problem}: {named}{more}; nothing was saved: {advice}")


@contextmanager
def _naming_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        path = error.filename2 or error.filename or folder
        raise PerdureError("invalid_input", f"can't save {path}: {error.strerror}") from None
