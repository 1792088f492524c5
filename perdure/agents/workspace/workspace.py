"""The declaration of an agent's workspace, from which its tools and instructions are made."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from typing import Any, cast

from perdure.agents.approval import Approval
from perdure.agents.tool import Tool, ToolSettings, check_timeout
from perdure.agents.workspace.bubblewrap import Bubblewrap
from perdure.agents.workspace.files import FileTools
from perdure.agents.workspace.masks import masks_of
from perdure.agents.workspace.sandbox import Mounts, Sandbox, SandboxSettings, Unsandboxed
from perdure.agents.workspace.shell import shell_tool
from perdure.agents.workspace.skills import Skill, catalog_of, find_skills

Folder = str | os.PathLike[str]

_WRITING = ("write_file", "edit_file")
_READING = ("read_file", "list_files", "search_files", "share_file")
_INTRODUCTION = (
    "You have a workspace: a folder whose files last for the whole conversation. Paths are "
    "relative to it."
)


class Workspace:
    """Gives an agent files and a shell. The files are committed with each tool's result.

    It is only a declaration, so agents can share one. Each conversation has files of its own.

    Public members: `tools`.

    Args:
        skills: A folder of skills in the Agent Skills format, or a list of such folders.
        approval: Which calls wait for a person. A mapping gives rules by the tool's name, as in
            `{"shell": True}`. One rule alone is for `shell`, `write_file` and `edit_file`.
        approval_timeout: How long a call waits before it counts as denied. Forever by default.
        sandbox: Where commands run. `Bubblewrap()` by default.
        network: Whether commands can use the network. `shell` is then not repeated after a crash.
        env: Environment variables for commands, which get none of the worker's.
        mounts: The worker's files and folders that commands can read. A mapping gives each by its
            path in the sandbox.
        timeout: How long a command may take, in seconds or as a timedelta.
        max_memory: The bytes of memory that a command may use.
        max_processes: How many processes and threads a command may have.
        max_output: How many bytes a command may print.
        max_disk: How many bytes the workspace's files may have in all.
        max_files: How many files, folders and links the workspace may have.
    """

    def __init__(
        self,
        *,
        skills: Folder | Iterable[Folder] | None = None,
        approval: Approval | Mapping[str, Approval] = False,
        approval_timeout: float | timedelta | None = None,
        sandbox: Sandbox | None = None,
        network: bool = False,
        env: Mapping[str, str] | None = None,
        mounts: Mounts = (),
        timeout: float | timedelta = SandboxSettings.timeout,
        max_memory: int = SandboxSettings.max_memory,
        max_processes: int = SandboxSettings.max_processes,
        max_output: int = SandboxSettings.max_output,
        max_disk: int = SandboxSettings.max_disk,
        max_files: int = SandboxSettings.max_files,
    ) -> None:
        self.sandbox = _check_sandbox(sandbox)
        given = SandboxSettings(
            network=network,
            env={} if env is None else env,
            mounts=mounts,  # type: ignore[arg-type]  # The settings check and convert it.
            timeout=check_timeout(timeout),
            max_memory=max_memory,
            max_processes=max_processes,
            max_output=max_output,
            max_disk=max_disk,
            max_files=max_files,
        )
        found = {self._path_of(skill): skill for skill in find_skills(_folders(skills))}
        folders = {path: skill.file.parent for path, skill in found.items()}
        self.settings = replace(given, mounts={**given.mounts, **folders})
        self.instructions = f"{_INTRODUCTION}\n\n{catalog_of(found)}" if found else _INTRODUCTION
        rules, masks = _tool_settings(approval, approval_timeout), masks_of(given.env)

        def file_tool(name: str) -> Tool[..., Any]:
            files = FileTools(folders, masks, has_approval=bool(rules[name].get("approval")))
            return Tool(getattr(files, name), **rules[name])

        self.tools: tuple[Tool[..., Any], ...] = (
            shell_tool(self.sandbox, self.settings, **rules["shell"]),
            *map(file_tool, (*_WRITING, *_READING)),
        )
        """The tools that the agent gets."""

    def _path_of(self, skill: Skill) -> str:
        """Where the model finds a skill. Without a sandbox, nothing can be mounted."""
        if isinstance(self.sandbox, Unsandboxed):
            return str(skill.file.parent)
        return f"/skills/{skill.folder_name}"


def _check_sandbox(sandbox: object) -> Sandbox:
    if sandbox is None:
        return Bubblewrap()
    if isinstance(sandbox, type) or not isinstance(sandbox, Sandbox):
        raise TypeError(
            "sandbox is an object with a `run` method, such as Bubblewrap() or Unsandboxed(), "
            f"not {sandbox!r}"
        )
    return sandbox


def _folders(skills: object) -> list[Folder]:
    if skills is None:
        return []
    is_list = isinstance(skills, Iterable) and not isinstance(skills, str)
    listed: list[Any] = [*cast(Iterable[Any], skills)] if is_list else [skills]
    if not all(folder and isinstance(folder, str | os.PathLike) for folder in listed):
        raise TypeError(f"skills is the path of a folder, or a list of paths, not {skills!r}")
    return listed


def _tool_settings(
    approval: Approval | Mapping[str, Approval], timeout: float | timedelta | None
) -> dict[str, ToolSettings]:
    """The settings of each tool, by its name."""
    rules = (
        approval if isinstance(approval, Mapping) else dict.fromkeys(("shell", *_WRITING), approval)
    )
    settings: dict[str, ToolSettings] = {"shell": {}}
    settings |= {name: {"workspace": True, "retry_safe": True} for name in _WRITING}
    settings |= {name: {"workspace": True, "read_only": True} for name in _READING}
    for name, rule in rules.items():
        if name not in settings:
            raise ValueError(f"approval: {name!r} is none of the tools {', '.join(settings)}")
        settings[name].update({"approval": rule, "approval_timeout": timeout})
    return settings
