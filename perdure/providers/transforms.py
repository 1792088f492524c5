"""Changing what any model says."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace

from perdure.calling import call_user
from perdure.protocol.content import AnyContent, TextContent, TextReasoningContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.protocol.updates import AgentResponseUpdate
from perdure.providers.batching import BatchApi, batch_api_of, has_batch_api
from perdure.providers.model import BackgroundModel, Model, ModelRequest, window_of
from perdure.providers.registry import resolve_model, with_name

TextTransform = Callable[[str], str | Awaitable[str]]


def transform_output_text(model: str | Model, transform: TextTransform) -> Model:
    """A model whose finished text goes through `transform`, before it is stored or validated.

    Deltas stream as they are. If the text changes, one more update replaces the message.
    """
    return _Transformed(resolve_model(model), transform)


@dataclass(frozen=True)
class _Transformed:
    """The model that `transform_output_text` returns."""

    model: Model
    transform: TextTransform

    @property
    def name(self) -> str:
        return self.model.name

    def _with_name(self, name: str) -> Model:
        return replace(self, model=with_name(self.model, name))

    async def stream(self, request: ModelRequest) -> AsyncGenerator[AgentResponseUpdate, None]:
        fold = Fold()
        async with aclosing(self.model.stream(request)) as updates:
            async for update in updates:
                fold.add(update)
                yield update
        for message in fold.response().messages if fold.finish_reason else ():
            if (changed := await self._apply(message)) != message:
                yield AgentResponseUpdate.from_message(changed, "replace")

    async def cancel(self, continuation_token: str) -> None:
        if isinstance(self.model, BackgroundModel):
            await self.model.cancel(continuation_token)

    def _has_batch_api(self) -> bool:
        return has_batch_api(self.model)

    async def _batch_api(self) -> BatchApi:
        return await batch_api_of(self.model)

    async def discover_window(self) -> int | None:
        return await window_of(self.model, None)

    async def _apply(self, message: Message) -> Message:
        contents: list[AnyContent | None] = list(message.contents)
        for group in _passages(message):
            before = "".join(part.text for part in group.values())
            if before and (after := await self._transformed(before)) != before:
                *earlier, last = group
                # Citations point into text that is no longer there.
                contents[last] = group[last].model_copy(update={"text": after, "annotations": []})
                for position in earlier:
                    contents[position] = None
        return message.model_copy(update={"contents": [c for c in contents if c is not None]})

    async def _transformed(self, text: str) -> str:
        result = await call_user(self.transform, text, name="the transform of the output text")
        if not isinstance(result, str):
            kind = type(result).__name__
            raise PerdureError("invalid_input", f"transform_output_text returned {kind}, not str")
        return TextContent(text=result).text


def _passages(message: Message) -> list[dict[int, TextContent]]:
    """Texts by position, grouped where only reasoning stands between them."""
    groups: list[dict[int, TextContent]] = [{}]
    for position, content in enumerate(message.contents):
        if isinstance(content, TextContent) and not content.is_refusal:
            if any(part.is_commentary != content.is_commentary for part in groups[-1].values()):
                groups.append({})
            groups[-1][position] = content
        elif not isinstance(content, TextReasoningContent):
            groups.append({})
    return groups
