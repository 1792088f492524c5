"""What the environment says of a worker."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import Field, Json, PositiveInt, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from temporalio.client import Client
from temporalio.worker import Interceptor

from perdure.activities.telemetry import Hook
from perdure.agents.middleware import Middleware, check_middleware
from perdure.client.codec import load_named
from perdure.protocol import names
from perdure.protocol.activity_io import HEARTBEAT_SECONDS
from perdure.protocol.errors import PerdureError
from perdure.store.transcript_cache import CACHE_MB
from perdure.variables import variable
from perdure.worker.webhook import Webhook


def with_named_middleware(given: Iterable[Middleware] = ()) -> tuple[Middleware, ...]:
    """The middleware that PERDURE_MIDDLEWARE names, outermost first, and then what is given.

    An instance that is in both runs once.
    """
    listed = filter(None, map(str.strip, variable("PERDURE_MIDDLEWARE").split(",")))
    named = check_middleware(load_named("PERDURE_MIDDLEWARE", name, Middleware) for name in listed)
    return tuple({id(item): item for item in (*named, *check_middleware(given))}.values())


class WorkerSettings(BaseSettings):
    """The settings of a worker that serves agents and nothing else.

    Each field is read from the variable of its name, with the prefix `PERDURE_`.
    """

    model_config = SettingsConfigDict(env_prefix="PERDURE_", env_ignore_empty=True)

    task_queue: str = names.TASK_QUEUE
    max_activities: PositiveInt = 1000
    """Model calls and tool calls at once."""
    max_activities_per_second: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """How fast Temporal hands them out, to all the workers of the task queue together."""
    rate_limits: Annotated[Json[dict[str, Any]] | None, NoDecode] = None
    """JSON, such as `{"openai:gpt-5": {"requests_per_minute": 500}}`."""
    drain_seconds: Annotated[float, Field(ge=0, le=7 * 86_400)] = 30
    """How long they get to finish when the worker is asked to stop."""
    cache_mb: Annotated[float, Field(ge=0)] = CACHE_MB
    """Megabytes of conversations to keep in memory."""
    heartbeat_seconds: Annotated[float, Field(ge=3, le=60)] = HEARTBEAT_SECONDS
    """How long the worker may be silent before its calls go to another."""
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None
    metrics_host: str = "127.0.0.1"
    tracing: bool = False
    trace_content: bool = False

    @model_validator(mode="before")
    @classmethod
    def _trimmed(cls, given: dict[str, Any]) -> dict[str, Any]:
        """As with `variable`, a value that is only white space counts as unset."""
        values = {name: v.strip() if isinstance(v, str) else v for name, v in given.items()}
        return {name: value for name, value in values.items() if value != ""}

    def webhook(self) -> Webhook | None:
        url, secret = self.webhook_url, self.webhook_secret
        if url and not secret:
            raise PerdureError("invalid_input", "PERDURE_WEBHOOK_URL needs PERDURE_WEBHOOK_SECRET")
        return (
            Webhook(url.get_secret_value(), secret.get_secret_value()) if url and secret else None
        )

    def start_telemetry(self, client: Client) -> tuple[list[Hook], list[Interceptor]]:
        hooks: list[Hook] = []
        interceptors: list[Interceptor] = []
        try:
            if self.metrics_port:
                from perdure.telemetry.prometheus import serve_metrics

                hooks.append(serve_metrics(self.metrics_host, self.metrics_port))
            if self.tracing:
                from perdure.telemetry.opentelemetry import Tracing
                from perdure.telemetry.otlp import export_spans

                interceptors = export_spans(client)
                hooks.append(Tracing(content=self.trace_content))
        except ModuleNotFoundError as error:
            advice = "pip install 'perdure[telemetry]'"
            raise PerdureError("invalid_input", f"telemetry needs {error.name}: {advice}") from None
        return hooks, interceptors
