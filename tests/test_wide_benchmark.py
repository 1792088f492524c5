"""The table and the verdicts of the benchmark's stage `wide`."""

from benchmarks.interfaces import Sample
from benchmarks.rows.wide import Line, misses, table
from benchmarks.watched import Strain


def sample(ms, stall=1):
    return Sample(ms, Strain(stall_ms=stall, added_mb=2), Strain(added_mb=3))


def test_growth_beyond_the_input_s_and_long_stalls_are_misses():
    lines = [
        Line("Fork", "Python", "messages", (50, 1000), [sample(10), sample(200, 100)]),
        Line("Steps", "Gateway", "steps", (1, 10), [sample(10, 150), sample(300)]),
        Line("Start-up", "Python", "", (0,), [sample(70)]),
    ]
    assert table(lines).splitlines()[2::2] == [
        "| Fork | Python | 50 and 1,000 messages | 10 | 200 | 20 | 20 | 100 | 0 | 5 |",
        "| Start-up | Python |  | 70 |  |  |  | 1 | 0 | 5 |",
    ]
    assert list(misses(lines)) == [
        "Steps, Gateway: 30 times the time for 10 times the input",
        "Steps, Gateway: the worker stalled for 150 ms, over 100",
    ]
