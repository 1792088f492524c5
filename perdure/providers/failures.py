"""Classifying a failed attempt, the same way for every provider."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz

from perdure.protocol.values import clean_text
from perdure.providers.error_bodies import ErrorBody
from perdure.providers.errors import ModelError, ReplaySafety
from perdure.providers.redaction import redact

_ABSURD_DELAY = 365 * 86_400


class StreamError(Exception):
    """A parser met the provider's error inside a 200 stream."""

    def __init__(self, body: object) -> None:
        self.body = body


@dataclass(frozen=True)
class ErrorClassifier:
    """One request, as far as it matters once it has failed.

    `side_effects` says that it offers a hosted tool that can change something. `secrets` is called
    only on failure.
    """

    model: str
    stateful: bool = False
    side_effects: bool = False
    secrets: Callable[[], Iterable[str]] = field(default=tuple, repr=False)

    def refused(
        self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None
    ) -> ModelError:
        """The provider sent an error. One inside a stream gets the status it would have had."""
        report, headers = ErrorBody.of(body), headers or {}
        began = status is None
        status = status or report.implied_status()
        kind = report.kind(status)
        advice = {"true": True, "false": False}.get(headers.get("x-should-retry", "").lower())
        safety: ReplaySafety = "unknown"
        if kind in ("quota", "context_overflow"):
            advice = False
        elif advice:
            safety = "safe"
        elif self.side_effects and (began or status >= 500):
            advice, safety = False, "unsafe"
        elif advice is None and not self.stateful and (status in (408, 409, 429) or status >= 500):
            advice = True
        return ModelError(
            kind,
            f"{self.model} answered {status}: {self._scrub(report.message) or 'no reason given'}",
            status=status,
            code=clean_text(self._scrub(report.codes[0]))[:100] if report.codes else None,
            suggested=advice,
            retry_after=retry_delay(headers, report.detail("retryDelay"), time.time()),
            replay_safety=safety,
            stateful=self.stateful,
        )

    def broke(self, kind: str, reason: str, *, sent: bool = True) -> ModelError:
        """No usable answer came, and the provider didn't say why."""
        unsafe = sent and self.side_effects
        return ModelError(
            kind,
            f"{self.model}: {self._scrub(reason)}",
            suggested=False if unsafe else None,
            replay_safety="unsafe" if unsafe else "unknown" if sent else "safe",
            stateful=self.stateful,
        )

    def disconnected(self, error: BaseException, idle_timeout: float) -> ModelError:
        """The HTTP library raised. Its errors go by name, as httpx and httpx2 share no class."""
        name = type(error).__name__
        if name in ("ReadTimeout", "WriteTimeout"):
            return self.broke("timeout", f"no bytes came for {idle_timeout:g} s (idle_timeout)")
        detail = f"{name}: {error}".removesuffix(": ")
        if name in ("ConnectError", "ConnectTimeout", "PoolTimeout"):
            return self.broke("network", f"could not connect ({detail})", sent=False)
        return self.broke("network", f"the connection broke ({detail})")

    def _scrub(self, text: str) -> str:
        return redact(text, self.secrets())


def retry_delay(headers: Mapping[str, str], in_body: str, now: float) -> float | None:
    """The first usable hint of how many seconds to wait."""
    after = headers.get("retry-after", "")
    hints = (
        _number(headers.get("retry-after-ms", "")) / 1000,
        _number(after),
        _timestamp(after) - now,
        _number(in_body.removesuffix("s")),
    )
    return next((hint for hint in hints if 0 < hint < _ABSURD_DELAY), None)


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text)
    return math.nan


def _timestamp(text: str) -> float:
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return mktime_tz(date)
    return math.nan
