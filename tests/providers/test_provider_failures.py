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
        ({"type": "too_many_prompt_tokens"}, 400, "context_overflow", 400, False),
        ({"type": "exceeded_current_quota_error"}, 429, "quota", 429, False),
        ({"code": "invalid_prompt"}, None, "invalid_input", 400, None),
        ({"code": "never_seen"}, None, "provider", 500, True),
    ],
)
def test_classification(body, given, kind, status, suggested):
    error = ErrorClassifier("m").refused(body, given)
    assert (error.kind, error.status, error.suggested) == (kind, status, suggested)


WORDINGS = {
    "context_overflow": [
        (400, "You passed 9 input tokens. However, the model's context length is only 8 tokens"),
        (400, "max_tokens must be at least 1, got -412."),
        (400, "InvalidParameter: Range of input length should be [1, 129024]"),
        (400, "Prompt exceeds max length"),
        (400, "total message size 3000000 exceeds limit 2097152"),
        (400, "Prompt contains 9 tokens, too large for model with 8 maximum context length"),
        (400, "the request exceeds the available context size, try increasing it"),
    ],
    "quota": [
        (400, "Your credit balance is too low to access the Anthropic API."),
        (400, "You have reached your specified workspace API usage limits."),
        (429, "Insufficient balance or no resource package. Please recharge."),
        (403, "Your team has either used all available credits or reached its spending limit."),
    ],
    "auth": [(400, "Incorrect API key provided: xa***ey."), (400, "API key expired.")],
    "rate_limit": [(429, "You exceeded your current quota, please check your billing details.")],
    "invalid_input": [
        (400, "max_tokens must be at least 1, got 0."),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (500, "Conversation roles must alternate user/assistant/user/assistant/..."),
    ],
    "provider": [(500, "Context size has been exceeded.")],
}


@pytest.mark.parametrize(
    ("kind", "status", "message"),
    [(kind, *said) for kind, wordings in WORDINGS.items() for said in wordings],
)
def test_the_wording_decides_where_the_status_misleads(kind, status, message):
    error = ErrorClassifier("m").refused({"error": {"message": message}}, status)
    assert (error.kind, error.status) == (kind, status)
    if status != 400:
        assert error.suggested == (kind in ("rate_limit", "provider"))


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
