"""Files that tools attach for the user.

They are a mark on the message with the call's result, so they are stored, streamed and forked with
it. A model is shown only a message's contents.
"""

import hashlib
import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from perdure.protocol import marks
from perdure.protocol.content import DataContent, UriContent
from perdure.protocol.files import MEDIA_TYPES
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate

File = Annotated[DataContent | UriContent, Field(discriminator="type")]

FILES = marks.Mark[list[File]]("files", list[File])
MAX_NAME_BYTES = 200

_RESERVED_CHARACTER = re.compile(r'[<>:"|?*]')
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)


def files_in(messages: Iterable[Message | AgentResponseUpdate]) -> list[File]:
    """The files that are attached to these messages, in order."""
    return [file for message in messages for file in FILES.of(message) or ()]


def with_files(message: Message, files: list[File]) -> Message:
    """The message with these files in front of its own."""
    if not files:
        return message
    properties = FILES.properties(files + files_in([message]), message.additional_properties)
    return message.model_copy(update={"additional_properties": properties})


def without_files(message: Message) -> Message:
    properties = FILES.removed_from(message.additional_properties)
    if properties is message.additional_properties:
        return message
    return message.model_copy(update={"additional_properties": properties})


def file_id(file: File) -> str:
    """It depends only on the file, so a link never comes to mean another one."""
    return hashlib.sha256(f"{file.name}\0{file.uri}".encode()).hexdigest()[:32]


def safe_name(file: File) -> str:
    """A name to save the file under on any system. It has no folder, and hides nothing."""
    name = re.split(r"[/\\]", file.name or "")[-1]
    name = "".join(character if character.isprintable() else "_" for character in name)
    name = _RESERVED_CHARACTER.sub("_", name).strip(". ")
    if not name:
        extensions = (suffix for suffix, kind in MEDIA_TYPES.items() if kind == file.media_type)
        return "file" + next(extensions, "")
    if _WINDOWS_DEVICE.match(name):
        name = f"_{name}"
    if len(name.encode()) <= MAX_NAME_BYTES:
        return name
    suffix = PurePosixPath(name).suffix[:10]
    return name.encode()[: MAX_NAME_BYTES - len(suffix.encode())].decode(errors="ignore") + suffix
