"""Files that a caller sends for a run's workspace.

They travel as a mark on one of the input's messages, so they are queued, uploaded, resent and
inherited with it. A worker lays them over the workspace when it takes that input in.
"""

import base64
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from perdure.protocol import marks
from perdure.protocol.messages import Message
from perdure.protocol.values import SPARSE, Wire, preview

LocalPath = str | PathLike[str]
Files = LocalPath | Iterable[LocalPath] | Mapping[Any, str | bytes | PathLike[str]]
"""A folder, a file, several of those, or a mapping from paths to text, bytes or a local `Path`."""

MAX_PART_BYTES = 255
MAX_PATH_BYTES = 3000
ANNOUNCEMENT = "I have put files in your workspace."
"""What the model is told of files that come without a user's message."""


def workspace_path(path: str) -> str:
    """Return a path in its one spelling. The workspace itself is the empty string."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or ".." in parts:
        raise ValueError(f"{preview(path)!r} must be a path inside the workspace, without '..'")
    if "\0" in path:
        raise ValueError(f"the path {preview(path)!r} has a NUL character")
    sizes = [len(part.encode(errors="replace")) for part in parts]
    if max(sizes, default=0) > MAX_PART_BYTES or sum(sizes) + len(sizes) > MAX_PATH_BYTES:
        raise ValueError(f"the path {preview(path)!r} is too long")
    return "/".join(parts)


def check_layout(paths: Iterable[str], folders: Collection[str] = ()) -> list[str]:
    """Return the paths in their one spelling, and refuse those that one folder can't hold together.

    `folders` are those among them that other paths may be in.
    """
    is_folder: dict[str, bool] = {}
    for given in paths:
        if not (path := workspace_path(given)):
            raise ValueError(f"{given!r} names no file")
        if path in is_folder:
            raise ValueError(f"{preview(path)!r} is given twice; a mapping can give other paths")
        is_folder[path] = given in folders
    for path in is_folder:
        parent = path
        while parent := parent.rpartition("/")[0]:
            if not is_folder.get(parent, True):
                raise ValueError(f"{preview(parent)!r} is no folder, but has {preview(path)!r}")
    return list(is_folder)


class SentFile(Wire):
    """A file as `text` or `base64`, a `link` with its target, or an empty `folder`."""

    model_config = ConfigDict(extra="forbid")

    text: str | None = None
    base64: str | None = None
    link: Annotated[str, Field(pattern=r"^[^\x00]+$", max_length=1000)] | None = None
    folder: Literal[True] | None = None
    mode: Annotated[int, Field(ge=0, le=0o777)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.text, self.base64, self.link, self.folder].count(None) != 3:
            raise ValueError("give one of `text`, `base64`, `link` and `folder`")
        try:
            base64.b64decode(self.base64 or "", validate=True)
        except ValueError:
            raise ValueError("`base64` is not valid base64") from None
        return self

    @classmethod
    def of(cls, data: bytes, mode: int | None = None) -> Self:
        try:
            if b"\0" not in data:
                return cls(text=data.decode(), mode=mode)
        except UnicodeDecodeError:
            pass
        return cls(base64=base64.b64encode(data).decode(), mode=mode)

    @property
    def data(self) -> bytes:
        """A file's content, or a link's target."""
        return base64.b64decode(self.base64 or "") or (self.text or self.link or "").encode()


def content_bytes(path: object, content: object) -> bytes:
    """Return the bytes of a mapping's value."""
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    if not isinstance(content, str):
        raise ValueError(f"the content of {path!r} is {type(content).__name__}, not text or bytes")
    try:
        return content.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ValueError(f"the text of {path!r} can't be written as UTF-8") from None


def _from_text(value: object) -> object:
    return {"text": value} if isinstance(value, str) else value


def _laid_out(files: dict[str, SentFile]) -> dict[str, SentFile]:
    paths = check_layout(files, {path for path, file in files.items() if file.folder})
    return dict(zip(paths, files.values(), strict=True))


InlineFiles = Annotated[
    dict[str, Annotated[SentFile, BeforeValidator(_from_text, str | SentFile)]],
    AfterValidator(_laid_out),
]


class SentFiles(Wire):
    """The `root` of a snapshot that the conversation holds, or else the `files` themselves."""

    root: str | None = None
    files: Annotated[InlineFiles, SPARSE] = Field(default_factory=dict)


SENT_FILES = marks.Mark[SentFiles]("sent_files", SentFiles)


def with_sent_files(messages: list[Message], sent: SentFiles) -> list[Message]:
    """Return the input with these files on its last message, or else on a message of their own."""
    last = messages[-1] if messages else None
    if last is None or last.role != "user" or SENT_FILES.of(last):
        last = Message("user", ANNOUNCEMENT)
    else:
        messages = messages[:-1]
    properties = SENT_FILES.properties(sent, last.additional_properties)
    return [*messages, last.model_copy(update={"additional_properties": properties})]
