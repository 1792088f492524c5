"""Lists of runs, and a run's status and steps, as text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from perdure.cli.hints import Hints
from perdure.client.listing import OPEN_STATES, RunInfo
from perdure.protocol.status import RunStatus
from perdure.protocol.steps import SentRequest, Step, walk
from perdure.protocol.transcript_text import transcript_lines
from perdure.protocol.usage import Costed, Usage, cost_text, spending_text
from perdure.protocol.values import preview


def list_lines(runs: Iterable[RunInfo]) -> Iterator[str]:
    rows = [("STATE", "AGENT", "STARTED (UTC)", "ID")] + [
        (run.state, preview(run.agent or "-", 40), f"{run.started_at:%Y-%m-%d %H:%M:%S}", run.id)
        for run in runs
    ]
    width = max(len(row[1]) for row in rows)
    for state, agent, started, id in rows:
        yield f"{state:<10}  {agent:<{width}}  {started:<19}  {id}".replace("\n", "\\n")


def table_text(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    table = [[cell.replace("\n", "\\n") for cell in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def spending(status: RunStatus) -> str:
    return spending_text(status.usage, status)


def status_lines(status: RunStatus, hints: Hints) -> Iterator[str]:
    error = status.error
    fields = [
        ("state", status.state),
        ("agent", status.agent),
        ("step", str(status.step)),
        ("usage", spending(status)),
        ("waiting for", status.waiting_for),
        ("queued", status.queued),
        *(
            ("sub-agent", f"{a.agent} is {a.state} at step {a.step} (run {a.id})")
            for a in status.sub_agents
        ),
        *(("notice", notice) for notice in status.notices),
        ("error", error and f"{error.kind}: {error.message}"),
    ]
    yield from (f"{name:<12} {preview(str(value), 2000)}" for name, value in fields if value)
    if status.state in OPEN_STATES:
        yield from map(hints.approval, status.pending_approvals)
        yield from map(hints.pending_call, status.pending_calls)
    if status.state == "paused":
        yield hints.resume(error.kind, error.message) if error else hints.resume()


_STEP_HEADINGS = [
    "STEP",
    "AGENT",
    "MODEL",
    "STARTED (UTC)",
    "SECONDS",
    "ATTEMPTS",
    "IN",
    "CACHED",
    "OUT",
    "COST",
    "NOTES",
]


def step_lines(steps: Sequence[Step]) -> Iterator[str]:
    """A table with sub-agents indented, and a total. `?` is unknown, and `~` an estimate."""
    tree = list(walk(steps))
    usages = [step.usage for _, step in tree if step.usage]
    known, unknown = sum(step.known_cost for _, step in tree), sum(s.cost is None for _, s in tree)
    costs = Costed(cost=None if unknown else known, known_cost=known)
    total = _amounts(sum(usages, Usage()) if usages else None, costs)
    gaps = f"{unknown} of unknown cost" if 0 < unknown < len(tree) else ""
    rows = [
        _STEP_HEADINGS,
        *(_step_row(*item) for item in tree),
        ["total", *[""] * 5, *total, gaps],
    ]
    widths = [max(map(len, column)) for column in zip(*(row[:-1] for row in rows), strict=True)]
    for row in rows:
        yield "  ".join([*map(str.ljust, row, widths), row[-1]]).rstrip()


def _step_row(depth: int, step: Step) -> list[str]:
    notes = [
        *(["summary"] if step.is_summary else []),
        *(f"✗ {error}" for error in dict.fromkeys(step.errors)),
        *(f"→ {preview(call.name, 64)}" for call in step.tool_calls),
        *([f"(run {preview(step.run_id, 255)})"] if depth and step.step == 1 else []),
    ]
    return [
        f"{'  ' * depth}{step.step}",
        preview("@".join(filter(None, [step.agent, step.version])) or "?", 60),
        preview(step.model or "?", 60),
        f"{step.started_at:%Y-%m-%d %H:%M:%S}" if step.started_at else "?",
        "?" if step.seconds is None else f"{step.seconds:.1f}",
        str(step.attempts or "?"),
        *_amounts(step.usage, step),
        " ".join(notes),
    ]


def _amounts(usage: Usage | None, costs: Costed) -> list[str]:
    about = "~" if usage and usage.estimated_calls else ""
    return [
        f"{about}{usage.input_token_count:,}" if usage else "?",
        cached_share(usage) if usage else "?",
        f"{about}{usage.output_token_count:,}" if usage else "?",
        cost_text(costs) if costs.cost is not None or costs.known_cost else "?",
    ]


def cached_share(usage: Usage) -> str:
    """The share of the input that was read from the provider's prompt cache, rounded down."""
    given, read = usage.input_token_count, usage.cache_read_input_token_count
    if not given:
        return "-"
    percent = min(100 * read // given, 100)
    return "<1%" if read and not percent else f"{percent}%"


def request_lines(sent: SentRequest) -> Iterator[str]:
    def as_json(value: object) -> str:
        return json.dumps(value, ensure_ascii=False)

    tools = [tool.get("hosted") or tool["function"] for tool in sent.tools]
    sections = {
        "instructions": sent.instructions,
        "tools": "\n".join(as_json({k: v for k, v in tool.items() if v}) for tool in tools),
        "options": "\n".join(f"{k} = {as_json(v)}" for k, v in sent.options.items() if v != {}),
        "output schema": as_json(sent.output_schema) if sent.output_schema else None,
    }
    for name, text in sections.items():
        if text:
            yield f"{name}:"
            yield indent(text, "  ")
    yield from transcript_lines(sent.messages)
