"""The folders in which a worker's tools work. They are only a cache of snapshots.

Each worker has a folder of its own below one that only its user can enter, and holds a lock on it.
So any worker can tell, and remove, what a dead one has left. What a folder holds is known only in
memory, and nothing on the disk is trusted after a restart.
"""

import asyncio
import os
import secrets
import stat
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from contextvars import Context
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from perdure.log import log
from perdure.protocol.errors import PerdureError
from perdure.snapshots.disk import FolderIndex, Restorer, Scanner, opened, remove
from perdure.snapshots.limits import DEFAULT_LIMITS, SnapshotLimits, WorkspaceFull
from perdure.store.bodies import Body
from perdure.store.database import StoreError
from perdure.store.store import Store
from perdure.store.trees import EMPTY, Packs, PackWriter, Saved, TreeEntry, Trees
from perdure.timings import TIMINGS
from perdure.variables import variable

MAX_FOLDERS = 256
CACHE_LIMITS = SnapshotLimits(max_files=1_000_000, max_bytes=20_000_000_000)
"""Beyond these, the folders that no call is using are removed, the least recently used first."""
COARSEST_CLOCK = 2.0
"""The longest tick of a file system's clock, in seconds."""
_OWN_PREFIX = "worker-"


class Folder:
    """A snapshot on the disk, at `path`."""

    def __init__(self, trees: Trees, conversation: str, path: Path) -> None:
        self.path = path
        self.conversation = conversation
        self.root: str | None = None
        """The snapshot that it holds, or that it is being made to hold."""
        self.index = FolderIndex()
        self.users = 0
        self.is_shared = False
        """Whether its users only read."""
        self.is_known = True
        """False from when a call may write to it until it has been saved, and after a failure."""
        self.needs_check = False
        """Whether a call that claims only to read has had it."""
        self.used_at = time.monotonic()
        self.idle = asyncio.Event()
        self._trees = trees
        self._lock = asyncio.Lock()
        self._is_ready = False
        self._indexed_at = 0
        self._changed_at = 0

    async def save(self, limits: SnapshotLimits = DEFAULT_LIMITS) -> Saved:
        """Take a snapshot, after which the call must write no more.

        The root stays the same if nothing has changed. Raises WorkspaceFull beyond the limits.
        """
        with _disk_errors():
            saved = await self._trees.run(self.conversation, partial(self._save, limits=limits))
        self.root, self.is_known = saved.root, True
        return saved

    def discard(self) -> None:
        """Have the folder removed once its calls have left it, even if it was saved."""
        self.is_known = False

    def take(self, root: str | None, *, shared: bool) -> None:
        if not self.users:
            self.root, self.is_shared, self._is_ready = root, shared, False
            self.idle.clear()
        self.users += 1

    async def prepare(self) -> None:
        """Make the folder hold its root, unless another reader has done that."""
        async with self._lock:
            if not self._is_ready:
                is_known, self.is_known = self.is_known, False
                with _disk_errors():
                    await self._trees.run(self.conversation, partial(self._restore, keep=is_known))
                self._is_ready, self.is_known = True, self.is_shared

    def _restore(self, packs: Packs, *, keep: bool) -> None:
        top = packs.top(self.root)  # This also proves that the conversation holds the root.
        if not (keep and self._is_intact(packs, top)):
            remove(str(self.path))
            self.path.mkdir(mode=0o700)
            self.index, self.needs_check = FolderIndex(), False
        if top != self.index.entry:
            with opened(self.path, follow=False) as fd:
                Restorer(packs, fd).restore(self.index, top)
            self._note_time()
        # A write within the same tick of the clock would leave a file's stamp as it is.
        deadline = time.monotonic() + COARSEST_CLOCK
        while self._now() <= self._indexed_at and time.monotonic() < deadline:
            time.sleep(0.001)

    def _is_intact(self, packs: Packs, top: TreeEntry) -> bool:
        """Whether the index is still right, as far as there is a reason to look."""
        try:
            if self.path.lstat().st_ctime_ns != self._changed_at:
                return False
            if not self.needs_check or (self.is_shared and top == self.index.entry):
                return True
            self.needs_check = False
            # A tool that claims only to read may have written, which must not reach a snapshot.
            scanner = Scanner(packs.job, CACHE_LIMITS, owns=True)
            with opened(self.path, follow=False) as fd:
                return not scanner.compare(fd, self.index, EMPTY.mode)
        except (OSError, WorkspaceFull):
            return False

    def _save(self, packs: Packs, limits: SnapshotLimits) -> Saved:
        scanner, index = Scanner(packs.job, limits, owns=True), self.index
        if stat.S_ISDIR(mode := self.path.lstat().st_mode) and stat.S_IMODE(mode) != 0o700:
            self.path.chmod(0o700)
        with opened(self.path, follow=False) as fd, PackWriter(packs, index.pieces) as writer:
            if difference := scanner.compare(fd, index, EMPTY.mode):
                index = scanner.save(fd, index, difference, writer)
            if self.root and index.entry == self.index.entry:
                saved = Saved(self.root, Body(b""))
            else:
                saved = writer.finish(index.entry or EMPTY)
        # A save that has failed is repeated, and must not find its lost pieces in the index.
        self.index = index
        self._note_time()
        return saved

    def _note_time(self) -> None:
        self._changed_at, self._indexed_at = self.path.lstat().st_ctime_ns, self._now()

    def _now(self) -> int:
        """Read the file system's own clock."""
        os.utime(self.path.parent)
        return self.path.parent.stat().st_ctime_ns


class FolderCache:
    """A worker's folders. It touches the disk only once it is started or used, and must be closed.

    A folder whose snapshot has left the store, by erasure or pruning, is removed within seconds.
    """

    def __init__(self, store: Store, location: Path | None = None) -> None:
        self._trees = store.trees
        self._location = location
        self._home: _Home | None = None
        self._folders: list[Folder] = []
        self._starting = asyncio.Lock()
        self._sweeper: asyncio.Task[None] | None = None
        self._removals: set[asyncio.Task[None]] = set()

    async def start(self) -> Path:
        """Make and return the worker's own folder, and begin to remove what dead ones have left."""
        async with self._starting:
            if not (self._home and self._home.path.is_dir()):
                lost = self._home
                with _disk_errors():
                    self._home = await asyncio.to_thread(_Home, self._location)
                if lost:
                    lost.close()
            if not self._sweeper:
                self._sweeper = asyncio.create_task(self._keep_sweeping(), context=Context())
            return self._home.path

    async def close(self) -> None:
        """Remove all of the worker's folders."""
        if sweeper := self._sweeper:
            sweeper.cancel()
            await asyncio.wait([sweeper, *self._removals])
        home, self._home, self._sweeper, self._folders = self._home, None, None, []
        if home:
            await asyncio.to_thread(home.close)

    @asynccontextmanager
    async def folder(
        self, conversation: str, root: str | None, *, read_only: bool = False, trusted: bool = False
    ) -> AsyncIterator[Folder]:
        """Lend a folder that holds a snapshot. Calls that only read can share one.

        Any other call has it alone. If that leaves without `save`, the folder is removed and its
        path is never used again, since a thread of the call may still write there. Unless a
        reader is `trusted` to write nothing, the next call that writes first checks the folder.
        """
        folder = await self._take(conversation, root, read_only)
        try:
            await folder.prepare()
            folder.needs_check |= read_only and not trusted
            self._trim()
            yield folder
        finally:
            folder.users -= 1
            folder.used_at = time.monotonic()
            if not folder.users:
                folder.idle.set()
                if not folder.is_known:
                    self._drop(folder)
                self._trim()

    async def sweep(self) -> None:
        """Remove the folders of dead workers, of erased snapshots, and those long unused."""
        if (home := self._home) and home.path.is_dir():
            await asyncio.to_thread(home.remove_strays, self._paths)
        for folder in [f for f in self._folders if not f.users]:
            if time.monotonic() - folder.used_at > TIMINGS.keep_folder:
                self._drop(folder)
        if idle := {folder: folder.root for folder in self._folders if not folder.users}:
            held = await self._trees.held({root for root in idle.values() if root})
            for folder, root in idle.items():
                if (folder.conversation, root) not in held and folder.root == root:
                    self._drop(folder)
        if self._removals:
            await asyncio.wait(self._removals)

    def _paths(self) -> list[Path]:
        # Another thread calls this, so it must not iterate over the list itself.
        return [folder.path for folder in self._folders.copy()]

    async def _keep_sweeping(self) -> None:
        while True:
            try:
                await self.sweep()
            except StoreError:
                pass  # The worker's steps report that.
            except Exception as error:
                log.warning("the workspaces' folders could not be swept", error=error)
            await asyncio.sleep(TIMINGS.folder_sweep)

    async def _take(self, conversation: str, root: str | None, read_only: bool) -> Folder:
        home = await self.start()
        folder = self._choose(conversation, root, read_only)
        read = (f for f in self._folders if f.conversation == conversation and f.is_shared)
        if not folder and (busy := next(read, None)):
            # Most reads end much sooner than a second folder could be written.
            with suppress(TimeoutError):
                await asyncio.wait_for(busy.idle.wait(), TIMINGS.folder_patience)
            folder = self._choose(conversation, root, read_only)
        if not folder:
            folder = Folder(self._trees, conversation, home / secrets.token_hex(8))
            self._folders.append(folder)
        folder.take(root, shared=read_only)
        return folder

    def _choose(self, conversation: str, root: str | None, read_only: bool) -> Folder | None:
        home = self._home and self._home.path
        usable = [
            folder
            for folder in self._folders
            if folder.conversation == conversation and folder.path.parent == home
            if not folder.users or (read_only and folder.is_shared and folder.root == root)
        ]
        return max(usable, key=lambda folder: (folder.root == root, folder.used_at), default=None)

    def _trim(self) -> None:
        while idle := [folder for folder in self._folders if not folder.users]:
            tops = [folder.index.entry or EMPTY for folder in self._folders]
            if (
                len(tops) <= MAX_FOLDERS
                and sum(top.below for top in tops) <= CACHE_LIMITS.max_files
                and sum(top.size for top in tops) <= CACHE_LIMITS.max_bytes
            ):
                return
            self._drop(min(idle, key=lambda folder: folder.used_at))

    def _drop(self, folder: Folder) -> None:
        if folder in self._folders and not folder.users:
            self._folders.remove(folder)
            removal = asyncio.create_task(asyncio.to_thread(_try_to_remove, folder.path))
            self._removals.add(removal)
            removal.add_done_callback(self._removals.discard)


class _Home:
    """A worker's own folder, which is locked for as long as the worker lives."""

    def __init__(self, location: Path | None) -> None:
        shared = _shared_folder(location)
        # This lock keeps others from finding the new folder before it has its own.
        with opened(shared, follow=False) as fd:
            _lock(fd, wait=True)
            self.path = Path(tempfile.mkdtemp(prefix=_OWN_PREFIX, dir=shared))
            self._fd = os.open(self.path, os.O_RDONLY)
            _lock(self._fd, wait=True)

    def close(self) -> None:
        _try_to_remove(self.path)
        os.close(self._fd)

    def remove_strays(self, in_use: Callable[[], list[Path]]) -> None:
        """Remove dead workers' folders, and what abandoned calls have written into this one."""
        with opened(self.path.parent, follow=False) as fd:
            _lock(fd, wait=True)
            others = set(self.path.parent.glob(f"{_OWN_PREFIX}*")) - {self.path}
        for other in others:
            with suppress(OSError), opened(other, follow=False) as fd:
                _lock(fd, wait=False)
                remove(str(other))
        # A folder is in use before it is made, so the disk must be asked first.
        found = set(self.path.iterdir())
        for stray in found.difference(in_use()):
            _try_to_remove(stray)


def _lock(fd: int, *, wait: bool) -> None:
    import fcntl  # Windows lacks it, and runs agents without a workspace.

    fcntl.flock(fd, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


def _shared_folder(location: Path | None) -> Path:
    """Return the folder for all of this user's workers, which nobody else can enter."""
    name = f"perdure-workspaces-{os.getuid()}"
    chosen = location or variable("PERDURE_WORKSPACE_CACHE")
    shared = Path(chosen or user_cache_path()).expanduser().resolve() / name
    try:
        shared.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        if chosen:
            raise
        # A container's user often has no home.
        (shared := Path(tempfile.gettempdir()).resolve() / name).mkdir(mode=0o700, exist_ok=True)
    status = shared.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid():
        raise PermissionError(f"{shared} is a link, or belongs to another user")
    shared.chmod(0o700)
    return shared


def _try_to_remove(path: Path) -> None:
    with suppress(OSError):  # The next sweep tries again.
        remove(str(path))


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = f"the worker's folder for the workspace can't be used: {error}"
        raise PerdureError("workspace_unavailable", problem) from error
