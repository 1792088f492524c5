"""What a caller reads of a run's workspace."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal, Self
from urllib.parse import quote, unquote

from pydantic import Field

from perdure.protocol.values import SPARSE, Wire, clean_text

EntryKind = Literal["file", "folder", "link"]
WORKSPACE = "/workspace"
"""Where a command finds the workspace, on every worker."""
MAX_LINKS = 40
"""A path that leads through more links than this counts as a loop."""

OnProgress = Callable[[int, int], object]
"""Is told how many bytes have been copied, and how many there are."""


def escape(path: str) -> str:
    """Percent-encode a path, so that JSON can carry a name that is not UTF-8."""
    return quote(path, errors="surrogateescape")


def unescape(path: str) -> str:
    return unquote(path, errors="surrogateescape")


@dataclass(frozen=True, slots=True)
class WorkspaceEntry:
    """A file, a folder or a link in a workspace. `mode` has its permissions, and `link` its target.

    A name that is not UTF-8 is spelled as `os.fsdecode` spells it.
    """

    path: str
    kind: EntryKind
    size: int
    mode: int
    link: str | None = None


class ListedEntry(Wire):
    """A workspace's entry. If it `is_escaped`, `path` and `link` are percent-encoded bytes."""

    path: str
    kind: EntryKind
    size: int
    mode: int
    link: str | None = None
    is_escaped: Annotated[bool, SPARSE] = False

    @classmethod
    def of(cls, entry: WorkspaceEntry) -> Self:
        path, link = entry.path, entry.link
        if is_escaped := any(clean_text(name) != name for name in (path, link or "")):
            path, link = escape(path), link and escape(link)
        kind, size, mode = entry.kind, entry.size, entry.mode
        return cls(path=path, kind=kind, size=size, mode=mode, link=link, is_escaped=is_escaped)

    def entry(self) -> WorkspaceEntry:
        path, link = self.path, self.link
        if self.is_escaped:
            path, link = unescape(path), link and unescape(link)
        return WorkspaceEntry(path, self.kind, self.size, self.mode, link)


class WorkspaceState(Wire):
    """A workspace at one moment, as the `root` of its snapshot. It has none before its first file.

    Laid over each other, the snapshots in `base` are what it would be without the agent's changes.
    `has_begun` says whether the run has added anything to its conversation yet.
    """

    root: str | None = None
    base: list[str] = Field(default_factory=list)
    has_begun: bool = False
