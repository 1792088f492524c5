"""The HTTP exchange of one attempt, seen from below the AI SDK.

The SDK's errors lose codes and headers, it takes a cut stream for a whole one, and it leaves a
connection open when its reader stops. Here these are handled as for every other model.
"""

import json
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress

import httpx2

from perdure.providers.addresses import redirect_in
from perdure.providers.aisdk.labels import apply_labels
from perdure.providers.aisdk.mending import Mender
from perdure.providers.errors import ModelError
from perdure.providers.failures import ErrorClassifier
from perdure.providers.streaming import CONNECT_TIMEOUT, read_updates


class Tap(httpx2.AsyncBaseTransport):
    """An HTTP transport that sits below the AI SDK, to time, repair and classify one exchange.

    It keeps its error in `failure`, because the SDKs above wrap whatever a transport raises.
    """

    def __init__(self, mender: Mender, classifier: ErrorClassifier, idle_timeout: float) -> None:
        self._mender, self._classifier, self._idle_timeout = mender, classifier, idle_timeout
        self._open = AsyncExitStack()
        self.sent: httpx2.Headers | None = None
        self.failure: ModelError | None = None

    def around(self, http: httpx2.AsyncClient) -> httpx2.AsyncClient:
        """A client that sends through `http`, with its connections, proxies and hooks."""
        self._http = http
        return httpx2.AsyncClient(
            transport=self, headers=http.headers, params=http.params, trust_env=False
        )

    async def aclose(self) -> None:
        await self._open.aclose()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        timeout = httpx2.Timeout(self._idle_timeout, connect=CONNECT_TIMEOUT)
        # A pasted key may end in a newline.
        headers = {k: v.strip() for k, v in request.headers.items() if k != "content-length"}
        request = httpx2.Request(
            request.method,
            request.url,
            headers=headers,
            content=apply_labels(await request.aread()),
            extensions={"timeout": timeout.as_dict()},
        )
        self.sent = request.headers
        try:
            response = await self._send(request)
            if response.is_success:
                body = await self._open.enter_async_context(aclosing(self._events(response)))
                return httpx2.Response(
                    200, headers={"content-type": "text/event-stream"}, content=body
                )
            await response.aread()
        except httpx2.RequestError as error:
            self.failure = self._classifier.disconnected(error, self._idle_timeout)
        except ModelError as error:
            self.failure = error
        else:
            report: object = response.text
            with suppress(ValueError, RecursionError):
                report = json.loads(response.text)
            self.failure = self._classifier.refused(report, response.status_code, response.headers)
        raise self.failure

    async def _send(self, request: httpx2.Request, redirects: int = 0) -> httpx2.Response:
        response = await self._http.send(request, stream=True, follow_redirects=False)
        self._open.push_async_callback(response.aclose)
        moved = redirect_in(response, self._classifier.model, redirects)
        return await self._send(moved, redirects + 1) if moved else response

    async def _events(self, response: httpx2.Response) -> AsyncGenerator[bytes, None]:
        mender = self._mender
        steps = read_updates(response, mender, self._classifier, self._idle_timeout)
        try:
            async with aclosing(steps):
                async for _ in steps:
                    yield mender.take()
        except ModelError as error:
            self.failure = error
            raise
