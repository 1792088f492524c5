"""The benchmark's ratios and verdicts."""

import pytest

from benchmarks.report import ROWS, Verdict, judge, misses, table

US = "perdure-sqlite"
ROW = {row.key: row for row in ROWS}


@pytest.mark.parametrize(
    ("key", "ours", "first", "second", "ratio", "met"),
    [
        ("run_cpu_streamed", 25, 50, 100, 0.5, True),
        ("run_cpu_streamed", 40, 100, 50, 0.8, False),
        ("streams", 250, 8, 10, 25, True),
        ("streams", 200, 10, 8, 20, False),
        ("history", 1, "died", 100, 0.01, True),
        ("history", 1, "died", "died", None, None),
        ("history", "not measured", 100, 100, None, None),
        ("streams", 100, 0, 0, None, None),
        ("stream_events", 0, 300, 400, 0, True),
        ("stream_events", 3, 300, 400, 0.01, False),
        ("heartbeats", 6, 3, 4, 2, True),
        ("heartbeats", 7, 14, 20, 0.5, False),
        ("step_1000", 20, 1, 1, 2, True),
        ("step_1000", 25, "died", "died", 2.5, False),
        ("bill_openai", 0.125, 1, 1.25, 0.125, True),
        ("bill_openai", 0.25, 1, 1.25, 0.25, False),
        ("bill_openai", 0.125, 0.125, 1, 1, False),
        ("memory_200", 100, 200, 400, 0.5, None),
    ],
)
def test_a_figure_is_judged_against_the_best_peer_or_itself(key, ours, first, second, ratio, met):
    figures = {
        "step_10": {US: 10},
        key: {US: ours, "openai-agents": first, "pydantic-ai": second, "floor": 0.1},
    }
    assert judge(ROW[key], figures, US) == Verdict(ratio, met)


def test_the_table_shows_measured_rows_and_misses_are_listed_apart():
    figures = {"latency": {US: 120.04, "openai-agents": 100, "pydantic-ai": "died | twice"}}
    assert table(figures, [US, "openai-agents", "pydantic-ai"]).splitlines()[2:] == [
        "| The same: latency alone (ms) | 120 | 100 | died / twice | 1.2 |"
    ]
    assert misses(figures) == ["latency, perdure-sqlite: 1.2, and the target is at most 1.15"]


def test_each_store_is_held_to_its_own_target():
    figures = {"run_cpu": {US: 120, "perdure-postgres": 120, "openai-agents": 100}}
    assert misses(figures) == ["run_cpu, perdure-sqlite: 1.2, and the target is at most 1.1"]
