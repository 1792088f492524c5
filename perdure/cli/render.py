"""Shows a run to a person: what the agent says on stdout, and what it does on stderr."""

import json
from collections import deque
from typing import Self

from rich.live import Live
from rich.text import Text

from perdure.cli.hints import Hints
from perdure.cli.terminal import inert, note, say, stderr, stdout
from perdure.protocol.attachments import files_in, safe_name
from perdure.protocol.content import (
    Content,
    FunctionApprovalRequestContent,
    FunctionApprovalResponseContent,
    FunctionCallContent,
    FunctionResultContent,
    OAuthConsentRequestContent,
)
from perdure.protocol.marks import background_mark
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.protocol.status import PendingApproval
from perdure.protocol.transcript_text import background_text, decision_text
from perdure.protocol.updates import AgentResponseUpdate, RunEvent
from perdure.protocol.values import preview, shorten

DRAFT_PIECES = 4000
"""How many of the latest fragments a terminal keeps on show. More than fit on a screen."""
PROGRESS_LENGTH = 10_000


class RunView:
    """Prints a message only once it is final, since printed text can't be taken back.

    Until then a terminal shows it as a draft, which is erased if the message is withdrawn.
    The view of a sub-agent has a `label`, which begins each of its lines, and uses only stderr.
    """

    def __init__(self, hints: Hints, label: str = "") -> None:
        self._hints = hints
        self._label = label
        self._sub_agents: dict[str, RunView] = {}
        self._message_id: str | None = None
        self._fold = Fold()
        self._draft: deque[str] = deque(maxlen=DRAFT_PIECES)
        self._tool_names: dict[str, str] = {}
        self._live: Live | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._take()

    def show(self, update: AgentResponseUpdate) -> None:
        if update.event:
            self._show_event(update.event)
        elif mark := background_mark(update):
            line = preview(background_text(update, self._tool_names), 250)
            self._note(line, "red" if mark.get("is_error") else "green")
        elif update.input_id:
            self._note(f"> {update.role}: {preview(update.text)}", "bold cyan")
        elif update.role in ("tool", "user"):
            # A decision comes with its request again, which needs no second showing.
            is_decided = any(
                isinstance(c, FunctionApprovalResponseContent) for c in update.contents
            )
            for content in update.contents:
                if not (is_decided and isinstance(content, FunctionApprovalRequestContent)):
                    self._show_content(content)
        else:
            self._extend(update)
        if update.additional_properties and not self._label:
            self._show_files(update)

    def _note(self, text: str, style: str = "dim") -> None:
        note(_each_line(self._label, text) if self._label else text, style)

    def _show_files(self, update: AgentResponseUpdate) -> None:
        if files := files_in([update]):
            names = ", ".join(map(safe_name, files))
            self._note(f"+ attached {names}\n  Save:     {self._hints.command('download')}", "cyan")

    def _show_progress(self, event: RunEvent) -> None:
        """Each line names the tool, so that its text can't pass for a line of ours."""
        name = preview(self._tool_names.get(event.call_id or "", "tool"))
        data = event.data
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        self._note(_each_line(f"… {name}: ", shorten(text, PROGRESS_LENGTH)))

    def _show_sub_agent(self, run_id: str, update: AgentResponseUpdate) -> None:
        if run_id not in self._sub_agents:
            self._sub_agents[run_id] = RunView(self._hints, f"  [{_short_id(run_id)}] ")
        self._sub_agents[run_id].show(update)

    def _show_content(self, content: Content) -> None:
        match content:
            case FunctionCallContent():
                self._tool_names[content.call_id] = content.name
                self._note(f"→ {preview(f'{content.name} {content.arguments_json}')}", "blue")
            case FunctionResultContent():
                name = self._tool_names.get(content.call_id, "tool")
                failed = content.exception is not None
                line = f"← {name}{' failed' if failed else ''}: {preview(content.result)}"
                self._note(line, "red" if failed else "green")
            case FunctionApprovalRequestContent(function_call=call):
                approval = PendingApproval(call_id=content.id, name=call.name)
                try:
                    approval.arguments = call.parse_arguments()
                except ValueError:
                    approval.truncated = True
                self._ask(approval)
            case OAuthConsentRequestContent(consent_link=link):
                self._ask(PendingApproval(call_id=content.id or "", name="", consent_link=link))
            case FunctionApprovalResponseContent():
                self._note(decision_text(content), "green" if content.approved else "red")

    def _ask(self, approval: PendingApproval) -> None:
        if not self._label:  # A sub-agent's request comes again as an event of the run.
            self._note(self._hints.approval(approval), "bold magenta")

    def _show_event(self, event: RunEvent) -> None:
        match event.type:
            case "retry":
                failed = f"attempt {event.attempt} failed, " if event.attempt else ""
                wait = f" in {event.delay:.1f} s" if event.delay else ""
                cause = preview(f"{event.kind}: {event.message}")
                self._note(f"↻ {failed}retrying{wait} ({cause})", "yellow")
            case "throttled":
                self._note(f"… waiting {event.delay:.1f} s for {preview(event.message)}", "yellow")
            case "batched":
                self._note(f"… waiting for {preview(event.message)}", "yellow")
            case "notice" | "fallback":
                self._note(f"! {preview(event.message, 1000)}", "yellow")
            case "paused":
                cause = (
                    f" ({preview(f'{event.kind}: {event.message}', 1000)})" if event.kind else ""
                )
                hint = self._hints.resume(event.kind, event.message or "")
                self._note(f"‖ paused{cause}\n{hint}", "bold yellow")
            case "resumed":
                self._note("▶ resumed", "yellow")
            case "compaction":
                self._note(f"≡ {preview(event.message)}")
            case "progress":
                self._note(
                    f"↳ {preview(event.message, 500)} (run {preview(event.run_id or '', 1000)})"
                )
            case "tool_progress":
                self._show_progress(event)
            case "sub_agent_update" if event.run_id and event.update:
                self._show_sub_agent(event.run_id, event.update)
            case "approval" if event.approval:
                self._ask(event.approval)
            case "pending_call" if event.call and not self._label:
                self._note(self._hints.pending_call(event.call), "bold magenta")
            case "end" if event.kind == "completed":
                self._print()
            case "start" | "end":
                self._withdraw()

    def _extend(self, update: AgentResponseUpdate) -> None:
        if update.message_id != self._message_id:
            if not (update.contents or update.finish_reason):
                return
            self._print()
            self._message_id = update.message_id
        elif update.merge_mode == "replace":
            self._take() if update.contents else self._withdraw()
        self._fold.add(update)
        if update.finish_reason:
            self._print()
            if update.finish_reason not in ("stop", "tool_calls"):
                self._note(f"! the model stopped early: {update.finish_reason}", "yellow")
        elif update.text and stdout.is_terminal and stderr.is_terminal and not self._label:
            self._draft.append(update.text)
            if self._live is None:
                self._live = Live(
                    console=stderr,
                    get_renderable=self._render_draft,
                    refresh_per_second=15,
                    transient=True,
                    redirect_stdout=False,
                )
                self._live.start()

    def _render_draft(self) -> Text:
        rows = max(stderr.height - 2, 1)
        tail = "".join(self._draft.copy())[-rows * stderr.width :]
        return Text("\n").join(Text(inert(tail)).wrap(stderr, stderr.width)[-rows:])

    def _take(self) -> list[Message]:
        """Remove the unfinished message from the view, and return it."""
        if self._live:
            self._live.stop()
            self._live = None
        self._draft.clear()
        fold, self._fold = self._fold, Fold()
        return fold.response().messages

    def _withdraw(self) -> None:
        if text := "".join(message.text for message in self._take()):
            self._note(f"✗ withdrew an unfinished message of {len(text)} characters", "yellow")

    def _print(self) -> None:
        for message in self._take():
            if message.text and self._label:
                self._note(message.text, "none")
            elif message.text:
                say(message.text.removesuffix("\n"))
            for content in message.contents:
                self._show_content(content)


def _each_line(prefix: str, text: str) -> str:
    return "\n".join(prefix + line for line in text.splitlines() or [""])


def _short_id(run_id: str) -> str:
    """A sub-agent's id ends with its tool's name and a hash, whose start tells it from others."""
    name, _, digest = run_id.rpartition(".")[2].rpartition("-")
    return preview(f"{name} {digest[:4]}")
