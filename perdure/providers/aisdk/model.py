"""One attempt through a model of the AI SDK."""

import asyncio
import copy
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

import ai
import httpx2

from perdure.protocol.errors import explain
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.aisdk import params as parameters
from perdure.providers.aisdk.answer import AnswerBuilder
from perdure.providers.aisdk.breakpoints import with_breakpoints
from perdure.providers.aisdk.history import history
from perdure.providers.aisdk.tap import Mender, Tap
from perdure.providers.aisdk.target import (
    Destination,
    credentials_of,
    drop_foreign_headers,
    has_own_client,
    must_withhold_key,
)
from perdure.providers.capabilities import refuse_responses_only
from perdure.providers.clients import NO_KEY, spell_out_socks
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier, header_secrets, tool_secrets
from perdure.providers.learning import LearningModel, ModelEndpoint
from perdure.providers.model import ModelRequest, paced_encoding
from perdure.providers.profile import Profile
from perdure.providers.streaming import DEFAULT_IDLE_TIMEOUT


class AiSdkModel(LearningModel):
    """Adapts a model of the AI SDK to Perdure's `Model`."""

    def __init__(
        self, model: ai.Model, params: ai.InferenceRequestParams | None, profile: Profile | None
    ) -> None:
        # Only types are named: a provider or a mapping passed by mistake may hold a key.
        if not isinstance(model, ai.Model):
            raise TypeError(f"aisdk() takes a model from ai.get_model(), not {_kind(model)}")
        if not isinstance(params, ai.InferenceRequestParams | None):
            raise TypeError(f"params must be ai.InferenceRequestParams, not {_kind(params)}")
        if not isinstance(profile, Profile | None):
            raise TypeError(f"profile must be a Profile, not {_kind(profile)}")
        self._model, self._params = model, params or ai.InferenceRequestParams()
        self._override = profile
        self.name = f"{model.provider.name}:{model.id}"

    def __repr__(self) -> str:
        return f"aisdk({self.name!r})"

    def _endpoint(self, request: ModelRequest) -> ModelEndpoint:
        refuse_responses_only(request, f"aisdk({self.name})")
        spell_out_socks()
        target = Destination.of(self._model, self._override)
        return ModelEndpoint(
            target.api,
            target.profile,
            lambda: (target.origin, self._params, credentials_of(self._model.provider)),
            lambda profile: parameters.fitted(request, self.name, replace(target, profile=profile)),
            lambda fitted, profile: self._send(fitted, replace(target, profile=profile)),
        )

    async def _send(
        self, request: ModelRequest, target: Destination
    ) -> AsyncGenerator[AgentResponseUpdate, None]:
        tools = parameters.tools(request, target)
        hosted = [tool.tool_config for tool in tools if tool.tool_config]
        idle_timeout = request.options.get("idle_timeout") or DEFAULT_IDLE_TIMEOUT

        def secrets() -> list[str]:
            provider = self._model.provider
            headers = [provider.headers, self._params.extra_headers or {}, tap.sent or {}]
            return [
                (provider.api_key or "").strip(),
                *(secret for group in headers for secret in header_secrets(group)),
                *tool_secrets(config.args for config in hosted),
                *parameters.credentials(self._params),
            ]

        side_effects = any("mcp" in str(config.id) for config in hosted)
        classifier = ErrorClassifier(self.name, side_effects=side_effects, secrets=secrets)
        mender, answer = Mender(target.api), AnswerBuilder(target)
        tap = Tap(
            mender, classifier, idle_timeout, lambda body: with_breakpoints(body, request, target)
        )
        # The tap enforces the idle timeout. A custom provider has no tap, so its events are timed.
        patience = idle_timeout if target.api == "custom" else None
        try:
            provider = self._provider(tap, target)
            events = provider.stream(
                self._model,
                await paced_encoding(request, partial(history, request, target)),
                tools=tools or None,
                output_type=parameters.output_type(request, target),
                params=parameters.params(self._params, request, target),
            )
            async with tap, aclosing(events):
                while True:
                    async with asyncio.timeout(patience):
                        event = await anext(events, None)
                    if event is None:
                        break
                    if contents := [c for e in (*mender.rescued(), event) for c in answer.add(e)]:
                        yield AgentResponseUpdate(role="assistant", contents=contents)
        except Exception as error:
            began = answer.began or tap.sent is not None
            raise tap.failure or self._classify(error, classifier, idle_timeout, began) from None
        yield answer.finish(classifier, mender.usage())

    def _provider(self, tap: Tap, target: Destination) -> ai.Provider[Any]:
        """A copy that sends through the tap and never retries. The user's stays as it is."""
        provider = self._model.provider
        withholds_key = must_withhold_key(self._model)
        # A server without TLS is usually a local one, which needs no key.
        needs_key = provider.base_url.startswith("https:") and not withholds_key
        if needs_key and not provider.is_configured():
            names = " and ".join(filter(None, (provider.api_key_env, *provider.config_envs)))
            raise ModelError("auth", f"{self.name} has no credentials: set {names} on the worker")
        try:
            client: Any = provider.client
        except RuntimeError:
            if target.api != "custom":  # Only a custom provider need not have a client.
                raise
            client = None
        provider = provider.model_copy(update={"api_key_value": NO_KEY} if withholds_key else {})
        if target.api == "gateway":
            client = copy.copy(client)
            client._http = tap.around(client._http)
        elif hasattr(client, "with_options"):
            is_made_by_sdk = hasattr(provider, "_make_sdk_client") and not has_own_client(provider)
            settings: dict[str, Any] = _settings(provider, target) if is_made_by_sdk else {}
            if target.api != "custom":
                settings["http_client"] = tap.around(client._client)
            client = client.with_options(max_retries=0, **settings)
            if is_made_by_sdk:
                drop_foreign_headers(client, provider)
        provider._set_client(client)
        return provider

    def _classify(
        self, error: Exception, classifier: ErrorClassifier, idle_timeout: float, began: bool
    ) -> ModelError:
        """What the tap didn't see: a request that was never sent, or a custom provider's error."""
        if isinstance(error, ModelError):
            return error
        if isinstance(error, TimeoutError | ai.errors.ProviderTimeoutError):
            return classifier.broke(
                "timeout", f"nothing came for {idle_timeout:g} s (idle_timeout)"
            )
        if isinstance(error, httpx2.RequestError | OSError | ai.errors.ProviderConnectionError):
            return classifier.disconnected(error.__cause__ or error, idle_timeout)
        if isinstance(error, ai.errors.ProviderAPIError):
            return _reported(error, classifier)
        if began:
            return classifier.broke("provider", f"the AI SDK failed ({explain(error)})")
        return classifier.broke("invalid_input", explain(error), sent=False)


def _settings(provider: ai.Provider[Any], target: Destination) -> dict[str, str]:
    url = provider.base_url.strip().rstrip("/")
    if target.api == "anthropic":  # Its SDK adds the version again.
        url = url.removesuffix("/v1")
    return {"base_url": url, "api_key": provider.api_key or NO_KEY}


def _reported(error: ai.errors.ProviderAPIError, classifier: ErrorClassifier) -> ModelError:
    if isinstance(error, ai.errors.ProviderIncompleteResponseError):
        return classifier.broke("network", error.message)
    body = error.body or {"message": error.message, "code": error.code, "type": error.type}
    context = error.http_context
    headers = context.response.headers if context and context.response else None
    failure = classifier.refused(body, context.status_code if context else None, headers)
    if failure.suggested is not False and (context or error.is_retryable):
        failure.suggested = error.is_retryable
    return failure


def _kind(value: object) -> str:
    return type(value).__name__
