"""What keeps the histories of other releases replayable: patches, and verdicts on requests.

A later release accepts options, fields and signals that this one refuses. Replay must still reach
the verdict that the history was built on, so each refusal leaves a marker there. Release 0.1.0 left
none. For its histories the rule works the other way round: a request that uses a name unknown to
0.1.0 leaves a marker when it is accepted, and without that marker it was refused.
"""

from collections.abc import Sequence
from enum import Enum
from typing import TypeVar

from temporalio import workflow
from temporalio.common import RawValue

from perdure.protocol.errors import PerdureError
from perdure.protocol.inputs import items_of
from perdure.protocol.openai_history import is_openai
from perdure.protocol.queue import QueuedTurn
from perdure.protocol.requests import CallerRequest, RunRequest, excess_of_tools, read_argument
from perdure.temporal.internals import would_patch

R = TypeVar("R", bound=CallerRequest)


class Patch(Enum):
    """A change to the commands that a workflow issues.

    Histories hold the values, and a run can wait for months, so none is ever changed or removed.
    """

    AWAIT_AGENT = "await-agent"
    """A step whose agent the worker doesn't serve is scheduled again, and waits for one."""
    BOUND_STATE = "bound-state"
    """A state that is too large for a rollover is made smaller, and options can't pile up in it."""
    CARRY_WORK = "carry-work"
    """A rollover may leave work in flight, and large input in the history."""
    CHECK_RESENDS = "check-resends"
    """The store is asked about a message's id before the message ends a wait."""
    END_AT_ONCE = "end-at-once"
    """A queued turn that is cancelled while it asks for its place doesn't wait for that place."""
    GUARD_INPUT = "guard-input"
    """A session's run starts its guard once input has waited for a while."""
    GUARD_RECEIPT = "guard-receipt"
    """A session's run that the store may not know starts its guard before it gives a receipt."""
    INDEX_EARLY = "index-early"
    """Search attributes that came with the start are kept current before the first turn ends."""
    INDEX_LABELS = "index-labels"
    """A run or a turn that was started without the search attribute of its labels sets that."""
    INDEX_WAITS = "index-waits"
    """The search attributes are updated when the kinds of wait change and the state does not."""
    LATE_REQUESTS = "late-requests"
    """A call waits for an approval that its own activity has asked for."""
    PACE_REPLIES = "pace-replies"
    """The `approve` and `respond` signals of a burst are spread over several workflow tasks."""
    ORDER_CALLS = "order-calls"
    """A call waits for the earlier calls of its message that its plan names."""
    PAUSE_STOPS_CLOCK = "pause-stops-clock"
    """The time for which a sub-agent is paused doesn't count against `max_seconds`."""
    POLL_AFTER_RESET = "poll-after-reset"
    """After a reset, the run asks how each of its children has ended."""
    RECHECK_AFTER_RESET = "recheck-after-reset"
    """Work that was planned before a reset goes back to the tool's activity before it starts."""
    RECOUNT = "recount"
    """After a reset, the run takes its spending from the record."""
    RECOUNT_AT_END = "recount-at-end"
    """A run that fails or is cancelled before that recount makes it as it ends."""
    TOOL_NOTICES = "tool-notices"
    """The notices of a tool's activity reach the status and the stream."""
    UNIQUE_PREFIX = "unique-prefix"
    """The ids of a sub-agent's calls get the prefix that the tool's activity has chosen."""
    WATCH_EARLY = "watch-early"
    """The notification of a run's end is started before the first turn ends."""

    def applies(self) -> bool:
        """Whether to take the new path. Outside a replay, this records the patch's marker."""
        return workflow.patched(self.value)

    def applies_from_now(self) -> bool:
        """The same, but an execution that has taken the old path may still take the new one."""
        return self.would_apply() and self.applies()

    def would_apply(self) -> bool:
        """The same without the marker, for handlers, which must issue no command."""
        return would_patch(self.value)


# This is a record of the past. Never add to it.
_KNOWN_TO_0_1_0 = {
    "RunRequest": "agent input session instructions tools options context limits fork_from",
    "Injection": "input id mode",
    "Decision": "call_id approved arguments reason by",
    "Pause": "",
    "Resume": "options limits",
    "limits": "max_steps max_tokens max_cost max_seconds",
    "options": "model temperature top_p max_tokens stop seed frequency_penalty presence_penalty "
    "logit_bias tool_choice parallel_tool_calls response_format metadata user retry timeout "
    "idle_timeout provider_options reasoning verbosity store service_tier safety_identifier "
    "prompt_cache_key prompt_cache_retention prompt_cache_options background include truncation "
    "max_tool_calls prediction web_search_options thinking effort cache betas",
}
_OLD_NAMES = {owner: frozenset(names.split()) for owner, names in _KNOWN_TO_0_1_0.items()}


def read(kind: type[R], arguments: Sequence[RawValue]) -> R:
    """Read an update's argument. A refused update leaves no history, so it needs no marker."""
    return read_argument(kind, arguments, workflow.payload_converter())


def admit(kind: type[R] | None, arguments: Sequence[RawValue], place: str) -> R:
    """Read the argument of a start or a signal. `place` tells it from others in the history.

    A signal that this release doesn't know has no `kind`.
    """
    try:
        if kind is None:
            known = "`inject`, `approve`, `respond`, `pause`, `resume` or `keep_text`"
            raise PerdureError("invalid_input", f"there is no such signal; send {known}")
        request = read(kind, arguments)
    except PerdureError:
        workflow.patched(f"refused-{place}")
        raise
    run = request.request if isinstance(request, QueuedTurn) else request
    refusal = excess_of_tools(run) if isinstance(run, RunRequest) else None
    # The marker is the patch. A history without it has accepted the tools, and every release that
    # finds it refuses them.
    if refusal and workflow.patched(f"refused-{place}"):
        raise refusal
    was_refused = workflow.unsafe.is_replaying() and workflow.patched(f"refused-{place}")
    is_new = _uses_new_names(request) or _has_openai_input(arguments)
    if was_refused or (is_new and not workflow.patched(f"accepted-{place}")):
        raise PerdureError("invalid_input", "the release that received it did not support it")
    return request


def _uses_new_names(request: CallerRequest) -> bool:
    used = {type(request).__name__: request.model_fields_set}
    if options := getattr(request, "options", None):
        used["options"] = set(options)
    if limits := getattr(request, "limits", None):
        used["limits"] = limits.model_fields_set
    if getattr(request, "mode", None) == "add":
        return True
    tools = getattr(request, "tools", ())
    if any(isinstance(tool, dict) and tool.get("type") == "function" for tool in tools):
        return True
    return any(owner not in _OLD_NAMES or used[owner] - _OLD_NAMES[owner] for owner in used)


def _has_openai_input(arguments: Sequence[RawValue]) -> bool:
    """Whether the input was sent in OpenAI's format, which the parsed request no longer shows."""
    sent = workflow.payload_converter().from_payload(arguments[0].payload) if arguments else None
    if isinstance(sent, dict) and not sent.keys() & {"role", "type"}:
        sent = sent.get("input")
    return any(map(is_openai, items_of(sent)))
