"""The tools with which a model reads, writes and searches the files of its workspace."""

import errno
import os
import stat
import tempfile
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field

from perdure.agents.context import ToolContext
from perdure.agents.patterns import MAX_PATTERN_LENGTH
from perdure.agents.workspace.masks import Masks, mask_excerpt
from perdure.agents.workspace.paths import Location, ModelPath, NewFilePath, Reach, printable
from perdure.agents.workspace.search import LineSearch, Walk, listing
from perdure.agents.workspace.text import (
    HEAD_BYTES,
    MAX_EDITED_BYTES,
    as_text,
    encoding_of,
    page,
    replaced,
)
from perdure.protocol.content import Content
from perdure.protocol.tool_errors import ToolError

MAX_IMAGE_BYTES = 3_750_000
"""In base64 this is the 5 MB that the strictest provider takes."""
MAX_PDF_BYTES = 10_000_000
_SIGNATURES = {
    b"\x89PNG\r\n\x1a\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"%PDF-": "application/pdf",
}

Pattern = Annotated[str, Field(max_length=MAX_PATTERN_LENGTH)]


class FileTools:
    """The functions of the file tools. Their docstrings are what the model is told."""

    def __init__(self, skills: Mapping[str, Path], masks: Masks, *, has_approval: bool) -> None:
        self._skills, self._masks, self._has_approval = skills, masks, has_approval

    def read_file(
        self,
        ctx: ToolContext,
        path: ModelPath,
        offset: int = 1,
        limit: Annotated[int, Field(ge=1)] = 2000,
        column: Annotated[int, Field(ge=1)] = 1,
    ) -> str | list[str | Content]:
        """Read a text file, with a number and a tab before each line, or see an image or a PDF.

        Args:
            path: The file, such as src/app.py.
            offset: The first line to read, from 1. A negative number counts from the end.
            limit: How many lines to read at most.
            column: The character at which to start in the first line, if that was cut.
        """
        with self._at(ctx, path) as found, found.open() as file:
            head, size = file.read(HEAD_BYTES), os.fstat(file.fileno()).st_size
            if media_type := _media_type(head):
                return _media(file, path, media_type, size)
            if not (encoding := encoding_of(head)):
                return f"[{path} is a binary file of {size} bytes. Inspect it with a command.]"
            with as_text(file, encoding) as text:
                return mask_excerpt(page(text, offset, limit, column), self._masks)

    def write_file(self, ctx: ToolContext, path: NewFilePath, content: str) -> str:
        """Create a text file and its folders, or replace all that a file holds.

        To change a part of a file, use edit_file.

        Args:
            path: The file, such as src/app.py.
            content: Its whole text.
        """
        with self._at(ctx, path, writes=True) as found:
            if found.real.is_dir():
                raise OSError(errno.EISDIR, "It names a folder, not a file")
            verb = "Replaced" if found.real.exists() else "Created"
            _write(found, data := content.encode(errors="replace"))
        return f"{verb} {path} ({len(data)} bytes)."

    def edit_file(
        self, ctx: ToolContext, path: ModelPath, old: str, new: str, replace_all: bool = False
    ) -> str:
        """Replace a passage of a text file.

        Args:
            path: The file, such as src/app.py.
            old: The exact text to replace, with its indentation and without line numbers. It
                must match once, so include enough of the lines around the change.
            new: The text to put in its place.
            replace_all: Whether to replace every match.
        """
        with self._at(ctx, path, writes=True) as found:
            with found.open() as file:
                data = file.read(MAX_EDITED_BYTES + 1)
            if len(data) > MAX_EDITED_BYTES:
                raise ToolError(
                    f"{path} has over {MAX_EDITED_BYTES} bytes. Edit it with a command."
                )
            if not (encoding := encoding_of(data[:HEAD_BYTES])):
                raise ToolError(f"{path} is a binary file. Change it with a command.")
            try:
                text = data.decode(encoding, "surrogateescape")
                mark = "\ufeff" * text.startswith("\ufeff")
                text, report = replaced(text.removeprefix(mark), old, new, everywhere=replace_all)
                _write(found, (mark + text).encode(encoding, "surrogateescape"))
            except UnicodeError:
                raise ToolError(f"{path} is not valid {encoding} text.") from None
            except ToolError as mismatch:
                raise ToolError(mask_excerpt(str(mismatch), self._masks)) from None
        return mask_excerpt(report, self._masks)

    def list_files(
        self,
        ctx: ToolContext,
        path: ModelPath = ".",
        pattern: Pattern | None = None,
        depth: Annotated[int, Field(ge=1)] | None = None,
        offset: Annotated[int, Field(ge=0)] = 0,
        include_ignored: bool = False,
    ) -> str:
        """List the files in a folder and below it, or find files by name.

        Args:
            path: The folder.
            pattern: A glob such as *.py or src/**/*.{ts,tsx}. Without a slash it matches names at
                any depth.
            depth: How many levels to list. All by default.
            offset: How many entries to skip, to go on with a list that was cut.
            include_ignored: Whether to enter .git, dependencies, caches and what git ignores.
        """
        with self._at(ctx, path) as found:
            if found.real.is_file():
                return printable(path)
            return listing(Walk(found, pattern, include_ignored=include_ignored), depth, offset)

    def search_files(
        self,
        ctx: ToolContext,
        pattern: Annotated[Pattern, Field(min_length=1)],
        path: ModelPath = ".",
        glob: Pattern | None = None,
        ignore_case: bool = False,
        context: Annotated[int, Field(ge=0, le=50)] = 0,
        names_only: bool = False,
        include_ignored: bool = False,
    ) -> str:
        """Search the text of files, and list the lines that match as path:line:text.

        Args:
            pattern: A regular expression.
            path: The folder or the file to search.
            glob: Which files to search, such as *.py or src/**/*.{ts,tsx}. !*.md leaves those out.
            ignore_case: Whether upper and lower case match each other.
            context: How many lines to show before and after each match.
            names_only: Whether to list only the files that have a match.
            include_ignored: Whether to search .git, dependencies, caches and what git ignores.
        """
        with self._at(ctx, path) as found:
            walk = Walk(found, glob, include_ignored=include_ignored)
            search = LineSearch(walk, pattern, ignore_case=ignore_case, context=context)
            return mask_excerpt(search.report(names_only=names_only), self._masks)

    def share_file(self, ctx: ToolContext, path: ModelPath) -> str:
        """Give the user a file as it is now, such as a report or a chart that they asked for.

        Args:
            path: The file. To give a folder, make an archive of it first.
        """
        with self._at(ctx, path) as found, found.open():
            ctx.attach(found.real)
        return f"The user now has {path}."

    def _at(
        self, ctx: ToolContext, path: str, *, writes: bool = False
    ) -> AbstractContextManager[Location]:
        reach = Reach(ctx.workspace, self._skills)
        return reach.at(path, writes=writes, is_exact=self._has_approval)


def _media_type(head: bytes) -> str | None:
    """The type that a file's first bytes show. A provider refuses one that its name gets wrong."""
    if head[:4] == b"RIFF" and head[8:12] == b"WEBP":
        return "image/webp"
    return next((kind for start, kind in _SIGNATURES.items() if head.startswith(start)), None)


def _media(file: BinaryIO, path: str, media_type: str, size: int) -> list[str | Content]:
    limit = MAX_IMAGE_BYTES if media_type.startswith("image/") else MAX_PDF_BYTES
    if size > limit:
        raise ToolError(
            f"{path} ({media_type}) has {size} bytes, and at most {limit} can be shown. "
            "Make a smaller copy with a command, and read that."
        )
    file.seek(0)
    content = Content.from_data(file.read(), media_type, name=Path(path).name)
    return [f"{path} ({media_type}, {size} bytes)", content]


def _write(found: Location, data: bytes) -> None:
    """Replace a file whole or not at all. No mode depends on the worker's umask."""
    folder = found.top
    for name in found.parts[:-1]:
        folder /= name
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)
    mode = stat.S_IMODE(found.real.lstat().st_mode) if found.real.exists() else 0o644
    descriptor, temporary = tempfile.mkstemp(dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            os.fchmod(descriptor, mode)
        os.replace(temporary, found.real)
    except BaseException:
        os.unlink(temporary)
        raise
