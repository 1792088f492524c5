"""Making a conversation's roles alternate, for servers whose chat template demands that."""

from dataclasses import replace
from itertools import takewhile

from perdure.protocol.content import Aside, FunctionResultContent, TextContent
from perdure.protocol.messages import Message
from perdure.providers.model import ModelRequest

_GO_ON = Message("user", "(Continue.)")
_INTERRUPTED = Message("assistant", "(I was interrupted before I could answer.)")
_BREAK = TextContent(text="\n\n")


def alternate(request: ModelRequest) -> ModelRequest:
    """The request with one system prompt, and then user and assistant in turn.

    Neighbouring user messages become one, and a short message fills any other gap. Messages that
    need no change stay the same objects, so their conversions stay cached. If none needs a change,
    the request itself is returned.
    """
    preamble = list(takewhile(_is_instruction, request.messages))
    messages: list[Message] = []
    last, last_role = 0, "start"
    for message in request.messages[len(preamble) :]:
        role = _role_of(message)
        if role is None:
            if message.role != "assistant":
                messages.append(message)
            continue
        if role == "user" and last_role == "user":
            contents = [*messages[last].contents, _BREAK, *message.contents]
            messages[last] = messages[last].model_copy(update={"contents": contents})
            continue
        if role == "user" and last_role == "tool":
            messages.append(_INTERRUPTED)
        if role == "assistant" and last_role in ("start", "assistant"):
            messages.append(_GO_ON)
        if message.role == "system":
            message = message.model_copy(update={"role": "user"})
        last, last_role = len(messages), role
        messages.append(message)
    if list(map(id, messages)) == list(map(id, request.messages)):
        return request
    texts = [request.instructions, *(message.text for message in preamble)]
    return replace(request, messages=messages, instructions="\n".join(filter(None, texts)) or None)


def _is_instruction(message: Message) -> bool:
    return message.role == "system" and all(isinstance(c, TextContent) for c in message.contents)


def _role_of(message: Message) -> str | None:
    """The role that a server sees, or None if the message says nothing to it."""
    if message.role == "assistant":
        return "assistant" if message.text or message.calls else None
    if any(isinstance(content, FunctionResultContent) for content in message.contents):
        return "tool"
    if message.contents and all(isinstance(content, Aside) for content in message.contents):
        return None
    return "user"
