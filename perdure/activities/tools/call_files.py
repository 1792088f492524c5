"""The workspace of one tool call: where it starts, its folder, and what is kept of its changes."""

from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from perdure.activities.children import not_yet
from perdure.activities.runtime import Runtime, conversation
from perdure.activities.tools import results
from perdure.activities.tools.outages import patiently
from perdure.activities.workspace import KEPT, UNDONE, declared, limits_of
from perdure.agents.agent import Agent
from perdure.agents.tool import Tool
from perdure.protocol import marks
from perdure.protocol.activity_io import ToolInput
from perdure.protocol.content import FunctionResultContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message, workspace_after
from perdure.snapshots.cache import Folder
from perdure.snapshots.snapshots import Snapshots
from perdure.store.attempts import Attempt
from perdure.store.database import StoreError
from perdure.store.trees import Saved

_LOOK_BACK = 16
"""How many earlier results are read at a time. The nearest one usually has the snapshot."""


class KeptFiles(NamedTuple):
    """A call's result once its changes are saved, and the mark that names them, if it has any."""

    result: FunctionResultContent
    mark: tuple[marks.Mark[Any], object] | None = None


class UndoneFiles(NamedTuple):
    """Why none of a call's changes were saved."""

    why: str

    def error_for(self, result: FunctionResultContent) -> str:
        """Return the error that replaces a result, since that may speak of those changes."""
        said = result.exception or result.result
        return f"{self.why} {UNDONE}" + (f" Its result was:\n{said}" if said else "")


class CallFiles:
    """The files of one attempt at a call. Its folder is held until the result is stored."""

    def __init__(
        self, runtime: Runtime, attempt: Attempt, step: ToolInput, asking: Message
    ) -> None:
        self._runtime, self._attempt, self._step, self._asking = runtime, attempt, step, asking
        self._stack = AsyncExitStack()
        self._writable: Folder | None = None
        self.base: str | None = None
        """The snapshot that the call starts from, if it uses the workspace."""
        self.saved: Saved | None = None
        """The snapshot to commit with the result, if the call has changed any file."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def find_base(self) -> None:
        """Find the root that the call starts from, which is the same for each attempt at it."""
        self.base = await patiently(self._read_base)

    async def open(self, tool: Tool[..., Any], agent: Agent) -> Path:
        """Return a folder that holds the base."""
        is_built_in = bool(agent.workspace and tool in agent.workspace.tools)
        key = self._attempt.writer.conversation

        async def borrow() -> Folder:
            lent = self._runtime.folders.folder(
                key, self.base, read_only=tool.read_only, trusted=is_built_in
            )
            return await self._stack.enter_async_context(lent)

        folder = await patiently(borrow)
        self._writable = None if tool.read_only else folder
        return folder.path

    async def keep(
        self, result: FunctionResultContent, agent: str, *, is_cut_short: bool
    ) -> KeptFiles | UndoneFiles:
        """Save what the call has changed, in its own folder or through its sub-agent."""
        if self._writable and is_cut_short:
            return UndoneFiles("The call was cut short.")
        try:
            if not self._writable:
                branch = await self._branch_of_sub_agent(agent)
                return KeptFiles(result, (marks.BRANCH, branch) if branch else None)
            root = await patiently(partial(self._save, self._writable, agent))
        except StoreError:
            raise
        except PerdureError as error:
            return UndoneFiles(f"The call was undone: {error.message}.")
        if not root:
            return KeptFiles(result)
        if self._step.background:
            return KeptFiles(result, (marks.BRANCH, {"base": self.base, "root": root}))
        noted = results.with_note(result, KEPT) if result.exception else result
        return KeptFiles(noted, (marks.WORKSPACE, root))

    async def _read_base(self) -> str | None:
        attempt, step, asking = self._attempt, self._step, self._asking
        if step.background:  # The conversation has moved on since its first step noted the root.
            [started] = await results.load(attempt, [step.result_id])
            if started.message and (branch := marks.BRANCH.of(started.message)) is not None:
                return branch.get("base")
            return attempt.transcript.state.workspace
        calls = asking.calls
        for end in range(step.index, 0, -_LOOK_BACK):
            indexes = range(end - 1, max(end - _LOOK_BACK, 0) - 1, -1)
            found = await results.load(attempt, [results.result_id(asking, i) for i in indexes])
            for index, stored in zip(indexes, found, strict=True):
                if stored.message and (root := marks.WORKSPACE.of(stored.message)):
                    return root
                tool = declared(self._runtime, asking.author_name or "", calls[index])
                if tool and tool.writes_files and not stored.message:
                    # A deploy has changed that tool, or the workflow's worker doesn't order calls.
                    await attempt.withdraw()
                    raise not_yet(f"waiting for the earlier call of {tool.name}")
        return attempt.transcript.state.workspace

    async def _save(self, folder: Folder, agent: str) -> str | None:
        """Take a snapshot. Return its root, or None if nothing has changed."""
        base, saved = folder.root, await folder.save(limits_of(self._runtime, agent))
        if not (base or any(folder.path.iterdir())):
            folder.discard()
        elif saved.root != base:
            self.saved = saved
        return self.saved and self.saved.root

    async def _branch_of_sub_agent(self, agent: str) -> marks.Branch | None:
        """Copy what a sub-agent has changed to its caller, whose forks can outlive it."""
        runtime, returned = self._runtime, self._step.returned
        if not (returned and returned.run_id and runtime.has_workspaces):
            return None
        source = conversation(returned.run_id)
        messages = await runtime.store.transcript_without_files(source)
        # Its task has brought it the caller's files.
        base, theirs = workspace_after(messages[:1]), workspace_after(messages)
        snapshots = Snapshots(runtime.store, self._attempt.writer.conversation)
        copy = await snapshots.merge(
            base, base, theirs, source=source, limits=limits_of(runtime, agent)
        )
        return None if copy.root == base else {"base": base, "root": copy.root}
