"""A model provider on loopback that answers from a script."""

import asyncio
import inspect
import json
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Literal, Self

from perdure.providers.bodies import to_json
from perdure.testing import prompt_cache
from perdure.testing.anthropic import AnthropicWire
from perdure.testing.background import Generation
from perdure.testing.batch_server import BatchServer
from perdure.testing.batches import ScriptedBatch, batched_reply, check_batched
from perdure.testing.chat import ChatWire
from perdure.testing.playback import (
    HttpRequest,
    HttpResponse,
    play_fault,
    play_raw,
    play_stream,
    play_whole,
    read_request,
)
from perdure.testing.responses import ResponsesWire
from perdure.testing.script import Fault, Raw, Reply
from perdure.testing.wire import InputTokens, Rejected, Request, WireFormat, tokens

Answer = str | Reply | Fault | Raw
Script = Sequence[Answer] | Callable[[Request], Answer | Awaitable[Answer]]

KEY = "scripted-provider-key"
ROUTES: dict[tuple[str, str], type[WireFormat]] = {
    ("POST", "/v1/responses"): ResponsesWire,
    ("POST", "/v1/chat/completions"): ChatWire,
    ("POST", "/v1/messages"): AnthropicWire,
}
PROMPTS = {
    "responses": prompt_cache.responses_prompt,
    "chat": prompt_cache.chat_prompt,
    "anthropic": prompt_cache.anthropic_prompt,
}
BACKGROUND_ROUTE = re.compile(r"GET /v1/responses/([^/]+)|POST /v1/responses/([^/]+)/cancel")


class ScriptedProvider:
    """An HTTP server that speaks real providers' wire formats, for use with `async with`.

    Its usage shows the reads and writes of a prompt cache that follows the vendors' rules.

    Args:
        script: Replies to use in order, or a function, sync or async, from a request to its reply.
            If the function raises, the client gets a 400, and `wait_for` and leaving the
            `async with` raise the error.
        context_window: Refuse requests of more tokens than this. A token is four bytes of JSON.
        record: Whether to keep `requests`. Refused ones are kept too, but use up no reply.

    Attributes:
        generations: The background responses, oldest first. Remove one to make it vanish.
        batches: The batches of both vendors, oldest first. Deleted ones stay in the list.
        hold_batches: Set it to make each new batch wait for its `release`.
        batch_faults: What befalls the next requests to create a batch. A `Fault` refuses one, and
            `lost` creates the batch and drops the connection.
        files: The content of OpenAI's files that have not been deleted, by id.
    """

    def __init__(
        self, script: Script = (), *, context_window: int | None = None, record: bool = True
    ) -> None:
        self.script = script
        self.context_window = context_window
        self.requests: list[Request] = []
        self.generations: list[Generation] = []
        self.batches: list[ScriptedBatch] = []
        self.hold_batches = False
        self.batch_faults: list[Fault | Literal["lost"]] = []
        self.files: dict[str, bytes] = {}
        self._batch_server = BatchServer(self)
        self._record = record
        self._cache = prompt_cache.PromptCache()
        self._connections: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}
        self._generating: list[Generation] = []
        self._changed = asyncio.Event()
        self._script_error: Exception | None = None

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(
            self._accept, "127.0.0.1", 0, backlog=4096, limit=2**20
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/v1"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for writer in self._connections:
            writer.transport.abort()
        await asyncio.gather(*self._connections.values())
        await asyncio.gather(*(generation.close() for generation in self._generating))
        await self._batch_server.close()
        if self._script_error:
            raise self._script_error

    @property
    def script(self) -> Script:
        """Assigning a list starts at its first reply."""
        return self._script

    @script.setter
    def script(self, script: Script) -> None:
        if isinstance(script, Answer):
            raise TypeError("A script is a list of replies or a function. Put this one in a list.")
        self._script = script
        self._used = 0

    @property
    def env(self) -> dict[str, str]:
        """Environment variables that point the providers' SDKs here."""
        return {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": KEY,
            "OLLAMA_BASE_URL": self.url,
            "OLLAMA_API_KEY": KEY,
        }

    async def wait_for(self, predicate: Callable[[], object]) -> None:
        """Wait until `predicate()` holds. It is checked at each request, chunk and hang-up."""
        while not predicate():
            if self._script_error:
                raise self._script_error
            await self._changed.wait()

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._server.is_serving():
            self._connections[writer] = asyncio.create_task(self._serve(reader, writer))
        else:
            writer.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # Reading goes on during a reply, so that a hang-up is noticed while nothing is written.
        answering: asyncio.Task[None] | None = None
        try:
            with suppress(EOFError, ConnectionError, ValueError, asyncio.LimitOverrunError):
                while True:
                    http = await read_request(reader)
                    if answering:
                        await answering
                    response = HttpResponse(writer, self._notify)
                    answering = asyncio.create_task(self._answer(http, response))
                    del http  # An idle connection would otherwise hold on to its last body.
            if answering:
                answering.cancel()
                await asyncio.wait([answering])
        finally:
            writer.close()
            del self._connections[writer]
            self._notify()

    async def _answer(self, http: HttpRequest, response: HttpResponse) -> None:
        if route := BACKGROUND_ROUTE.fullmatch(f"{http.method} {http.path}"):
            await self._answer_about(route[1] or route[2], http, response)
            return
        if await self._batch_server.answer(http, response):
            return
        wire = ROUTES.get((http.method, http.path))
        if wire is None:
            unknown = Fault(404, "unknown_url", f"Unknown request URL: {http.method} {http.path}")
            play_fault(unknown, ResponsesWire, response)
            return
        request = None
        try:
            request = self._receive(wire, http)
            size = tokens(len(http.body))
            self._check(wire, request, size)
            answer = await self._next(request)
            answer = Reply(answer) if isinstance(answer, str) else answer
            input_tokens = self._count(request, answer, size)
            if isinstance(answer, Reply) and request.body.get("background"):
                generation = Generation(ResponsesWire(request, answer, input_tokens), self._notify)
                self.generations.append(generation)
                self._generating.append(generation)
                await generation.play_creation(response)
            else:
                await _play(answer, wire, request, input_tokens, response)
        except Rejected as rejected:
            play_fault(rejected.fault, wire, response)
        except Exception as error:
            if not (response.started and isinstance(error, ConnectionError)):
                self._script_error = self._script_error or error
                if response.started:
                    response.cut()
                else:
                    play_fault(Fault(400, message=f"The script raised {error!r}"), wire, response)
        finally:
            if request and not response.ended and self._server.is_serving():
                request.disconnected = True
            self._notify()

    async def _answer_in_batch(
        self, wire: type[WireFormat], request: Request
    ) -> tuple[int, object]:
        """The status and the body for one request of a batch."""
        if self._record:
            self.requests.append(request)
        self._notify()
        try:
            size = tokens(len(to_json(request.body)))
            self._check(wire, request, size)
            check_batched(request)
            answer = await self._next(request)
            answer = Reply(answer) if isinstance(answer, str) else answer
            if isinstance(answer, Reply):
                reply = wire(request, answer, self._count(request, answer, size))
                return 200, await batched_reply(reply)
            if not isinstance(answer, Fault):
                raise TypeError(f"A reply in a batch is a str, Reply or Fault, not {answer!r}")
            fault = answer
        except Rejected as rejected:
            fault = rejected.fault
        except Exception as error:
            self._script_error = self._script_error or error
            fault = Fault(400, message=f"The script raised {error!r}")
        return fault.status, wire.error_body(fault) if fault.body is None else fault.body

    async def _answer_about(self, id: str, http: HttpRequest, response: HttpResponse) -> None:
        generation = next((each for each in self.generations if each.id == id), None)
        try:
            if generation is None:
                raise Rejected(f"Response with id '{id}' not found.", status=404)
            if generation.outage:
                play_fault(generation.outage, ResponsesWire, response)
            elif http.method == "POST":
                generation.play_cancel(response)
            else:
                with suppress(ConnectionError):
                    await generation.play_retrieval(http.query, response)
        except Rejected as rejected:
            play_fault(rejected.fault, ResponsesWire, response)

    def _receive(self, wire: type[WireFormat], http: HttpRequest) -> Request:
        try:
            body = json.loads(http.body, parse_constant=_refuse_constant)
            request = wire.request_type(body, http.headers)
        except ValueError as error:
            raise Rejected(f"The body is not valid JSON: {error}", "invalid_json") from None
        if self._record:
            self.requests.append(request)
        self._notify()
        return request

    def _check(self, wire: type[WireFormat], request: Request, input_tokens: int) -> None:
        try:
            wire.check(request.body)
        except (KeyError, TypeError, AttributeError) as error:
            raise Rejected(f"A parameter is missing or of the wrong type: {error!r}") from None
        if self.context_window is not None and input_tokens > self.context_window:
            raise Rejected(
                f"This model's maximum context length is {self.context_window} tokens, "
                f"but the input has {input_tokens}.",
                "context_length_exceeded",
            )

    def _count(self, request: Request, answer: Answer, size: int) -> InputTokens:
        """Pass a request through the cache. One that gets an error leaves nothing there."""
        if size < prompt_cache.MIN_TOKENS or not isinstance(answer, Reply):
            return InputTokens(size)
        return self._cache.use(PROMPTS[request.api](request.body), size, time.monotonic())

    async def _next(self, request: Request) -> Answer:
        if callable(self._script):
            answer = self._script(request)
            return await answer if inspect.isawaitable(answer) else answer
        if self._used >= len(self._script):
            raise Rejected(
                f"The script has run out: it has {len(self._script)} replies, all used.",
                "script_exhausted",
            )
        self._used += 1
        return self._script[self._used - 1]


def _refuse_constant(name: str) -> None:
    """Python reads NaN and Infinity, but providers' parsers don't."""
    raise ValueError(f"{name} is not a JSON value")


async def _play(
    answer: Answer,
    wire: type[WireFormat],
    request: Request,
    input_tokens: InputTokens,
    response: HttpResponse,
) -> None:
    match answer:
        case Reply() as reply:
            play = play_stream if request.body.get("stream") else play_whole
            await play(wire(request, reply, input_tokens), response)
        case Fault() as fault:
            play_fault(fault, wire, response)
        case Raw() as raw:
            await play_raw(raw, response)
        case _:
            raise TypeError(f"A reply is a str, Reply, Fault or Raw, not {answer!r}")
