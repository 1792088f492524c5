"""Skills in the Agent Skills format: folders that each have a SKILL.md with YAML front matter."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from perdure.protocol.files import decode_text

MAX_DEPTH = 4
MAX_NAME_LENGTH = 64
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?![\w-]+[ \t]*:|#).*)*)", re.MULTILINE)
_MISNAMED = re.compile(r"skill\.(md\.txt|md\.md|markdown|txt)", re.IGNORECASE)
_CLOSERS = {'"': '"', "'": "'", "[": "]", "{": "}"}
_INTRODUCTION = (
    "Skills are instructions for particular tasks. When a task fits one of those below, first read "
    "its file with read_file, and follow it. Its paths are relative to the folder of that file, "
    "which is read-only. Run its scripts with shell, by their full paths."
)


@dataclass(frozen=True)
class Skill:
    """What a model is told of a skill before it needs it."""

    name: str
    description: str
    file: Path
    """Its SKILL.md on the worker."""
    folder_name: str
    """The name by which its folder was found, which may be that of a link."""


def find_skills(folders: Iterable[str | os.PathLike[str]]) -> list[Skill]:
    """Read and check the skills in these folders. Every worker gets them in the same order."""
    skills: list[Skill] = []
    for folder in (Path(os.path.abspath(os.path.expanduser(given))) for given in folders):
        if not folder.is_dir():
            raise ValueError(f"skills: {folder} is not a folder")
        if not (files := list(_skill_files(folder, MAX_DEPTH))):
            raise ValueError(f"skills: {folder} holds no skill, which is a folder with a SKILL.md")
        skills += map(_read, files)
    taken: dict[str, Skill] = {}
    for skill in skills:
        for name in (skill.name, skill.folder_name):
            if (other := taken.setdefault(name, skill)).file != skill.file:
                raise ValueError(f"skills: {other.file} and {skill.file} are both named {name!r}")
    return sorted({skill.file: skill for skill in skills}.values(), key=lambda skill: skill.name)


def _skill_files(folder: Path, depth: int) -> Iterator[Path]:
    """A folder is a skill, or it holds skills, which may be grouped in further folders."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise ValueError(f"skills: {folder}: {error.strerror}") from None
    if own := [entry for entry in entries if entry.name.lower() == "skill.md"]:
        yield own[0]
    elif misnamed := [entry for entry in entries if _MISNAMED.fullmatch(entry.name)]:
        raise ValueError(f"skill {misnamed[0]}: the file must be named SKILL.md")
    elif depth:
        for entry in entries:
            if entry.is_dir() and not entry.name.startswith((".", "__", "node_modules")):
                yield from _skill_files(entry, depth - 1)


def _read(file: Path) -> Skill:
    folder = file.parent.resolve()
    try:
        if not file.resolve().is_relative_to(folder):
            raise ValueError("it is a link out of its folder; link the whole folder instead")
        fields = _front_matter(decode_text(file.read_bytes(), "text/markdown"))
        name, description = fields.get("name") or file.parent.name, fields.get("description")
        if not (isinstance(name, str) and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
            raise ValueError(f"its name must be one line of at most {MAX_NAME_LENGTH} characters")
        if not (isinstance(description, str) and description.strip()):
            raise ValueError("it needs a description, as text that says when to use the skill")
    except OSError as error:
        raise ValueError(f"skill {file}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"skill {file}: {str(error).partition(', or name its')[0]}") from None
    return Skill(name, " ".join(description.split()), folder / file.name, file.parent.name)


def _front_matter(text: str) -> Mapping[str, object]:
    if not (found := _FRONT_MATTER.match(re.sub(r"\r\n?", "\n", text))):
        raise ValueError("it must begin with its name and description, between two lines of ---")
    if (fields := _yaml(found[1])) is not None:
        return fields
    # Other programs take `description: Use when: …` and the like, so many skills aren't valid YAML.
    loose: dict[str, object] = {}
    for field in _FIELD.finditer(found[1]):
        key, value = field[1], field[2].strip()
        alone = _yaml(field[0])
        if alone is None and _CLOSERS.get(value[:1], "") not in value[1:]:
            raise ValueError(f"its {key} is not valid YAML: {value[0]} is never closed")
        loose |= alone or {key: value}
    return loose


def _yaml(text: str) -> dict[str, object] | None:
    """Parse a mapping. Its scalars stay text, so that a skill can be named `2048` or `no`."""
    import yaml  # Only an agent with skills pays for loading it.

    try:
        fields = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError:
        return None
    return fields if isinstance(fields, dict) else None


def catalog_of(skills: Mapping[str, Skill]) -> str:
    """The part of the instructions that lists skills, given by the paths of their folders."""
    rows = (f"- {s.name} ({at}/{s.file.name}): {s.description}" for at, s in skills.items())
    return "\n".join([_INTRODUCTION, *rows])
