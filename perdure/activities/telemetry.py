"""What the worker tells tracing and metrics. Their libraries are known only to the hooks."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field

from perdure.protocol.content import FunctionCallContent, FunctionResultContent, UsageContent
from perdure.protocol.errors import failure_of
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.model import ModelRequest


@dataclass
class ModelCall:
    """One attempt. `error` is the kind of its failure."""

    agent: str
    model: str
    request: ModelRequest
    started: float = field(default_factory=time.monotonic)
    seconds_to_first_token: float | None = None
    fold: Fold = field(default_factory=Fold)
    error: str | None = None

    def add(self, update: AgentResponseUpdate) -> None:
        if self.seconds_to_first_token is None and any(
            not isinstance(content, UsageContent) for content in update.contents
        ):
            self.seconds_to_first_token = time.monotonic() - self.started
        self.fold.add(update)


@dataclass
class ToolCall:
    """It has no result if the work was handed to a sub-agent, an activity or a workflow."""

    agent: str
    tool: str
    content: FunctionCallContent
    result: FunctionResultContent | None = None
    error: str | None = None

    def finish(self, result: object) -> None:
        if isinstance(result, FunctionResultContent):
            self.result, self.error = result, "tool_error" if result.exception else None


class Hook:
    """Its blocks surround a call, which is filled in by the time that they end."""

    def serving(self, model: str) -> None:
        """One of the worker's agents declares this model."""

    def model_call(self, call: ModelCall) -> AbstractContextManager[None]:
        return nullcontext()

    def tool_call(self, call: ToolCall) -> AbstractContextManager[None]:
        return nullcontext()

    def retry(self, agent: str, model: str, kind: str) -> None:
        """A model call will be made again, after a failure of this kind."""


class Telemetry:
    def __init__(self, hooks: Sequence[Hook] = ()) -> None:
        self._hooks = hooks

    def serving(self, model: str) -> None:
        for hook in self._hooks:
            hook.serving(model)

    @contextmanager
    def model_call(
        self, agent: str, model: str, request: ModelRequest, deadline: asyncio.Timeout | None
    ) -> Iterator[ModelCall | None]:
        """None while nobody listens, which spares folding each update twice."""
        if not self._hooks:
            yield None
            return
        call = ModelCall(agent, model, request)
        with _entered([hook.model_call(call) for hook in self._hooks], call, deadline):
            yield call

    @contextmanager
    def tool_call(self, agent: str, tool: str, content: FunctionCallContent) -> Iterator[ToolCall]:
        call = ToolCall(agent, tool, content)
        with _entered([hook.tool_call(call) for hook in self._hooks], call):
            yield call

    def retry(self, agent: str, model: str, kind: str) -> None:
        for hook in self._hooks:
            hook.retry(agent, model, kind)


@contextmanager
def _entered(
    blocks: Sequence[AbstractContextManager[None]],
    call: ModelCall | ToolCall,
    deadline: asyncio.Timeout | None = None,
) -> Iterator[None]:
    stack = ExitStack()
    try:
        for block in blocks:
            stack.enter_context(block)
        yield
    except asyncio.CancelledError:
        call.error = "timeout" if deadline and deadline.expired() else "cancelled"
        raise
    except Exception as error:
        call.error = failure_of(error).kind
        raise
    finally:
        stack.close()  # Hooks don't get the exception, whose message could quote content.
