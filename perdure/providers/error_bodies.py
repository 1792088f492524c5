"""Reading the kind of a failure from the body of a provider's error."""

import json
import re
from dataclasses import dataclass
from typing import Any

_QUOTA_CODES = {
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit_reached",
    "billing_not_active",
    "enforced_spend_limit_reached",
    "contract_spend_limit_reached",
}
_OVERFLOW_CODES = {
    "context_length_exceeded",
    "exceed_context_size_error",
    "context_window_exceeded",
}
_OVERFLOW_WORDS = re.compile(
    r"maximum (context|prompt|model) length|prompt is too long|input is too long"
    r"|(exceed|longer than|greater than|larger than|overflow).{0,60}"
    r"context (length|window|size|limit)"
    r"|context (length|window|size).{0,30}exceed|input token count.{0,30}exceeds"
    r"|input length.{0,30}exceeds|exceeded model token limit|too many (input|prompt) tokens"
    r"|prompt token count.{0,30}exceeds|tokens \+ .{0,20}max_new_tokens.{0,5} must be"
    r"|reduce the length of the messages",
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


@dataclass(frozen=True)
class ErrorBody:
    """Whichever shape it came in: nested, flat, in an array, or plain text."""

    message: str
    codes: list[str]
    details: list[dict[str, Any]]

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
        # Quota goes by codes alone: the prose of a per-minute limit mentions billing too.
        limits = [limit for detail in self.details for limit in _objects(detail.get("violations"))]
        daily = any("PerDay" in str(limit.get("quotaId")) for limit in limits)
        if daily or _QUOTA_CODES.intersection(self.codes):
            return "quota"
        if status != 429 and self._overflowed():
            return "context_overflow"
        if self.detail("reason") == "API_KEY_INVALID":
            return "auth"
        return _KIND_OF_STATUS.get(status, "provider")

    def _overflowed(self) -> bool:
        return bool(
            _OVERFLOW_CODES.intersection(self.codes) or _OVERFLOW_WORDS.search(self.message)
        )


def _objects(value: object) -> list[dict[str, Any]]:
    return [v for v in (value if isinstance(value, list) else [value]) if isinstance(v, dict)]
