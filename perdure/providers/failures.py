"""Turning a failed attempt into a `ModelError` without secrets, the same way for every provider."""

import json
import math
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from perdure.protocol.values import clean_text
from perdure.providers.errors import ModelError, ReplaySafety

_QUOTA_CODES = {
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
    "exceeded_current_quota_error",
    "insufficient_balance",
    "insufficient_user_quota",
    "budget_exceeded",
    "Arrearage",
}
# "Quota" and "billing" are not enough, because the text of a rate limit may have those words too.
_QUOTA_WORDS = re.compile(
    r"(credit|account) balance is (too low|insufficient)"
    r"|insufficient (account |credit )?(balance|credits?|funds)"
    r"|(used all available|out of|doesn't have any) credits"
    r"|reached (your|its) (specified|monthly) .{0,20}(usage|spending) limit",
    re.IGNORECASE,
)
_BAD_KEY_WORDS = re.compile(
    r"(incorrect|invalid) (x-)?api.key|api.key (is )?(not valid|invalid|expired)", re.IGNORECASE
)
# llama.cpp and Ollama answer 500 to some requests that can never succeed.
_UNSUPPORTED_WORDS = re.compile(
    r"(image|audio|video) input is not supported|missing data required for image input"
    r"|roles must alternate|tools param requires --jinja",
    re.IGNORECASE,
)
# llama.cpp says this when its slots together fill their shared cache. A real overflow is a 400.
_SHARED_CACHE_FULL = "Context size has been exceeded."
_OVERFLOW_CODES = {
    "context_length_exceeded",
    "exceed_context_size_error",
    "context_window_exceeded",
    "too_many_prompt_tokens",
    "model_max_prompt_tokens_exceeded",
}
_OVERFLOW_WORDS = re.compile(
    r"maximum (context|prompt|model) length|prompt is too long|input is too long"
    r"|(exceed|longer than|greater than|larger than|overflow).{0,60}"
    r"context (length|window|size|limit)"
    r"|context (length|window|size).{0,30}exceed|input token count.{0,30}exceeds"
    r"|input length.{0,30}exceeds|exceeded model token limit|too many (input|prompt) tokens"
    r"|prompt token count.{0,30}exceeds|tokens \+ .{0,20}max_new_tokens.{0,5} must be"
    r"|reduce the length of the messages|context length is only|range of input length"
    r"|(prompt|input|messages?)( length)? exceeds? (the )?max(imum)? (length|tokens)"
    r"|total message size.{0,30}exceeds|too large for model with"
    # vLLM subtracts the prompt from the window, and then refuses the result.
    r"|max_tokens must be at least 1, got -",
    re.IGNORECASE,
)
_STATUS_OF_CODE = {
    **dict.fromkeys(_QUOTA_CODES, 429),
    **dict.fromkeys(_OVERFLOW_CODES, 400),
    "invalid_api_key": 401,
    "authentication_error": 401,
    "permission_error": 403,
    "model_not_found": 404,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "ramp_limit_exceeded": 429,
    "too_many_requests": 429,
    "resource_exhausted": 429,
    "server_is_overloaded": 503,
    "slow_down": 503,
    "timeout_error": 504,
    "overloaded_error": 529,
}
_BAD_REQUEST_CODE = re.compile(r"^(invalid|unsupported|image)_|_policy|^content_filter|image_file")
_KIND_OF_STATUS = {
    **dict.fromkeys((400, 404, 413, 422), "invalid_input"),
    401: "auth",
    402: "quota",
    403: "auth",
    408: "timeout",
    429: "rate_limit",
}

_ROUTE = "/(chat/completions|responses|messages)"
_BASE_URL_MISTAKES = {
    rf"^{_ROUTE}$": "The base URL has no path, and most servers need /v1 at its end.",
    rf"{_ROUTE}(/v1)?{_ROUTE}$": "The base URL must end before the route, which the SDK adds.",
    r"/v1/v1/": "The base URL must end before /v1, which the SDK adds.",
}
"""What a 404 for a path that matches probably means."""

_SILENCES = {"ReadTimeout", "WriteTimeout", "SocketTimeoutError"}
_FAILURES_TO_CONNECT = {
    *("ConnectError", "ConnectTimeout", "PoolTimeout"),
    *("ClientConnectorError", "ConnectionTimeoutError"),
}

_ABSURD_DELAY = 365 * 86_400

_PUBLIC_HEADER = re.compile(
    r"accept|content-|connection$|host$|user-agent$|x-stainless-|anthropic-version$", re.IGNORECASE
)


@dataclass(frozen=True)
class ErrorBody:
    """A provider's error, read from any shape: nested, flat, in an array, or plain text."""

    message: str
    codes: list[str]
    details: list[dict[str, Any]]
    param: str = ""

    @classmethod
    def of(cls, body: object) -> "ErrorBody":
        if isinstance(body, list) and body:
            body = body[0]
        if not isinstance(body, dict):
            return cls(str(body or "").strip(), [], [])
        inner = body.get("error")
        error = inner if isinstance(inner, dict) else body
        details = _objects(error.get("details"))
        codes = [detail.get("error_code") for detail in details]
        codes += [error.get(key) for key in ("code", "type", "status")]
        message = error.get("message") or error.get("detail") or inner or body or ""
        return cls(
            message if isinstance(message, str) else json.dumps(message, ensure_ascii=False),
            [str(code) for code in codes if code and code != "error"],
            details,
            # LiteLLM writes a missing one as "None", and the AI Gateway puts an object here.
            param if isinstance(param := error.get("param"), str) and param != "None" else "",
        )

    def detail(self, key: str) -> str:
        return next((str(detail[key]) for detail in self.details if key in detail), "")

    def implied_status(self) -> int:
        for code in map(str.lower, self.codes):
            if re.fullmatch("[45][0-9][0-9]", code):
                return int(code)
            if code in _STATUS_OF_CODE:
                return _STATUS_OF_CODE[code]
        return 400 if self._overflowed() or any(map(_BAD_REQUEST_CODE.search, self.codes)) else 500

    def kind(self, status: int) -> str:
        limits = [limit for detail in self.details for limit in _objects(detail.get("violations"))]
        daily = any("PerDay" in str(limit.get("quotaId")) for limit in limits)
        if daily or _QUOTA_CODES.intersection(self.codes) or _QUOTA_WORDS.search(self.message):
            return "quota"
        if status >= 500 and _SHARED_CACHE_FULL in self.message:
            return "provider"
        # OpenAI answers 429 to a request that is larger than a whole minute's limit of tokens.
        if self.message.startswith("Request too large") if status == 429 else self._overflowed():
            return "context_overflow"
        if self.detail("reason") == "API_KEY_INVALID":
            return "auth"
        if status in (400, 500) and _BAD_KEY_WORDS.search(self.message):
            return "auth"
        if status == 500 and _UNSUPPORTED_WORDS.search(self.message):
            return "invalid_input"
        # A proxy may answer 500 whatever the provider behind it said.
        if status == 500 and (implied := self.implied_status()) in (401, 402, 403, 429):
            return _KIND_OF_STATUS[implied]
        return _KIND_OF_STATUS.get(status, "provider")

    def _overflowed(self) -> bool:
        return bool(
            _OVERFLOW_CODES.intersection(self.codes) or _OVERFLOW_WORDS.search(self.message)
        )


def _objects(value: object) -> list[dict[str, Any]]:
    return [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, dict)]


class StreamError(Exception):
    """A parser met the provider's error inside a 200 stream."""

    def __init__(self, body: object) -> None:
        self.body = body


@dataclass(frozen=True)
class ErrorClassifier:
    """Turns the failures of one request into `ModelError`s that say whether a retry is safe."""

    model: str
    stateful: bool = False
    """Whether the request continues a conversation that the provider keeps."""
    side_effects: bool = False
    """Whether the request offers a hosted tool that can change something."""
    secrets: Callable[[], Iterable[str]] = field(default=tuple, repr=False)
    """Returns the values to redact. It is called only after a failure."""

    def refused(
        self,
        body: object,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        path: str = "",
    ) -> ModelError:
        """Classify a provider's error. One inside a stream gets the status it would have had.

        The request's `path` can show that its base URL is wrong.
        """
        report, headers = ErrorBody.of(body), headers or {}
        began = status is None
        status = status or report.implied_status()
        kind = report.kind(status)
        advice = {"true": True, "false": False}.get(headers.get("x-should-retry", "").lower())
        safety: ReplaySafety = "unknown"
        is_permanent_500 = status == 500 and kind in ("invalid_input", "auth")
        if kind in ("quota", "context_overflow") or is_permanent_500:
            advice = False
        elif advice:
            safety = "safe"
        elif self.side_effects and (began or status >= 500):
            advice, safety = False, "unsafe"
        elif advice is None and not self.stateful and (status in (408, 409, 429) or status >= 500):
            advice = True
        reason = self._scrub(report.message) or "no reason given"
        if status == 404 and "model_not_found" not in report.codes:
            reason = _with_base_url_advice(reason, path)
        return ModelError(
            kind,
            f"{self.model} answered {status}: {reason}",
            status=status,
            code=clean_text(self._scrub(report.codes[0]))[:100] if report.codes else None,
            suggested=advice,
            retry_after=retry_delay(headers, report.detail("retryDelay"), time.time()),
            replay_safety=safety,
            stateful=self.stateful,
            param=clean_text(self._scrub(report.param))[:100] if report.param else None,
        )

    def broke(self, kind: str, reason: str, *, sent: bool = True) -> ModelError:
        """The error for an attempt that got no usable answer, and no reason from the provider."""
        unsafe = sent and self.side_effects
        return ModelError(
            kind,
            f"{self.model}: {self._scrub(reason)}",
            suggested=False if unsafe else None,
            replay_safety="unsafe" if unsafe else "unknown" if sent else "safe",
            stateful=self.stateful,
        )

    def disconnected(self, error: BaseException, idle_timeout: float) -> ModelError:
        """Classify an HTTP library's error by its name, since the libraries share no class."""
        # OpenAI's aiohttp transport reports a connection that broke as one that was never made.
        if error.__cause__ and type(error.__cause__).__module__.startswith("aiohttp."):
            error = error.__cause__
        names = {kind.__name__ for kind in type(error).__mro__}
        if names & _SILENCES:
            return self.broke("timeout", f"no bytes came for {idle_timeout:g} s (idle_timeout)")
        detail = f"{type(error).__name__}: {error}".removesuffix(": ")
        if names & _FAILURES_TO_CONNECT:
            return self.broke("network", f"could not connect ({detail})", sent=False)
        return self.broke("network", f"the connection broke ({detail})")

    def _scrub(self, text: str) -> str:
        return redact(text, self.secrets())


def _with_base_url_advice(reason: str, path: str) -> str:
    for pattern, advice in _BASE_URL_MISTAKES.items():
        if re.search(pattern, path):
            return f"{reason.rstrip('.')}. {advice}"
    return reason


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


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        # A placeholder key such as "x" must not match inside other words.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"\b{re.escape(secret)}\b"
        text = re.sub(pattern, "[redacted]", text)
    return text


def client_secrets(client: Any) -> list[str]:
    query = [*client.default_query.values(), *client.base_url.params.values()]
    return [
        getattr(client, "api_key", None) or "",  # Vertex's client has none.
        client.base_url.password,
        *header_secrets({**client.auth_headers, **client.default_headers}),
        *(value for value in query if isinstance(value, str)),
    ]


def header_secrets(headers: Mapping[str, object]) -> list[str]:
    """The header values that must not show in an error, with and without their scheme."""
    private = [value for name, value in headers.items() if not _PUBLIC_HEADER.match(name)]
    return [s for value in private if isinstance(value, str) for s in (value, *value.split()[-1:])]


def tool_secrets(tools: Iterable[object]) -> list[str]:
    """The credentials in hosted tools, such as a remote MCP server's."""
    found = []
    for tool in tools:
        if isinstance(tool, Mapping):
            tokens = {key: tool.get(key) for key in ("authorization", "authorization_token")}
            found += header_secrets({**(tool.get("headers") or {}), **tokens})
    return found
