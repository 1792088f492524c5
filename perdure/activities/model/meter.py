"""The record of model calls: what they were sent, and what they have used and cost."""

import asyncio
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from perdure.activities.model.answer import says_nothing
from perdure.activities.step import ResolvedAgent
from perdure.agents.middleware import Updates
from perdure.agents.prices import Prices
from perdure.calling import culprit_of
from perdure.log import log
from perdure.protocol.content import (
    Content,
    DataContent,
    FunctionCallContent,
    FunctionResultContent,
    HostedFileContent,
    TextContent,
    TextReasoningContent,
    UriContent,
    UsageContent,
)
from perdure.protocol.errors import PerdureError, failure_of
from perdure.protocol.messages import Message
from perdure.protocol.options import output_class
from perdure.protocol.updates import AgentResponseUpdate
from perdure.protocol.usage import Billing, Spent, Usage
from perdure.protocol.values import Wire
from perdure.providers.bodies import without
from perdure.providers.capabilities import has_side_effects
from perdure.providers.errors import ModelError, ReplaySafety
from perdure.providers.fitting import left_out
from perdure.providers.model import BackgroundModel, BatchResult, Model, ModelRequest, ToolSpec
from perdure.providers.streaming import MALFORMED
from perdure.store.attempts import Attempt
from perdure.store.database import Fenced

BYTES_PER_TOKEN = 4
FILE_TOKENS = 1500
"""About what a picture or a page takes. A file's size in bytes says little about its tokens."""
_PAID_CONTENT = ("code_interpreter_tool_call", "image_generation_tool_call", "shell_tool_result")
_PAID_TOOLS = ("file_search", "code_execution")
CANCEL_SECONDS = 10
REDACTED = "[redacted]"
_SECRET = re.compile(
    r"headers?$|authorization|(api|access|private).?key|secret|password|credential|cookie|token$",
    re.IGNORECASE,
)
_URL = re.compile(r"(?P<scheme>[a-z][a-z0-9+.-]*://)([^/?#]*@)?(?P<host>[^/?#]*)", re.IGNORECASE)


def estimated_input(request: ModelRequest) -> int:
    """About how many tokens a model reads for this request."""
    size = _bytes_in(request.instructions or "")
    size += sum(_size_of(message.contents) for message in request.messages)
    for tool in request.tools:
        if isinstance(tool, ToolSpec):
            size += _bytes_in(tool.description) + len(json.dumps(dict(tool.parameters)))
    return _tokens(size)


def completed(reported: Usage, given: int, made: int) -> Usage:
    """The usage with these estimates of input and output tokens where it reports none or fewer."""
    given = reported.input_token_count or given
    made = max(reported.output_token_count, made)
    more = given - reported.input_token_count + made - reported.output_token_count
    if not more:
        return reported
    total = max(reported.total_token_count, given + made)
    counts = {"input_token_count": given, "output_token_count": made, "total_token_count": total}
    return reported.model_copy(update={**counts, "estimated_calls": 1})


def _is_paid_tool(content: Content) -> bool:
    """Whether this is the work of a hosted tool that is billed apart from tokens and searches."""
    if isinstance(content, FunctionCallContent):
        return content.hosted and not content.server_name and content.name.endswith(_PAID_TOOLS)
    return content.type in _PAID_CONTENT


def _is_before_sending(error: Exception) -> bool:
    """Whether the request could not be built, or no connection could be made for it."""
    if not isinstance(error, ModelError) or error.status or error.resumable:
        return False
    return error.kind in ("invalid_input", "auth") or error.replay_safety == "safe"


def _size_of(contents: Iterable[Content]) -> int:
    size = 0
    for content in contents:
        if isinstance(content, TextContent | TextReasoningContent):
            size += _bytes_in(content.text)
        elif isinstance(content, FunctionCallContent):
            size += len(content.name) + _bytes_in(str(content.arguments or ""))
        elif isinstance(content, FunctionResultContent):
            size += _size_of(content.items) if content.items else _bytes_in(content.result)
        elif isinstance(content, DataContent | UriContent | HostedFileContent):
            size += FILE_TOKENS * BYTES_PER_TOKEN
    return size


def _bytes_in(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _tokens(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)


@dataclass(eq=False)
class _Reading:
    """What is known of one call to a model."""

    model: str
    request: ModelRequest
    usage: Usage = field(default_factory=Usage)
    receipt: Billing = field(default_factory=Billing)
    dropped: set[str] = field(default_factory=set)
    """The options that the model left out, so that they have no part in the price."""
    output_size: int = 0
    has_paid_tool: bool = False
    has_begun: bool = False
    """Whether any of the answer has come."""
    is_finished: bool = False
    is_refused: bool = False
    """Whether the call failed before the provider took it on, so that it is not billed."""
    is_unsent: bool = False
    """Whether it failed before it reached the provider, which counts even a refused request."""

    def add(self, update: AgentResponseUpdate) -> None:
        for content in update.contents:
            if type(content) is UsageContent:
                self._report(content)
            elif type(content) is not TextContent and _is_paid_tool(content):
                self.has_paid_tool = True
        if (event := update.event) and event.kind == "dropped_option":
            said = event.message or ""
            self.dropped |= {name for name in self.request.options if said.endswith(left_out(name))}
        self.output_size += _size_of(update.contents)
        self.has_begun = self.has_begun or not update.event
        self.is_finished = self.is_finished or update.finish_reason is not None

    def fail(self, error: Exception) -> None:
        # A provider that has gone silent may be thinking, and bills that.
        is_silence = isinstance(error, ModelError) and error.kind == "timeout" and not error.status
        self.is_refused = not (self.has_begun or is_silence)
        self.is_unsent = self.is_refused and _is_before_sending(error)

    def so_far(self, *, goes_on: bool) -> tuple[Usage, Billing]:
        """What the call has used. If it `goes_on` without us, a later attempt will hear that."""
        if self.is_finished and self.usage.input_token_count:
            return self.usage, self.receipt
        best = self if self.is_finished else self._gauged()
        is_unbilled = self.is_refused or (goes_on and not self.is_finished)
        if is_unbilled:
            return best.usage, best.receipt
        usage = completed(best.usage, self._input_tokens, _tokens(self.output_size))
        if usage is best.usage:
            return usage, best.receipt
        return usage, best.receipt.model_copy(update={"charges": [], "context_tokens": None})

    def priced(self, prices: Prices, usage: Usage, receipt: Billing) -> Spent:
        model = self.model
        sent = without(self.request.options, *self.dropped)
        spent = Spent.of(usage, prices.cost(model, usage, receipt, sent))
        is_partial = prices.lacks_fees(model, receipt, has_paid_tool=self.has_paid_tool)
        return spent + Spent.unknown() if is_partial else spent

    @cached_property
    def _input_tokens(self) -> int:
        return max(estimated_input(self.request), 1)

    def _report(self, content: UsageContent) -> None:
        base = Usage() if content.merge_mode == "replace" else self.usage
        self.usage = base + content.usage_details
        self.receipt = Billing.found_in(content.additional_properties)

    def _gauged(self) -> "_Reading":
        """What the provider has told the request's gauges, if that is more than the updates had."""
        gauged = _Reading(self.model, self.request)
        with suppress(*MALFORMED):
            for gauge in self.request.gauges:
                for content in gauge():
                    gauged._report(content)
        return gauged if gauged.usage.total_token_count > self.usage.total_token_count else self


async def spending_of(answer: BatchResult, reader: Model, model: str, prices: Prices) -> Spent:
    """Return what an answer from a batch has cost. The `reader` is any model of the same API."""
    reading = _Reading(model, ModelRequest([Message("user", "")], batch_result=answer))
    try:
        async with aclosing(reader.stream(reading.request)) as updates:
            async for update in updates:
                reading.add(update)
    except Exception as error:  # Its run will meet the same error, and report it.
        log.info("could not read an answer from a batch", error=type(error).__name__)
    usage, receipt = reading.so_far(goes_on=True)
    is_reported = usage.input_token_count and not usage.estimated_calls
    return reading.priced(prices, usage, receipt) if is_reported else Spent.unknown()


class Continuation(Wire):
    """What the store keeps of a background response, which goes on at the provider without us."""

    run: str
    model: str
    token: str

    @classmethod
    def left_in(cls, attempt: Attempt) -> "Continuation | None":
        return cls.model_validate_json(attempt.continuation) if attempt.continuation else None

    async def cancel(self, agent: ResolvedAgent) -> None:
        """Stop the response. A failure to do so costs only tokens, so it is only logged."""
        try:
            async with asyncio.timeout(CANCEL_SECONDS):
                if isinstance(model := await agent.other_model(self.model), BackgroundModel):
                    await model.cancel(self.token)
        except Exception as error:
            log.warning("could not cancel a background response", error=type(error).__name__)


class Meter:
    """The inner end of the middleware chain. It calls the model, and counts what really happened.

    Middleware can call the model twice or not at all, and can drop or invent updates. What the
    provider doesn't report, as of a call that breaks off, is estimated.
    """

    def __init__(self, agent: ResolvedAgent, attempt: Attempt, draft: str) -> None:
        self._agent, self._attempt, self._draft = agent, attempt, draft
        self.requests = 0
        self.sent = 0
        """How many of the requests that have ended may have reached the provider."""
        self.spent = Spent()
        self.latest: tuple[Model, ModelRequest] | None = None
        """The latest call, as it left the middleware."""
        self.latest_usage = Usage()
        self.context_tokens = 0
        """The size of the latest call, with its answer."""
        self.is_silent = False
        """Whether the model has been called, and has said nothing so far."""
        self.replay_safety: ReplaySafety = "unknown"
        self.background = Continuation.left_in(attempt)
        self._open: list[_Reading] = []
        attempt.refresh = self._note

    async def stream(self, model: Model, request: ModelRequest) -> Updates:
        self.latest = (model, request)
        # A summary's request repeats the transcript as text, so it would double the storage.
        if self._attempt.call and not self._attempt.call.is_summary:
            await self._attempt.note_request(settings_of(request), request.messages)
        async with aclosing(self._counted(model, request)) as updates:
            async for update in updates:
                yield update

    async def probe(self, model: Model, request: ModelRequest) -> ModelError | None:
        """Make a call only to see whether it fails. It is counted, and its answer is dropped."""
        try:
            async with aclosing(self._counted(model, request)) as updates:
                async for _ in updates:
                    pass
        except ModelError as error:
            return error
        return None

    async def drop_background(self, model: str, *, has_news: bool) -> None:
        """Cancel an earlier attempt's background response, unless this call can return to it."""
        left = self.background
        if left and (has_news or (left.run, left.model) != (self._attempt.writer.run, model)):
            await left.cancel(self._agent)
            self.background = None

    async def _counted(self, model: Model, request: ModelRequest) -> Updates:
        if request.continuation_token or has_side_effects(request):
            self.replay_safety = "safe" if request.continuation_token else "unsafe"
        self.requests += 1
        request = replace(request, gauges=[])
        self._open.append(reading := _Reading(model.name, request))
        self.is_silent = True
        try:
            async with aclosing(model.stream(request)) as updates:
                async for update in updates:
                    if token := update.continuation_token:
                        await self._save_background(model, token)
                        update = update.model_copy(update={"continuation_token": None})
                    reading.add(update)
                    self.is_silent = self.is_silent and says_nothing(update.contents)
                    yield update
        except Exception as error:
            reading.fail(error)
            if isinstance(error, PerdureError) or culprit_of(error):
                raise
            # Otherwise the middleware that this passes through would get the blame.
            log.exception("the model raised", model=model.name)
            raise PerdureError("internal", failure_of(error).message) from None
        finally:
            self._open.remove(reading)
            self._count(reading)
        if not reading.is_finished:
            raise ModelError("network", "the model's stream ended before its answer did")

    def _count(self, reading: _Reading) -> None:
        usage, receipt = reading.so_far(goes_on=self.background is not None)
        self.spent += self._priced(reading, usage, receipt)
        self.sent += not reading.is_unsent
        self.latest_usage = usage
        self.context_tokens = receipt.context_tokens or usage.total_token_count
        self._note()

    def _note(self) -> None:
        """Put the totals on record, with those of the calls that are under way."""
        if not (self.requests and (call := self._attempt.call)):
            return
        spent = self.spent
        for reading in self._open:
            spent += self._priced(reading, *reading.so_far(goes_on=self.background is not None))
        totals = spent.totals()
        if totals != {"usage": call.usage, "cost": call.cost, "known_cost": call.known_cost}:
            self._attempt.note(**totals)

    def _priced(self, reading: _Reading, usage: Usage, receipt: Billing) -> Spent:
        if reading.request.batch_result:  # Its pool has put it on record.
            return Spent()
        return reading.priced(self._agent.agent.prices, usage, receipt)

    async def _save_background(self, model: Model, token: str) -> None:
        self.replay_safety = "safe"
        self.background = Continuation(run=self._attempt.writer.run, model=model.name, token=token)
        try:
            await self._attempt.commit(draft=self._draft, continuation=self.background)
        except Fenced:
            if not Continuation.left_in(self._attempt):
                await self.background.cancel(self._agent)
            raise


def settings_of(request: ModelRequest) -> bytes:
    """Return the JSON of a `SentRequest` without messages. It never holds a credential."""
    options = without_secrets(request.options)
    if "response_format" in options:  # A schema may well have a property named `password`.
        given = request.options["response_format"]
        options["response_format"] = request.output_schema if output_class(given) else given
    settings = {
        "instructions": request.instructions,
        "tools": list(map(_tool, request.tools)),
        "options": options,
        "output_schema": request.output_schema,
    }
    return json.dumps(settings, default=_as_json, skipkeys=True).encode()


def without_secrets(value: Any) -> Any:
    """Hide the values whose names suggest a credential, and all of a URL but its host."""
    match value:
        case Mapping():
            return {
                name: REDACTED if item and _SECRET.search(str(name)) else without_secrets(item)
                for name, item in value.items()
            }
        case list() | tuple():
            return list(map(without_secrets, value))
        case str() if url := _URL.match(value):
            has_more = value[url.end() :].strip("/")
            return f"{url['scheme']}{url['host']}/{REDACTED if has_more else ''}"
    return value


def _tool(tool: ToolSpec | Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(tool, ToolSpec):
        return {"hosted": without_secrets(tool)}
    return {"function": {**vars(tool), "provider_tool": without_secrets(tool.provider_tool)}}


def _as_json(value: object) -> object:
    """Show an object, such as a retry policy, only by its type. Its `repr` may hold a key."""
    return dict(value) if isinstance(value, Mapping) else f"<{type(value).__name__}>"
