"""Reports on replays, as lines for a terminal and as a page. All of a run's text is escaped."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from html import escape

from perdure.client.replays import ChangeKind, ReplayedRun, ReplaySummary
from perdure.protocol.recording import Answers, Difference, ReplayReport, Spending
from perdure.protocol.usage import cost_text

MAX_DIFFED = 4000
"""Longer answers are shown without marks, since comparing takes quadratic time."""
CHANGES: dict[ChangeKind, str] = {
    "hooks": "Changed hooks",
    "failure": "Changed failures",
    "calls": "Changed calls",
    "words": "Changed words",
}
_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Replay report</title>
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 75rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
details { border: 1px solid #8885; border-radius: 6px; margin: .75rem 0; padding: .5rem 1rem }
summary { cursor: pointer; font-weight: 600 }
table { width: 100%; table-layout: fixed; border-collapse: collapse; margin: .5rem 0 }
caption, th { text-align: start; opacity: .75; font-size: .9em }
th, td { padding: .4rem .6rem; vertical-align: top; border: 1px solid #8884 }
td, blockquote { white-space: pre-wrap; unicode-bidi: plaintext }
blockquote { margin: .5rem 0; padding-left: .75rem; border-left: 3px solid #8886 }
del, ins { text-decoration: none } del { background: #f004 } ins { background: #0b04 }
</style>
"""


def report_lines(report: ReplayReport) -> Iterator[str]:
    if not (found := report.difference):
        yield "No difference."
    else:
        yield f"No verdict: {found}" if found.is_unknown else f"The first difference: {found}"
    yield ""
    yield f"recorded   {_spent(report.recorded)}"
    yield f"replayed   {_spent(report.replayed)}"
    if report.whole_run.steps > report.recorded.steps:
        yield f"whole run  {_spent(report.whole_run)}"
    if report.changed:
        yield f"changed    {', '.join(report.changed)}"
    yield from (f"notice     {notice}" for notice in report.notices)


def summary_lines(summary: ReplaySummary) -> Iterator[str]:
    turns = _turns(summary)
    for title, runs in _sections(summary):
        yield f"{title}:"
        for run in runs:
            told = [run.reason] if run.reason else map(str, _shown_differences(run))
            yield from (f"  {_name(run, turns)}: {text}".replace("\n", "\n  ") for text in told)
        yield ""
    yield from _totals(summary)


def page(summary: ReplaySummary) -> str:
    """Return one HTML page, which loads nothing and has no script."""
    (verdict, *facts), turns = _totals(summary), _turns(summary)
    parts = [_HEAD, f"<h1>{escape(verdict)}</h1>"]
    parts.append(f"<p>{'<br>'.join(escape(fact.replace('  ', ': ', 1)) for fact in facts)}</p>")
    for title, runs in [*_sections(summary), *[("The same", summary.same)] * bool(summary.same)]:
        parts.append(f"<h2>{title} ({len(runs):,})</h2>")
        parts += ("".join(_card(run, _name(run, turns))) for run in runs)
    return "\n".join([*parts, "</html>\n"])


def _sections(summary: ReplaySummary) -> Iterator[tuple[str, list[ReplayedRun]]]:
    for kind, title in CHANGES.items():
        if runs := [run for run in summary.different if run.kind == kind]:
            yield title, runs
    if summary.not_replayed:
        yield "Not replayed", summary.not_replayed


def _turns(summary: ReplaySummary) -> Counter[str]:
    runs = (*summary.same, *summary.different, *summary.not_replayed)
    return Counter(run.run_id for run in runs)


def _name(run: ReplayedRun, turns: Counter[str]) -> str:
    return f"{run.run_id} ({run.response_id})" if turns[run.run_id] > 1 else run.run_id


def _shown_differences(run: ReplayedRun) -> list[Difference]:
    """The first difference, and those after it that are more than words."""
    known = [found for found in run.differences if not found.is_unknown]
    return known[:1] + [found for found in known[1:] if not found.answers]


def _totals(summary: ReplaySummary) -> Iterator[str]:
    kinds = Counter(run.kind for run in summary.different)
    missing = summary.total - len(summary.same) - len(summary.different)
    counts = [f"{len(summary.same):,} the same"]
    counts += [
        f"{kinds[kind]:,} with {title.lower()}" for kind, title in CHANGES.items() if kind in kinds
    ]
    counts += [f"{missing:,} not replayed"] if missing else []
    yield f"{summary.total:,} run{'s' * (summary.total != 1)}: {', '.join(counts)}."
    yield f"recorded   {_spent(summary.recorded)}"
    yield f"replayed   {_spent(summary.replayed)}"
    yield f"job        {summary.job_id}, {cost_text(summary)} in all"
    if summary.stopped:
        yield f"stopped    {summary.stopped}"
    runs = (*summary.same, *summary.different, *summary.not_replayed)
    for notice in dict.fromkeys(notice for run in runs for notice in run.notices):
        yield f"notice     {notice}"


def _spent(spending: Spending) -> str:
    usage = spending.usage
    tokens = [f"{usage.input_token_count:,} tokens in", f"{usage.output_token_count:,} out"]
    facts = [
        cost_text(spending),
        f"{spending.steps:,} step{'s' * (spending.steps != 1)}",
        *(tokens if usage.total_token_count else []),
        *spending.models,
    ]
    return ", ".join(facts)


def _card(run: ReplayedRun, name: str) -> Iterator[str]:
    yield f"<details{' open' * bool(run.difference)}><summary><bdi>{escape(name)}</bdi></summary>"
    if run.reason:
        yield f"<p>{escape(run.reason)}</p>"
    if run.answers and run.answers.question:
        yield f"<blockquote>{escape(run.answers.question)}</blockquote>"
    known = [found for found in run.differences if not found.is_unknown]
    for found in known:
        texts = found.answers or Answers(recorded=found.recorded, replayed=found.replayed)
        judged = f". The judge: {found.reason}" if found.reason else ""
        yield _table(f"In {found.place}, the {found.subject}{judged}", texts)
    if run.answers and run.answers not in (found.answers for found in known):
        yield _table("The answer", run.answers)
    yield "</details>"


def _table(caption: str, answers: Answers) -> str:
    texts = (answers.recorded, answers.replayed)
    old, new = _marked(*("(no answer)" if text is None else text for text in texts))
    return (
        f"<table><caption>{escape(caption)}</caption><tr><th>Recorded</th><th>Replayed</th></tr>"
        f"<tr><td>{old}</td><td>{new}</td></tr></table>"
    )


def _marked(recorded: str, replayed: str) -> tuple[str, str]:
    """Return both texts as HTML, with the words marked that only one of them has."""
    old, new = (re.findall(r"\w+\s*|\W\s*", text) for text in (recorded, replayed))
    if len(old) + len(new) > MAX_DIFFED:
        return escape(recorded), escape(replayed)
    left, right = [], []
    for change, a, b, c, d in SequenceMatcher(None, old, new).get_opcodes():
        was, now = escape("".join(old[a:b])), escape("".join(new[c:d]))
        left.append(was if change == "equal" or not was else f"<del>{was}</del>")
        right.append(now if change == "equal" or not now else f"<ins>{now}</ins>")
    return "".join(left), "".join(right)
