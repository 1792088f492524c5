import pytest

from perdure import retry
from perdure.agents.retry import check_retry, decide
from perdure.providers.errors import ModelError
from perdure.retry import RetryDecision

H = retry.http_status([429, 500])
PS = retry.provider_suggested()
NEVER = retry.never()
STEADY = {"backoff": {"jitter": False}}


def yes(delay=None):
    return lambda context: RetryDecision(True, delay)


async def approve(context):
    return RetryDecision(True, approve_unsafe_replay=True)


def http(status, kind="provider", **facts):
    return ModelError(kind, "it failed", status=status, **facts)


REFUSED = http(500, suggested=False)
UNSAFE = http(500, suggested=False, replay_safety="unsafe")
UNSAFE_STATEFUL = http(500, suggested=False, replay_safety="unsafe", stateful=True)


@pytest.mark.parametrize(
    ("error", "policy", "delay"),
    [
        (http(429, retry_after=120), H, 120),
        (http(429, retry_after=1e12), H, 900),
        (http(429, retry_after=1e12), retry.retry_after(), 900),
        (http(429, retry_after=120), yes(3), 3),
        (http(429, retry_after=0), H, 0),
        (http(400, retry_after=1.5), "retry_after", 1.5),
        (http(400), "retry_after", None),
        (http(503), H, None),
        (http(400), PS, None),
        (ModelError("network", "reset"), PS, None),
        (http(529, suggested=True), PS, 0.5),
        (ModelError("timeout", "stalled"), "network_error", 0.5),
        (http(500), "network_error", None),
        (REFUSED, H, 0.5),
        (REFUSED, retry.any(H, PS), None),
        (REFUSED, retry.any(PS, approve), None),
        (REFUSED, retry.any(retry.all(NEVER, PS), H), 0.5),
        (REFUSED, retry.any(retry.all(PS, NEVER), H), None),
        (REFUSED, {"any": [{"all": ["never", "provider_suggested"]}, {"http_status": [500]}]}, 0.5),
        (http(500), retry.any(NEVER, H), 0.5),
        (http(500), retry.any(), None),
        (http(500), retry.all(), None),
        (http(500), retry.any(yes(10), yes(20)), 10),
        (http(500), retry.all(yes(10), yes(20), H), 20),
        (http(500, stateful=True), H, None),
        (http(500, stateful=True), approve, None),
        (http(500, stateful=True, replay_safety="safe"), H, 0.5),
        (UNSAFE, yes(), None),
        (UNSAFE, retry.any(PS, H), None),
        (UNSAFE, retry.any(PS, approve), 0.5),
        (UNSAFE, retry.any(H, approve), 0.5),
        (UNSAFE, retry.all(PS, approve), 0.5),
        (UNSAFE, retry.all(PS, H), None),
        (UNSAFE_STATEFUL, approve, 0.5),
        (http(429, "quota", suggested=True), approve, None),
        (http(400, "context_overflow"), approve, None),
    ],
)
async def test_policies(error, policy, delay):
    decision = await decide(error, 1, {**STEADY, "policy": policy})
    assert (decision.retry, decision.delay) == (delay is not None, delay)
    assert decision.reason


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        *[(http(status), True) for status in (408, 409, 429, 500, 529, 599)],
        *[(http(status), False) for status in (400, 401, 403, 404)],
        (ModelError("network", "reset"), True),
        (ModelError("timeout", "stalled"), True),
        (ModelError("provider", "overloaded", suggested=True), True),
        (REFUSED, False),
    ],
)
async def test_default_policy(error, expected):
    assert (await decide(error, 1, {})).retry is expected


async def test_default_backoff_doubles_to_a_minute_and_then_gives_up():
    decisions = [await decide(http(500), attempt, STEADY) for attempt in range(1, 10)]
    assert [decision.delay for decision in decisions] == [0.5, 1, 2, 4, 8, 16, 32, 60, None]
    assert "max_retries (8)" in decisions[-1].reason


async def test_backoff_holds_at_its_cap_after_thousands_of_attempts():
    assert (await decide(http(500), 5000, {**STEADY, "max_retries": 9999})).delay == 60


async def test_jitter_spreads_the_backoff_but_not_retry_after():
    delays = {(await decide(http(500), 2, {})).delay for _ in range(20)}
    assert len(delays) > 1
    assert all(0.875 <= delay <= 1.125 for delay in delays)
    assert (await decide(http(429, retry_after=2), 1, {})).delay == 2


async def test_a_policy_sees_the_attempt_and_gives_the_reason():
    def policy(context):
        return RetryDecision(True, reason=f"{context.attempt} of {context.max_retries}")

    assert (await decide(http(400), 2, {"policy": policy, "max_retries": 3})).reason == "2 of 3"


async def test_a_broken_policy_stops_the_retries_and_is_named():
    decision = await decide(http(500), 1, {"policy": lambda context: 1 / 0})
    assert not decision.retry
    assert "ZeroDivisionError" in decision.reason


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"max_retry": 1}, "unknown field 'max_retry'"),
        ({"max_retries": -1}, "max_retries"),
        ({"backoff": {"intial": 1}}, "backoff.intial"),
        ({"policy": "always"}, "'always' is not a retry policy"),
        ({"policy": retry.never}, "must be called"),
        (retry.never(), "expected settings"),
    ],
)
def test_bad_settings_are_named(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        check_retry(settings)
