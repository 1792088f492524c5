"""How large a workspace may be."""

from dataclasses import dataclass

from perdure.protocol.errors import PerdureError

MAX_DEPTH = 128
"""How deep folders may be nested."""


class WorkspaceFull(PerdureError):
    """Files were not saved, because they exceed a limit. The message is meant for a model too."""

    def __init__(self, excess: str) -> None:
        super().__init__("workspace_full", f"the workspace would have {excess}")


@dataclass(frozen=True)
class SnapshotLimits:
    """The most that one snapshot holds. Folders and links count as files, and holes as bytes."""

    max_files: int = 500_000
    max_bytes: int = 10_000_000_000

    def check(self, files: int, size: int, depth: int = 0) -> None:
        if files > self.max_files:
            raise WorkspaceFull(f"more than its limit of {self.max_files:,} files and folders")
        if size > self.max_bytes:
            raise WorkspaceFull(f"more than its limit of {self.max_bytes:,} bytes")
        if depth > MAX_DEPTH:
            raise WorkspaceFull(f"folders that are nested deeper than its limit of {MAX_DEPTH}")


DEFAULT_LIMITS = SnapshotLimits()
