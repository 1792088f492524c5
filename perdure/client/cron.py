"""From a crontab's line to a Temporal schedule that ticks at the same times.

Temporal reads a line differently. It needs both day fields to match, where a crontab needs either,
so such a line becomes two. Around a change of the clocks its calendars add and lose ticks, so a
line that comes near one becomes an interval, from which the other times are excluded. A crontab
also makes up for a set time that the clocks skip, and runs one that they repeat only once. No
schedule can say that, so such a line is refused.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from temporalio.client import (
    ScheduleCalendarSpec,
    ScheduleIntervalSpec,
    ScheduleRange,
    ScheduleSpec,
)

from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview

YEARS_CHECKED = 28
"""Dates then fall on the same weekdays again."""
_A_MINUTE, _AN_HOUR, _A_WEEK = timedelta(minutes=1), timedelta(hours=1), timedelta(weeks=1)
_EXAMPLE = "'0 9 * * MON-FRI'"
_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_RANGE = re.compile(r"(?:\*|([a-z0-9]{1,9})(?:-([a-z0-9]{1,9}))?)(?:/([1-9][0-9]{0,3}))?")


class _Unit(NamedTuple):
    """What a field counts. The `names` stand for the values from the `least`."""

    name: str
    least: int
    most: int
    names: str = ""

    def values(self, text: str) -> set[int]:
        values: set[int] = set()
        for part in text.lower().split(","):
            if not (found := _RANGE.fullmatch(part)):
                raise self._refusal(text)
            first, last, step = found.groups()
            start = self._value(first, text) if first else self.least
            end = self._value(last, text) if last else self.most if step or not first else start
            if self is _WEEKDAY and end == 0 < start:  # As in FRI-SUN.
                end = 7
            if end < start:
                raise self._refusal(text, f", as in '{start}-{self.most},{self.least}-{end}'")
            values.update(range(start, end + 1, int(step or 1)))
        return {value % 7 for value in values} if self is _WEEKDAY else values

    def ranges(self, *, without: str) -> list[ScheduleRange]:
        values = self.values("*") - (self.values(without) if without else set())
        starts = sorted(value for value in values if value - 1 not in values)
        ends = sorted(value for value in values if value + 1 not in values)
        return list(map(ScheduleRange, starts, ends))

    def _value(self, word: str, text: str) -> int:
        named = enumerate(self.names.split(), self.least)
        fitting = [value for value, name in named if len(word) > 1 and name.startswith(word)]
        if word.isdigit() and self.least <= int(word) <= self.most:
            return int(word)
        if len(fitting) != 1:
            raise self._refusal(text)
        return fitting[0]

    def _refusal(self, text: str, example: str = f", as in {_EXAMPLE}") -> PerdureError:
        return _refused(
            f"the {self.name} can't be {preview(text)!r}; use *, or numbers and rising ranges from "
            f"{self.least} to {self.most}{example}"
        )


_SECOND, _MINUTE = _Unit("second", 0, 59), _Unit("minute", 0, 59)
_HOUR, _DAY, _YEAR = _Unit("hour", 0, 23), _Unit("day", 1, 31), _Unit("year", 2000, 2100)
_MONTH = _Unit(
    "month",
    1,
    12,
    "january february march april may june july august september october november december",
)
_WEEKDAY = _Unit("weekday", 0, 7, "sunday monday tuesday wednesday thursday friday saturday")


@dataclass(frozen=True)
class _Line:
    """A line's fields as they were written. Temporal's longer lines add a second and a year."""

    minute: str
    hour: str
    day: str
    month: str
    weekday: str
    year: str = ""
    second: str = ""

    @classmethod
    def parse(cls, text: str) -> "_Line":
        fields = _NICKNAMES.get(text, text).split()
        if len(fields) == 7:
            fields = [*fields[1:], fields[0]]
        elif len(fields) == 6 and not re.match(r"\d{4}", fields[5]):
            # Temporal would take the last for a year, and other schedulers the first for a second.
            raise _refused(
                f"a line has five fields, and {preview(text)!r} has six; if the first is the "
                f"second, write {preview(' '.join(fields[1:]).replace('?', '*'))!r}"
            )
        elif len(fields) not in (5, 6):
            raise _refused(f"a line has five fields, as in {_EXAMPLE}, not {preview(text)!r}")
        return cls(*fields)

    def __str__(self) -> str:
        fields = (self.second, self.minute, self.hour, self.day, self.month, self.weekday)
        return " ".join((*fields, self.year)).strip()

    def for_temporal(self) -> list["_Line"]:
        """Lines whose day fields must both match, and which together mean this one."""
        line = self
        if "-" in self.weekday and re.search(r"-(su|0)", self.weekday, re.IGNORECASE):
            days = sorted(_WEEKDAY.values(self.weekday))
            line = replace(self, weekday=",".join(map(str, days)))
        if self.takes_either_day:
            return [replace(line, weekday="*"), replace(line, day="*")]
        return [line]

    def exclusions(self) -> list[ScheduleCalendarSpec]:
        """Calendars that together match every time that this line doesn't name."""
        units = {"second": _SECOND, "minute": _MINUTE, "hour": _HOUR, "month": _MONTH}
        units |= {"day_of_month": _DAY, "day_of_week": _WEEKDAY}
        days = {"day_of_month": self.day, "day_of_week": self.weekday}
        groups = [{"minute": self.minute}, {"hour": self.hour}, {"month": self.month}]
        groups += [days] if self.takes_either_day else [{name: days[name]} for name in days]
        found = []
        for group in groups:
            fields: dict[str, Any] = {
                name: unit.ranges(without=group.get(name, "")) for name, unit in units.items()
            }
            if all(fields.values()):
                found.append(ScheduleCalendarSpec(**fields, comment=f"Not in {self}"[:200]))
        return found

    def ticks_among(self, times: list[datetime]) -> list[datetime]:
        """Those of the local `times` that this line names."""
        _SECOND.values(self.second or "0")
        minutes, hours = _MINUTE.values(self.minute), _HOUR.values(self.hour)
        months, years = _MONTH.values(self.month), _YEAR.values(self.year or "*")
        days = [(_DAY.values(p.day), _WEEKDAY.values(p.weekday)) for p in self.for_temporal()]
        return [
            time
            for time in times
            if time.minute in minutes and time.hour in hours
            if time.month in months and time.year in years
            if any(time.day in day and time.isoweekday() % 7 in week for day, week in days)
        ]

    @property
    def takes_either_day(self) -> bool:
        """A crontab looks only at a field's first character to tell whether it is restricted."""
        return not (self.day.startswith("*") or self.weekday.startswith("*"))

    @property
    def is_at_set_times(self) -> bool:
        """Other lines simply follow the clock through a change."""
        is_hourly = len(_HOUR.values(self.hour)) == 24
        return not (is_hourly or self.minute.startswith("*") or self.hour.startswith("*"))


class _Change(NamedTuple):
    """At the UTC `time`, a zone's offset from UTC changes from `before` to `after`."""

    time: datetime
    before: timedelta
    after: timedelta

    def minutes(self, lead: timedelta = timedelta()) -> list[datetime]:
        """The local times that are skipped or repeated, and those in the `lead` before them."""
        first = self.time.replace(tzinfo=None) + min(self.before, self.after) - lead
        count = (abs(self.after - self.before) + lead) // _A_MINUTE
        return [first + minute * _A_MINUTE for minute in range(count)]


def cron_spec(cron: str, time_zone: str | None, now: datetime) -> ScheduleSpec:
    """The spec that means what the line means in a crontab, or else `invalid_input`."""
    # Without a space before it, a # is another scheduler's way to name a week of the month.
    text, _, comment = (part.strip() for part in " ".join(cron.split()).partition(" #"))
    if found := re.match(r"(?:CRON_)?TZ=(\S+)\s+", text):
        if time_zone not in (None, found[1]):
            raise _refused(f"the line names the time zone {preview(found[1])!r}; give only one")
        time_zone, text = found[1], text[found.end() :]
    if text.startswith("@every"):
        return ScheduleSpec(cron_expressions=[text], time_zone_name=time_zone)
    line = _Line.parse(text)
    changes = list(_changes(_zone(time_zone), now)) if time_zone else []
    changed = [minute for change in changes for minute in change.minutes()]
    if (ticks := line.ticks_among(changed)) and line.is_at_set_times:
        raise _refused(
            f"the clocks in {time_zone} change on {ticks[0]:%Y-%m-%d}, and Temporal would skip or "
            f"repeat the tick at {ticks[0]:%H:%M}; use {str(_moved(line, changed))!r}, or leave "
            "out the time zone and give the time in UTC"
        )
    if not line.year and _is_upset(line, changes):
        intervals = _intervals(line, changes)
        return ScheduleSpec(intervals=intervals, skip=line.exclusions(), time_zone_name=time_zone)
    suffix = f" # {comment}" if comment else ""
    lines = [f"{part}{suffix}" for part in line.for_temporal()]
    return ScheduleSpec(cron_expressions=lines, time_zone_name=time_zone)


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise _refused(
            f"unknown time zone {preview(str(name))!r}; use a name such as 'Europe/Oslo'. On a "
            "system that has no time zones, install the package tzdata"
        ) from None


def _changes(zone: ZoneInfo, now: datetime) -> Iterator[_Change]:
    def offset(time: datetime) -> timedelta:
        return time.astimezone(zone).utcoffset() or timedelta()

    first = now.astimezone(UTC).replace(second=0, microsecond=0)
    for week in range(YEARS_CHECKED * 53):
        early, late = first + week * _A_WEEK, first + (week + 1) * _A_WEEK
        if offset(early) == offset(late):
            continue
        while late - early > _A_MINUTE:
            middle = early + (late - early) // _A_MINUTE // 2 * _A_MINUTE
            early, late = (middle, late) if offset(middle) == offset(early) else (early, middle)
        yield _Change(late, offset(early), offset(late))


def _is_upset(line: _Line, changes: list[_Change]) -> bool:
    """Whether Temporal's calendar for the line may add or lose a tick at a change.

    It can repeat the hour before the change, and it mistakes the weekday of a day without midnight.
    """
    skipped = (time for c in changes if c.after > c.before for time in c.minutes())
    if line.weekday != "*" and any(time.hour == 0 for time in skipped):
        return True
    return bool(line.ticks_among([time for c in changes for time in c.minutes(_AN_HOUR)]))


def _intervals(line: _Line, changes: list[_Change]) -> list[ScheduleIntervalSpec]:
    """Intervals that tick at the line's minutes in every hour, under each of the zone's offsets."""
    offsets = {offset // _A_MINUTE for c in changes for offset in (c.before, c.after)}
    phases = {
        (minute - offset) % 60 for minute in _MINUTE.values(line.minute) for offset in offsets
    }
    period = next(n for n in range(1, 61) if {(phase + n) % 60 for phase in phases} == phases)
    first = sorted(phase for phase in phases if phase < period)
    return [ScheduleIntervalSpec(period * _A_MINUTE, phase * _A_MINUTE) for phase in first]


def _moved(line: _Line, changed: list[datetime]) -> _Line:
    """The line, with each hour that a change touches moved to the nearest one of that day."""
    touched = {time.hour for time in replace(line, hour="*").ticks_among(changed)}
    safe = [hour for hour in range(23, -1, -1) if hour not in touched]
    hours = {min(safe, key=lambda other: abs(other - hour)) for hour in _HOUR.values(line.hour)}
    return replace(line, hour=",".join(map(str, sorted(hours))))


def _refused(reason: str) -> PerdureError:
    return PerdureError("invalid_input", f"cron: {reason}")
