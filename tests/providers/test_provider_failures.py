import pytest

from perdure.providers.failures import ErrorClassifier, retry_delay

NOW = 1_700_000_000  # Tue, 14 Nov 2023 22:13:20 GMT


def gemini(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "45.837906927s"}]
    return [{"error": {"code": 429, "message": "Check your billing.", "details": details}}]


@pytest.mark.parametrize(
    ("body", "given", "kind", "status", "suggested"),
    [
        ("", 408, "timeout", 408, True),
        ("", 409, "provider", 409, True),
        (None, 402, "quota", 402, False),
        ({"detail": [{"loc": ["model"]}]}, 422, "invalid_input", 422, None),
        (gemini("RequestsPerMinute"), 429, "rate_limit", 429, True),
        (gemini("RequestsPerDayPerProject"), 429, "quota", 429, False),
        ({"details": {"error_code": "enforced_spend_limit_reached"}}, 429, "quota", 429, False),
        ({"error": "Input is longer than the context length"}, 400, "context_overflow", 400, False),
        ({"message": "prompt is too long: 9 > 8"}, None, "context_overflow", 400, False),
        ({"type": "error", "error": {"type": "overloaded_error"}}, None, "provider", 529, True),
        ({"type": "error", "code": "rate_limit_exceeded"}, None, "rate_limit", 429, True),
        ({"error": {"code": 503}}, None, "provider", 503, True),
        ({"code": "invalid_prompt"}, None, "invalid_input", 400, None),
        ({"code": "never_seen"}, None, "provider", 500, True),
    ],
)
def test_classification(body, given, kind, status, suggested):
    error = ErrorClassifier("m").refused(body, given)
    assert (error.kind, error.status, error.suggested) == (kind, status, suggested)


@pytest.mark.parametrize(
    ("classifier", "status", "header", "advice"),
    [
        (ErrorClassifier("m"), 500, "false", (False, "unknown")),
        (ErrorClassifier("m", stateful=True), 500, "", (None, "unknown")),
        (ErrorClassifier("m", stateful=True), 500, "true", (True, "safe")),
        (ErrorClassifier("m", side_effects=True), 500, "", (False, "unsafe")),
        (ErrorClassifier("m", side_effects=True), 429, "", (True, "unknown")),
    ],
)
def test_advice(classifier, status, header, advice):
    error = classifier.refused("", status, {"x-should-retry": header})
    assert (error.suggested, error.replay_safety) == advice


@pytest.mark.parametrize(
    ("after", "delay"),
    [
        ("1.5", 1.5),
        ("Tue, 14 Nov 2023 22:13:50 GMT", 30),
        ("Tue, 14 Nov 2023 22:13:00 GMT", None),
        ("Tue, 14 Nov 9999 22:13:00 GMT", None),
        ("Tue, 14 Nov 99999999999999 22:13:00 GMT", None),
        *[(junk, None) for junk in ("soon", "", "0", "-1", "nan", "inf")],
    ],
)
def test_retry_after(after, delay):
    assert retry_delay({"retry-after": after}, "", NOW) == delay


def test_other_delay_hints():
    assert retry_delay({"retry-after": "2", "retry-after-ms": "50"}, "", NOW) == 0.05
    assert ErrorClassifier("m").refused(gemini("PerMinute"), 429).retry_after == 45.837906927


def test_a_short_key_is_scrubbed_only_as_a_word():
    error = ErrorClassifier("m", secrets=lambda: ["x", ""]).refused("key x expired", 401)
    assert error.message.endswith("key [redacted] expired")
