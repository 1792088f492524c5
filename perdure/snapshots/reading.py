"""A run's workspace as its readers see it: which snapshot a step has left, and what that holds."""

import os
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import takewhile
from typing import TypeVar

from perdure.protocol import marks
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message, workspace_after
from perdure.protocol.workspace_entries import MAX_LINKS, WORKSPACE, WorkspaceEntry, WorkspaceState
from perdure.snapshots import diff, merging
from perdure.snapshots.merging import FileChange
from perdure.store.calls import select_steps
from perdure.store.forks import length_after_step
from perdure.store.store import Store
from perdure.store.transcripts import Transcript
from perdure.store.trees import PackCache, Packs, Piece, TreeEntry

T = TypeVar("T")

PART_BYTES = 280_000
"""The size of the parts in which contents are read. In base64, one fits a reader's page."""
BATCH_BYTES = 2_000_000
"""How much is read in one trip to a thread."""
MAX_PATCHED_BYTES = 64_000_000
"""A patch needs both versions of a file in memory."""


async def state_of(
    store: Store, conversation: str, run: str, step: int | None, since: int | None
) -> WorkspaceState:
    """Find a run's workspace after `step`, with the base that `since` or callers' files make."""
    head = await store.transcripts.head_of(conversation, run)
    transcript = await store.transcripts.load(conversation, head, whole=True)
    has_begun = transcript.has_run(run)
    end, start = _length_at(transcript, run, step), 0
    if since is not None:
        start = _length_at(transcript, run, since)
    # The cached transcript grows with its run, so the messages are copied before the next wait.
    messages = transcript.messages[:end]
    if end == transcript.length and messages:
        messages += await _unlinked_results(store, conversation, messages[-1])
        start = len(messages) if start == end else start
    uploads = (marks.UPLOADED.of(message) for message in messages[start:] if message.input_id)
    base = [root for root in (workspace_after(messages[:start]), *uploads) if root]
    return WorkspaceState(root=workspace_after(messages), base=base, has_begun=has_begun)


def _length_at(transcript: Transcript, run: str, step: int | None) -> int:
    if step is None:
        return transcript.length
    if step > (made := transcript.steps[-1] if transcript.has_run(run) else 0):
        raise PerdureError("invalid_input", f"the run has only {made} steps, so no step {step}")
    return length_after_step(transcript, step) if made else transcript.length


async def _unlinked_results(store: Store, conversation: str, last: Message) -> list[Message]:
    """Read the results of a message's calls, which join the transcript only with the next step."""
    names = [f"{last.message_id}-{index}" for index in range(len(last.calls))]
    if not names:
        return []
    rows = await store.database.read(partial(select_steps, conversation=conversation, names=names))
    results = {row.name: row.result for row in rows if row.result}
    load = partial(store.bodies.load, Message, with_files=False)
    return [await load(results[name]) for name in names if name in results]


class StoredWorkspace:
    """Reads one state of a conversation's workspace. The methods are those of `RunReader`."""

    def __init__(self, store: Store, conversation: str, state: WorkspaceState) -> None:
        self._trees, self._conversation, self._state = store.trees, conversation, state
        self._cache = PackCache()

    async def entries(self, path: str) -> list[WorkspaceEntry]:
        return await self._run(lambda packs: [_shown(*each) for each in self._walk(packs, path)])

    async def contents(self, path: str, after: int) -> AsyncGenerator[bytes, None]:
        """Yield the parts past this many. Only the last is shorter than `PART_BYTES`."""

        def plan(packs: Packs) -> list[list[Piece]]:
            files = (entry for _, entry in self._walk(packs, path) if entry.kind == "file")
            pieces = _skip((piece for file in files for piece in file.pieces), after * PART_BYTES)
            return list(_batches(pieces, lambda piece: piece.length))

        left = b""
        for batch in await self._run(plan):
            left += await self._run(partial(_read, pieces=batch))
            whole = len(left) - len(left) % PART_BYTES
            for start in range(0, whole, PART_BYTES):
                yield left[start : start + PART_BYTES]
            left = left[whole:]
        if left:
            yield left

    async def patch(self, path: str, after: int) -> AsyncGenerator[str, None]:
        """Yield the patches of the changed files past this many."""

        def plan(packs: Packs) -> list[list[FileChange]]:
            layers, new = [*map(packs.top, self._state.base)], packs.top(self._state.root)
            found = filter(None, map(_for_git, _changes(packs, layers, new, "", path)))
            return list(_batches([*found][after:], _size_of))

        for batch in await self._run(plan):
            for text in await self._run(partial(_patches, changes=batch)):
                yield text

    def _walk(self, packs: Packs, path: str) -> Iterator[tuple[str, TreeEntry]]:
        """Yield what a path leads to, under that path, and all that is below it."""
        found = _resolve(packs, packs.top(self._state.root), path)
        if path:
            yield path, found
        yield from merging.walk(packs, found, path)

    async def _run(self, work: Callable[[Packs], T]) -> T:
        return await self._trees.run(self._conversation, work, self._cache)


def _resolve(packs: Packs, top: TreeEntry, path: str) -> TreeEntry:
    """Find the file or the folder at a path, following the links that stay in the workspace."""
    trail, waiting, links = [top], path.split("/")[::-1], 0
    while waiting:
        if (name := waiting.pop()) in ("", "."):
            continue
        if name == "..":
            trail.pop()
        elif not (entry := packs.listing(trail[-1]).get(name)):
            raise PerdureError("not_found", f"the workspace has no {path!r}")
        elif entry.kind != "link":
            trail.append(entry)
        elif (links := links + 1) > MAX_LINKS:
            raise PerdureError("invalid_input", f"the links at {path!r} lead in a circle")
        elif f"{entry.target}/".startswith(f"{WORKSPACE}/"):
            del trail[1:]
            waiting += entry.target.removeprefix(WORKSPACE).split("/")[::-1]
        elif entry.target.startswith("/"):
            trail.clear()
        else:
            waiting += entry.target.split("/")[::-1]
        if not trail:
            raise PerdureError("invalid_input", f"a link at {path!r} leads out of the workspace")
    return trail[-1]


def _shown(path: str, entry: TreeEntry) -> WorkspaceEntry:
    size = entry.size if entry.kind == "file" else 0
    return WorkspaceEntry(path, entry.kind, size, entry.mode, entry.target or None)


def _skip(pieces: Iterable[Piece], count: int) -> Iterator[Piece]:
    """Leave out this many bytes at the start."""
    for piece in pieces:
        if count < piece.length:
            yield piece._replace(offset=piece.offset + count, length=piece.length - count)
        count = max(count - piece.length, 0)


def _batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    batch: list[T] = []
    size = 0
    for item in items:
        batch.append(item)
        if (size := size + size_of(item)) >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read(packs: Packs, pieces: Sequence[Piece]) -> bytes:
    packs.expect(pieces)
    return b"".join([bytes(packs.read(piece)) for piece in pieces])


def _changes(
    packs: Packs, layers: Sequence[TreeEntry], new: TreeEntry | None, path: str, within: str
) -> Iterator[FileChange]:
    """Compare `new` with the layers as they would be if each were laid over those before it.

    `within` is the rest of the path to which the comparison is limited.
    """
    folders = list(takewhile(lambda layer: layer.kind == "folder", reversed(layers)))[::-1]
    if len(folders) < 2 and not within:
        yield from merging.changes(packs, layers[-1] if layers else None, new, path)
        return
    if not within:
        yield FileChange(path, None, new)
    listings, after = [*map(packs.listing, folders)], packs.listing(new)
    wanted, _, rest = within.partition("/")
    for name in [wanted] if wanted else sorted(set(after).union(*listings)):
        below = [listing[name] for listing in listings if name in listing]
        yield from _changes(packs, below, after.get(name), merging.join(path, name), rest)


def _for_git(change: FileChange) -> FileChange | None:
    """Reduce a change to what a patch can hold, which is neither folders nor git's own files."""
    old, new = (
        entry
        if entry
        and entry.kind != "folder"
        and diff.can_patch(change.path, is_link=entry.kind == "link")
        else None
        for entry in (change.old, change.new)
    )
    if any(entry and entry.size > MAX_PATCHED_BYTES for entry in (old, new)):
        reason = f"{change.path!r} has changed, and is over the {MAX_PATCHED_BYTES:,} bytes that"
        advice = "download the workspace, or limit the diff to a path"
        raise PerdureError("too_large", f"{reason} a patch takes of one file; {advice}")
    return FileChange(change.path, old, new) if old or new else None


def _size_of(change: FileChange) -> int:
    return sum(entry.size for entry in (change.old, change.new) if entry)


def _patches(packs: Packs, changes: Iterable[FileChange]) -> list[str]:
    def version(entry: TreeEntry | None) -> diff.Version | None:
        if entry is None:
            return None
        is_link = entry.kind == "link"
        data = os.fsencode(entry.target) if is_link else _read(packs, entry.pieces)
        return diff.Version(diff.git_mode(entry.mode, is_link=is_link), data)

    return [diff.file_patch(path, version(old), version(new)) for path, old, new in changes]
