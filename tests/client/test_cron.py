"""A cron line means what it means in a crontab. Temporal's server computes the times."""

import re
import uuid
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest

from perdure import Client, PerdureError
from perdure.client.cron import cron_spec

NOW = datetime(2030, 1, 1, tzinfo=UTC)
YEAR = datetime.now(UTC).year + 1
SUNDAY, FRIDAY = 6, 4


async def ticks(temporal, cron, zone):
    """The next year's ticks, in the zone's time."""
    client, id = Client(temporal.client, task_queue="unserved", store=False), str(uuid.uuid4())
    handle = await client.agent("agent").schedule(id, "Go", cron=cron, time_zone=zone)
    zone, found = ZoneInfo(zone or "UTC"), []
    start = datetime(YEAR, 1, 1, tzinfo=zone) - timedelta(seconds=1)
    try:
        while True:  # The server returns at most 1,000 at a time.
            request = ListScheduleMatchingTimesRequest(
                namespace=temporal.client.namespace, schedule_id=id
            )
            request.start_time.FromDatetime(found[-1] if found else start)
            request.end_time.FromDatetime(start.replace(year=YEAR))
            page = await temporal.client.workflow_service.list_schedule_matching_times(request)
            found += [time.ToDatetime(zone) for time in page.start_time]
            if len(page.start_time) < 1000:
                return [time.isoformat() for time in found]
    finally:
        await handle.delete()


def times_where(is_due, zone):
    zone = ZoneInfo(zone or "UTC")
    start = datetime(YEAR, 1, 1, tzinfo=zone).astimezone(UTC)
    times = [(start + timedelta(minutes=30 * n)).astimezone(zone) for n in range(367 * 48)]
    return [time.isoformat() for time in times if time.year == YEAR and is_due(time)]


def at(time, hour, minute=0):
    return (time.hour, time.minute) == (hour, minute)


@pytest.mark.parametrize(
    ("cron", "zone", "is_due"),
    [
        (
            "0 9 1,15 * FRI",
            None,
            lambda t: at(t, 9) and (t.day in (1, 15) or t.weekday() == FRIDAY),
        ),
        ("0 9 */2 * fri", None, lambda t: at(t, 9) and t.day % 2 and t.weekday() == FRIDAY),
        ("0 9 * * FRI-SUN # weekend", None, lambda t: at(t, 9) and t.weekday() >= FRIDAY),
        ("30 2 * * MON-SAT", "Europe/Berlin", lambda t: at(t, 2, 30) and t.weekday() != SUNDAY),
        ("0 * * 3,10 *", "Europe/Berlin", lambda t: t.minute == 0 and t.month in (3, 10)),
        ("0 * * 3,11 *", "America/New_York", lambda t: t.minute == 0 and t.month in (3, 11)),
        (
            "0 */2 * 3,10 *",
            "Europe/Berlin",
            lambda t: at(t, t.hour // 2 * 2) and t.month in (3, 10),
        ),
        ("*/30 2 * * *", "Europe/Berlin", lambda t: t.hour == 2),
        ("*/30 1 * * *", "America/New_York", lambda t: t.hour == 1),
        ("0 9 * * SUN", "America/Santiago", lambda t: at(t, 9) and t.weekday() == SUNDAY),
        ("0 9 * * SAT", "America/Santiago", lambda t: at(t, 9) and t.weekday() == 5),
        (
            "0 0 1,15 * SUN",
            "Europe/London",
            lambda t: at(t, 0) and (t.day in (1, 15) or t.weekday() == SUNDAY),
        ),
        ("0 1 * * *", "Europe/Berlin", lambda t: at(t, 1)),
        ("0 1,3 * * *", "Australia/Lord_Howe", lambda t: at(t, 1) or at(t, 3)),
    ],
)
async def test_temporal_ticks_when_a_crontab_would(temporal, cron, zone, is_due):
    assert await ticks(temporal, cron, zone) == times_where(is_due, zone)


@pytest.mark.parametrize(
    ("cron", "zone", "advice"),
    [
        ("30 2 * * *", "Europe/Berlin", "30 3 * * *"),
        ("30 1 * * *", "America/New_York", "30 0 * * *"),
        ("30 2 * * *", "America/New_York", "30 3 * * *"),
        ("@daily", "America/Santiago", "0 1 * * *"),
        ("30 23 * * *", "America/Santiago", "30 22 * * *"),
        ("CRON_TZ=Europe/Berlin 30 2 * * *", None, "30 3 * * *"),
    ],
)
async def test_a_time_that_the_clocks_touch_is_refused_with_one_that_ticks_nightly(
    temporal, cron, zone, advice
):
    with pytest.raises(PerdureError, match=rf"clocks in .* use '{re.escape(advice)}'"):
        cron_spec(cron, zone, NOW)
    zone = zone or "Europe/Berlin"
    days = [time[:10] for time in await ticks(temporal, advice, zone)]
    assert days == [time[:10] for time in times_where(lambda time: at(time, 12), zone)]


@pytest.mark.parametrize(
    ("cron", "zone", "problem"),
    [
        ("30 2 25 3 *", "Europe/Berlin", "change on 2035-03-25"),
        ("0 2,14 * * SUN", "Europe/Berlin", "use '0 3,14 * * SUN'"),
        ("0 30 9 * * ?", None, "write '30 9 * * *'"),
        ("0 22-2 * * *", None, "as in '22-23,0-2'"),
        ("0 24 * * *", None, "the hour can't be '24'"),
        ("0 9 L * *", None, "the day can't be 'L'"),
        ("*/0 9 * * *", None, "the minute can't be '*/0'"),
        ("0 9 * * FRI#1", None, "the weekday can't be 'FRI#1'"),
        ("0 9 * JU *", None, "the month can't be 'JU'"),
        ("@reboot", None, "five fields"),
        ("0 9 * * *", "../Oslo", "unknown time zone"),
        ("TZ=Asia/Tokyo 0 9 * * *", "Europe/Oslo", "give only one"),
    ],
)
def test_a_line_is_refused_with_its_cause(cron, zone, problem):
    with pytest.raises(PerdureError, match=f"invalid_input: cron: .*{re.escape(problem)}"):
        cron_spec(cron, zone, NOW)


@pytest.mark.parametrize("cron", ["@every 90s", "0 9 * * * 2040", "*/5 * * * * * *"])
def test_temporals_own_forms_stay_as_they_are(cron):
    assert cron_spec(cron, "Asia/Tokyo", NOW).cron_expressions == [cron]
