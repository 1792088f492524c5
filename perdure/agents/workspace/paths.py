"""The paths that a model writes, and the files on the worker that they stand for.

A path is resolved as the sandbox sees it, one name at a time. So a link to `/workspace/src` works,
and the worker's own system is never asked to follow a link.
"""

import difflib
import errno
import os
import posixpath
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, BinaryIO

from pydantic import AfterValidator, Field

from perdure.protocol.tool_errors import ToolError
from perdure.protocol.workspace_entries import MAX_LINKS, WORKSPACE

ROOT = PurePosixPath(WORKSPACE)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f\udc80-\udcff]")
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")


def tidy(path: str) -> str:
    """Give a path one spelling, so that an approval rule sees `x` for `./x` or `/workspace/x`."""
    if "\0" in path:
        raise ValueError("a path can't hold a NUL character")
    whole = PurePosixPath("/", posixpath.normpath(posixpath.join(ROOT, path)).lstrip("/"))
    if not path.strip("/") or whole == ROOT:
        return "."
    return str(whole.relative_to(ROOT) if whole.is_relative_to(ROOT) else whole)


def _of_a_file(path: str) -> str:
    if path.endswith("/"):
        raise ValueError("it names a folder, not a file")
    return tidy(path)


ModelPath = Annotated[str, Field(max_length=4096), AfterValidator(tidy)]
NewFilePath = Annotated[str, Field(max_length=4096), AfterValidator(_of_a_file)]


def printable(name: str) -> str:
    """Escape control characters and bytes that aren't UTF-8. The tools take such a name back."""
    return _UNPRINTABLE.sub(lambda found: f"\\x{ord(found[0]) % 256:02x}", name)


@dataclass(frozen=True)
class Location:
    """A file or a folder that the model may use, and that may not exist yet."""

    top: Path
    """The folder of the workspace, or of the skill, on the worker."""
    parts: tuple[str, ...]
    """The names that lead from there to the file. None of them is a link."""
    prefix: str
    """What the model writes before those names, which is nothing in the workspace."""

    @property
    def real(self) -> Path:
        return self.top.joinpath(*self.parts)

    @property
    def name(self) -> str:
        """The path as the model writes it without links."""
        return printable((self.prefix + "/".join(self.parts)).rstrip("/")) or "."

    def open(self) -> BinaryIO:
        """Open a regular file for reading. A pipe would block forever."""
        mode = self.real.lstat().st_mode
        if stat.S_ISDIR(mode):
            raise OSError(errno.EISDIR, "It is a folder; use list_files to see what it holds")
        if not stat.S_ISREG(mode):
            raise OSError(errno.EINVAL, "It is not a regular file")
        return open_file(self.real)


def open_file(path: str | Path) -> BinaryIO:
    return open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")


class Reach:
    """The folders that one call can use: its workspace, and the skills by the model's paths."""

    def __init__(self, folder: Path, skills: Mapping[str, Path]) -> None:
        self._folder, self._skills = folder, skills
        self._tops = {ROOT: folder} | {PurePosixPath(at): real for at, real in skills.items()}

    @contextmanager
    def at(self, path: str, *, writes: bool, is_exact: bool) -> Iterator[Location]:
        """Resolve a path, and explain the system's errors without the worker's own paths.

        One that `is_exact` must be the file's own, since an approval has seen only the path.
        """
        found = None
        try:
            found = self._resolve(path)
            if writes and found.prefix:
                raise ToolError(f"{path} belongs to a skill, and skills are read-only.")
            if is_exact and printable(path) != found.name:
                raise ToolError(f"{path} leads to {found.name}. Give that path instead.")
            yield found
        except FileNotFoundError:
            raise ToolError(f"{path} doesn't exist.{self._hint(path, found)}") from None
        except OSError as error:
            raise ToolError(f"{path}: {error.strerror}.") from None

    def _resolve(self, path: str) -> Location:
        here, pending, links = ROOT, self._names(path), 0
        while pending:
            name = pending.pop()
            here = here.parent if name == ".." else self._child(here, name)
            if (found := self._locate(here)) and found.parts and found.real.is_symlink():
                if (links := links + 1) > MAX_LINKS:
                    raise OSError(errno.ELOOP, "Its links form a loop")
                here = here.parent
                pending += self._names(os.readlink(found.real))
        if found := self._locate(here):
            return found
        how = "leads out of the workspace through a link" if links else "is outside the workspace"
        skills = " Of a skill, give a path in its own folder." if self._skills else ""
        raise ToolError(f"{path} {how}. Give a path in the workspace, such as src/app.py.{skills}")

    def _names(self, path: str) -> list[str]:
        """The names in a path, the last one first."""
        given = PurePosixPath(path)
        # Without a sandbox, a command sees the folder at its real path.
        if given.is_relative_to(self._folder):
            given = ROOT / given.relative_to(self._folder)
        return list(reversed(given.parts))

    def _child(self, folder: PurePosixPath, name: str) -> PurePosixPath:
        """Join a name to its folder, without the escapes of `printable` if that finds a file."""
        if "\\x" in name and (found := self._locate(folder)):
            raw = _ESCAPE.sub(lambda code: bytes([int(code[1], 16)]), os.fsencode(name))
            with suppress(OSError):
                if os.fsdecode(raw) in (names := os.listdir(found.real)) and name not in names:
                    return folder / os.fsdecode(raw)
        return folder / name

    def _locate(self, path: PurePosixPath) -> Location | None:
        for top in (path, *path.parents):
            if top in self._tops:
                prefix = "" if top == ROOT else f"{top}/"
                return Location(self._tops[top], path.relative_to(top).parts, prefix)
        return None

    def _hint(self, path: str, missing: Location | None) -> str:
        """Suggest what the model may have meant by a path that doesn't exist."""
        if f"/{path}".startswith(tuple(self._skills)):
            return f" Did you mean /{path}?"
        if missing is None:
            return ""
        with suppress(OSError):
            for depth, name in enumerate(missing.parts):
                known = missing.parts[:depth]
                if name not in (names := os.listdir(missing.top.joinpath(*known))):
                    for close in difflib.get_close_matches(name, names[:2000], n=1):
                        meant = "/".join([*known, close, *missing.parts[depth + 1 :]])
                        return f" Did you mean {printable(missing.prefix + meant)}?"
                    break
        return ""
