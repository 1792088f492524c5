"""Prometheus metrics of model and tool calls."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from perdure.activities.telemetry import Hook, ObservedCall, ObservedToolCall
from perdure.protocol.errors import PerdureError
from perdure.protocol.values import preview

try:
    from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, start_http_server
except ModuleNotFoundError as error:
    _reason = f"telemetry needs {error.name}: pip install 'perdure[telemetry]'"
    raise ModuleNotFoundError(_reason, name=error.name) from None

__all__ = ["Metrics"]

MAX_UNDECLARED_MODELS = 20
"""Callers can name any model, and each label is kept until the process ends."""

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300, 600)


class Metrics(Hook):
    """Counts in this registry. Make one for each registry, and share it among workers.

    Public members: none.
    """

    def __init__(self, registry: CollectorRegistry = REGISTRY) -> None:
        def counter(name: str, about: str, *labels: str) -> Counter:
            return Counter(f"perdure_{name}", about, ("agent", *labels), registry=registry)

        def histogram(name: str, about: str) -> Histogram:
            labels = ("agent", "model")
            return Histogram(f"perdure_{name}", about, labels, registry=registry, buckets=_SECONDS)

        self._tokens = counter("tokens", "Tokens that providers reported.", "model", "type")
        self._calls = counter("model_calls", "Attempts at model calls.", "model", "outcome")
        self._retries = counter("retries", "Model calls made again.", "model", "kind")
        self._tools = counter("tool_calls", "Tool calls.", "tool", "outcome")
        self._first_token = histogram("time_to_first_token_seconds", "Until the first output.")
        self._duration = histogram("model_call_seconds", "Until an attempt ended.")
        self._declared: set[str] = set()
        self._undeclared: set[str] = set()

    def serving(self, model: str) -> None:
        self._declared.add(model)

    @contextmanager
    def model_call(self, call: ObservedCall) -> Iterator[None]:
        yield
        # A name that never answered takes no label, so misspellings don't use them up.
        has_room = len(self._undeclared) < MAX_UNDECLARED_MODELS
        if has_room and not call.error and call.model not in self._declared:
            self._undeclared.add(call.model)
        labels, usage = (call.agent, self._label(call.model)), call.fold.response().usage
        self._calls.labels(*labels, call.error or "ok").inc()
        self._duration.labels(*labels).observe(time.monotonic() - call.started)
        if call.seconds_to_first_token is not None:
            self._first_token.labels(*labels).observe(call.seconds_to_first_token)
        for kind, count in (
            ("input", usage.input_token_count),
            ("output", usage.output_token_count),
            ("cache_read", usage.cache_read_input_token_count),
            ("cache_creation", usage.cache_creation_input_token_count),
            ("reasoning", usage.reasoning_output_token_count),
        ):
            if count > 0:
                self._tokens.labels(*labels, kind).inc(count)

    @contextmanager
    def tool_call(self, call: ObservedToolCall) -> Iterator[None]:
        yield
        outcome = call.error or ("ok" if call.has_returned else "delegated")
        self._tools.labels(call.agent, call.tool, outcome).inc()

    def retry(self, agent: str, model: str, kind: str) -> None:
        self._retries.labels(agent, self._label(model), kind).inc()

    def _label(self, model: str) -> str:
        return preview(model) if model in self._declared or model in self._undeclared else "other"


def serve_metrics(host: str, port: int) -> Metrics:
    """Serve the default registry until the process ends."""
    try:
        start_http_server(port, host)
    except OSError as error:
        reason = f"can't serve metrics on {host}:{port}: {error}"
        advice = "set another PERDURE_METRICS_PORT or PERDURE_METRICS_HOST"
        raise PerdureError("invalid_input", f"{reason}; {advice}") from None
    return Metrics()
