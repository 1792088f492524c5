"""How a conversation's workspace follows its transcript.

A call that writes commits its snapshot with its result, and the next one starts from there. A
sub-agent or a background call works on a branch, which a turn merges when it adds that result to
the transcript. Files that come with input are laid over the workspace in the same turn.
"""

from collections.abc import Sequence
from typing import Any

from perdure.activities.runtime import Runtime
from perdure.activities.tools import results
from perdure.agents.tool import Tool, full_name
from perdure.protocol import marks
from perdure.protocol.content import FunctionCallContent, FunctionResultContent, TextContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message, delivery_id, workspace_after
from perdure.protocol.sent_files import SENT_FILES, SentFiles
from perdure.protocol.values import preview
from perdure.snapshots.limits import DEFAULT_LIMITS, SnapshotLimits
from perdure.snapshots.snapshots import Snapshots
from perdure.store.attempts import Attempt
from perdure.store.database import StoreError
from perdure.store.transcripts import Transcript

UNDONE = "The workspace's files are as they were before the call."
KEPT = "The changes that it made to the workspace's files were kept."
MAX_CONFLICTS = 100
"""The model is told of this many conflicts by their paths, and of the others by their number."""


def limits_of(runtime: Runtime, agent: str) -> SnapshotLimits:
    if not (workspace := runtime.workspace_for(agent)):
        return DEFAULT_LIMITS
    return SnapshotLimits(workspace.settings.max_files, workspace.settings.max_disk)


def declared(runtime: Runtime, agent: str, call: FunctionCallContent) -> Tool[..., Any] | None:
    """The agent's own tool for a call, which is found without calling users' code."""
    offered = runtime.agent(agent).offered if runtime.serves(agent) else {}
    return offered.get(full_name(call.namespace, call.name))


def unknown_outcome(runtime: Runtime, asking: Message, index: int) -> str:
    """What the model is told of a call that was cut short. Its files' outcome is always known."""
    calls = asking.calls[index : index + 1]
    tool = declared(runtime, asking.author_name or "", calls[0]) if calls else None
    may_write = tool and runtime.uses_files(tool) and not tool.read_only
    return f"{results.OUTCOME_UNKNOWN} {UNDONE}" if may_write else results.OUTCOME_UNKNOWN


def conflict_report(paths: Sequence[str]) -> str:
    listed = [f"- {preview(repr(path), 300)}" for path in paths[:MAX_CONFLICTS]]
    if more := len(paths) - len(listed):
        listed.append(f"- and {more:,} more")
    opening = (
        "Conflict: it changed these files, but so did you or another call. They keep the version "
        "that your workspace had. Its other changes were applied."
    )
    return "\n".join([opening, *listed])


class TurnFiles:
    """Brings the workspace up to date with the messages that one turn adds, in their order.

    They follow the attempt's transcript, unless they come `after` another.
    """

    def __init__(self, runtime: Runtime, attempt: Attempt, after: Transcript | None = None) -> None:
        self._runtime, self._attempt = runtime, attempt
        self._snapshots = Snapshots(runtime.store, attempt.writer.conversation)
        self._root = (after or attempt.transcript).state.workspace
        self.problems: list[PerdureError] = []
        """What was wrong with files that callers have sent."""
        self.notices: list[str] = []

    async def link(self, stored: Sequence[Message], agent: str) -> list[Message]:
        """Merge the branches of one message's results. Those that need no change stay the same.

        The caller's own changes come first, so that they win a conflict.
        """
        linked, last = list(stored), 0
        own = self._root = workspace_after(stored, self._root)
        for index, message in enumerate(stored):
            before = self._root
            if report := await self._merge(message, agent):
                linked[index] = self._reported(message, report)
            if self._root != before or marks.WORKSPACE.of(message):
                last = index
        if self._root != own:
            linked[last] = self._marked(linked[last])
        return linked

    async def take_in(self, message: Message, agent: str) -> Message:
        """Apply the files that an input brings. Only this gives input the workspace's marks."""
        if not (properties := message.additional_properties):
            return message
        before, sent = self._root, SENT_FILES.of(message)
        for mark in (marks.WORKSPACE, marks.UPLOADED, SENT_FILES):
            properties = mark.removed_from(properties)
        message = message.model_copy(update={"additional_properties": properties})
        if sent:
            message = await self._lay(message, sent, agent)
        elif (call := marks.BACKGROUND.of(message)) and (result := await self._result_of(message)):
            report = await self._merge(result, agent, is_error=call.get("is_error", False))
            message = _with_text(message, report) if report else message
        return (
            self._marked(message) if self._root != before or marks.UPLOADED.of(message) else message
        )

    async def take_again(self, message: Message, agent: str) -> Message:
        """Apply the files of an input that has been taken in at another place."""
        if upload := marks.UPLOADED.of(message):
            properties = SENT_FILES.properties(
                SentFiles(root=upload), message.additional_properties
            )
            message = message.model_copy(update={"additional_properties": properties})
        return await self.take_in(message, agent)

    async def _lay(self, message: Message, sent: SentFiles, agent: str) -> Message:
        """Lay the sent files over the workspace. If that fails, the message goes on without."""
        limits, snapshots = limits_of(self._runtime, agent), self._snapshots
        try:
            upload = sent.root or await snapshots.save(sent.files, base=self._root, limits=limits)
            self._root = await snapshots.overlay(self._root, upload, limits=limits)
        except StoreError:
            raise
        except PerdureError as error:
            kind = "invalid_input" if error.kind == "not_found" else error.kind
            self.problems.append(PerdureError(kind, f"the files were not added: {error.message}"))
            return _with_text(
                message, f"[The files of this message were not added: {error.message}]"
            )
        if not self._runtime.workspace_for(agent):
            reason = f"files were sent, but the agent {agent!r} has no workspace"
            advice = "give it `workspace=Workspace()`. The conversation keeps the files"
            self.problems.append(PerdureError("invalid_input", f"{reason}; {advice}"))
        properties = marks.UPLOADED.properties(upload, message.additional_properties)
        return message.model_copy(update={"additional_properties": properties})

    async def _result_of(self, message: Message) -> Message | None:
        """The stored result of the background call whose end this input reports, if any."""
        if not (self._runtime.has_workspaces and message.input_id):
            return None
        result_id = message.input_id.removesuffix(delivery_id(""))
        [stored] = await results.load(self._attempt, [result_id], background=True)
        return stored.message

    async def _merge(self, result: Message, agent: str, *, is_error: bool = False) -> str | None:
        """Apply the changes on a result's branch. Return what the model must be told of that."""
        branch = marks.BRANCH.of(result) or {}
        if (base := branch.get("base")) == (theirs := branch.get("root")):
            return None
        conflicts: list[str] = []
        try:
            if base == self._root:
                self._root = theirs
            else:
                limits = limits_of(self._runtime, agent)
                merged = await self._snapshots.merge(base, self._root, theirs, limits=limits)
                self._root, conflicts = merged
        except StoreError:
            raise
        except PerdureError as error:
            return f"None of its changes to files were applied: {error.message}."
        if conflicts:
            return conflict_report(conflicts)
        return KEPT if is_error or getattr(result.contents[-1], "exception", None) else None

    def _reported(self, message: Message, report: str) -> Message:
        *record, result = message.contents
        assert isinstance(result, FunctionResultContent)
        # The run's answer takes no note, and no model would read it.
        if marks.ENDS_RUN.of(message):
            self.notices.append(f"the call {result.call_id} has ended the run. {report}")
            return message
        return message.model_copy(update={"contents": [*record, results.with_note(result, report)]})

    def _marked(self, message: Message) -> Message:
        assert self._root
        properties = marks.WORKSPACE.properties(self._root, message.additional_properties)
        return message.model_copy(update={"additional_properties": properties})


def _with_text(message: Message, text: str) -> Message:
    contents = [*message.contents, TextContent(text=f"\n\n{text}")]
    return message.model_copy(update={"contents": contents})
