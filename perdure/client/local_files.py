"""A caller's `files=`: finding them on its disk, and sending them along with input."""

import asyncio
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from perdure.protocol.errors import PerdureError, invalid_input
from perdure.protocol.sent_files import Files, SentFile, SentFiles, check_layout, content_bytes
from perdure.protocol.values import clean_text, preview
from perdure.protocol.workspace_entries import OnProgress
from perdure.store.store import Store

Source = bytes | Path | SentFile
ENTRY_BYTES = 40
"""About what JSON needs for an entry, beside its path and its content."""


class LocalFiles(dict[str, Any]):
    """The `Source` of each path. A folder is taken whole, and the path "" is the workspace."""

    progress: OnProgress | None = None

    @classmethod
    def of(cls, files: Files) -> Self:
        """Check the files without reading them. A mistake is an `invalid_input` that names it."""
        if isinstance(files, cls):
            return files
        with invalid_input("files"):
            if isinstance(files, str | os.PathLike) and (path := _existing(files)).is_dir():
                return cls({"": path})
            pairs = list(_pairs(files))
            folders = {path for path, source in pairs if getattr(source, "folder", None)}
            paths = check_layout((path for path, _ in pairs), folders)
        return cls({path: source for path, (_, source) in zip(paths, pairs, strict=True)})

    async def save(self, store: Store, conversation: str, *, goes_on: bool) -> SentFiles:
        """Save the files as a snapshot. One for a conversation that `goes_on` has only the news."""
        from perdure.snapshots.reading import state_of  # Most clients never send files.
        from perdure.snapshots.snapshots import Snapshots

        base = None
        if goes_on and (latest := await store.runs(conversation, 1)):
            base = (await state_of(store, conversation, latest[0][0], None, None)).root
        save = Snapshots(store, conversation).save
        return SentFiles(root=await save(self, base=base, creates=True, progress=self.progress))

    def inline(self, max_bytes: int, advice: str) -> SentFiles:
        """Read the files into a form that JSON can carry. If it can't, the error has the advice."""
        files: dict[str, SentFile] = {}
        with invalid_input("files"), naming_unreadable():
            for path, source in self._walk():
                max_bytes -= ENTRY_BYTES + len(path) + _size(source)
                if max_bytes < 0:
                    raise ValueError(f"they are too large to go through Temporal; {advice}")
                is_link = isinstance(source, Path) and source.is_symlink()
                names = path + (os.readlink(str(source)) if is_link else "")
                if clean_text(names) != names:
                    raise ValueError(f"JSON has no spelling for the name of {path!r}; {advice}")
                files[path] = _read(source)
            return SentFiles(files=files)

    def _walk(self) -> Iterator[tuple[str, Source]]:
        """Yield each file, link and folder. Sockets and the like are left out."""
        waiting: list[tuple[str, Source]] = list(self.items())
        while waiting:
            path, source = waiting.pop()
            mode = source.lstat().st_mode if isinstance(source, Path) else stat.S_IFREG
            if isinstance(source, Path) and stat.S_ISDIR(mode):
                waiting += [(f"{path}/{each.name}".lstrip("/"), each) for each in source.iterdir()]
            if path and stat.S_IFMT(mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                yield path, source


async def find_files(files: Files | None) -> LocalFiles | None:
    """Check a caller's `files=`, if there are any."""
    return None if files is None else await asyncio.to_thread(LocalFiles.of, files)


def _pairs(files: object) -> Iterator[tuple[str, Source]]:
    if isinstance(files, Mapping):
        for path, content in files.items():
            if not isinstance(path, str | os.PathLike):
                raise ValueError(f"a mapping's keys are paths, not {type(path).__name__}")
            name = path if isinstance(path, str) else Path(path).as_posix()
            yield name, _source(name, content)
        return
    is_several = isinstance(files, Iterable) and not isinstance(files, str | bytes)
    for path in files if is_several else [files]:  # type: ignore[attr-defined]
        if not isinstance(path, str | os.PathLike):
            expected = "a path, a list of paths, or a mapping from paths to contents"
            raise ValueError(f"expected {expected}, not {type(path).__name__}")
        source = _existing(path)
        yield os.path.basename(os.path.abspath(os.path.expanduser(path))), source


def _source(name: str, content: object) -> Source:
    if isinstance(content, os.PathLike):
        return _existing(content)
    return content if isinstance(content, SentFile) else content_bytes(name, content)


def _existing(given: str | os.PathLike[str]) -> Path:
    """Find a file or a folder. A link that the caller names is followed, unlike one in a folder."""
    if not (name := os.fspath(given)):
        raise ValueError("a path is empty")
    with naming_unreadable():
        mode = os.stat(os.path.expanduser(name)).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise ValueError(f"{preview(name)!r} is neither a file nor a folder")
    return Path(name).expanduser().resolve()


def _size(source: Source) -> int:
    if isinstance(source, Path):
        found = source.lstat()
        return 0 if stat.S_ISDIR(found.st_mode) else found.st_size
    return len(source if isinstance(source, bytes) else source.data)


def _read(source: Source) -> SentFile:
    if not isinstance(source, Path):
        return SentFile.of(source) if isinstance(source, bytes) else source
    mode = source.lstat().st_mode
    if stat.S_ISLNK(mode):
        return SentFile(link=os.readlink(source))
    if stat.S_ISDIR(mode):
        return SentFile(folder=True, mode=mode & 0o777)
    return SentFile.of(source.read_bytes(), mode & 0o777)


@contextmanager
def naming_unreadable() -> Iterator[None]:
    """Report a local file that can't be read as the caller's mistake."""
    try:
        yield
    except OSError as error:
        name = preview(os.fsdecode(error.filename or ""), 1000)
        raise PerdureError(
            "invalid_input", f"files: can't read {name!r}: {error.strerror}"
        ) from None
