"""The command line shows how much of the input was read from the prompt cache."""

import pytest

from perdure import Usage
from perdure.cli.reports import cached_share, step_lines
from perdure.protocol.steps import Step


def used(given, read):
    return Usage(input_token_count=given, cache_read_input_token_count=read)


@pytest.mark.parametrize(
    ("given", "read", "shown"),
    [
        (0, 0, "-"),
        (10, 0, "0%"),
        (1000, 1, "<1%"),
        (1000, 999, "99%"),
        (5, 5, "100%"),
        (5, 9, "100%"),
    ],
)
def test_a_share_never_looks_whole_or_empty_unless_it_is(given, read, shown):
    assert cached_share(used(given, read)) == shown


def test_the_total_of_steps_is_weighted_by_their_tokens():
    usages = [used(100, 0), used(900, 810), None]
    steps = [Step(run_id="r", step=n, usage=usage) for n, usage in enumerate(usages, 1)]
    head, *rows = step_lines(steps)
    assert [row[head.index("CACHED") :].split()[0] for row in rows] == ["0%", "90%", "?", "81%"]
