from dataclasses import dataclass
from pkgutil import resolve_name

import pytest

from perdure.protocol.messages import Message
from perdure.protocol.response import Fold
from perdure.providers.errors import ModelError
from perdure.providers.model import ModelRequest
from perdure.testing import ScriptedProvider


@dataclass(frozen=True)
class Adapter:
    """`factory` names a callable like `Model(name, base_url=..., api_key=...)`.

    `api` is the wire format that it speaks. A `native` one also takes its SDK's client and
    variables, and reads the stream itself.
    """

    factory: str
    api: str
    native: bool = True

    @property
    def provider(self):
        return "anthropic" if self.api == "anthropic" else "openai"

    def __call__(self, *args, **settings):
        return resolve_name(self.factory)(*args, **settings)


# The conformance suite runs over each of these.
ADAPTERS = {
    "responses": Adapter("perdure.models:OpenAIResponsesModel", "responses"),
    "chat": Adapter("perdure.models:OpenAIChatModel", "chat"),
    "anthropic": Adapter("perdure.models:AnthropicModel", "anthropic"),
    # Skipped where the AI SDK isn't installed.
    "aisdk-responses": Adapter("aisdk_models:responses", "responses", native=False),
    "aisdk-chat": Adapter("aisdk_models:chat", "chat", native=False),
    "aisdk-anthropic": Adapter("aisdk_models:anthropic", "anthropic", native=False),
}


class Talk:
    """One adapter, talking to a scripted provider."""

    key = "sk-canary-0123456789"

    def __init__(self, adapter, server):
        self.adapter, self.server = adapter, server
        self.model = adapter("m", base_url=server.url, api_key=self.key)

    @property
    def sent(self):
        return self.server.requests[-1].body

    async def ask(self, reply, *history, **request):
        self.server.script = [reply]
        messages = [Message("user", "Hi"), *history]
        self.updates = [u async for u in self.model.stream(ModelRequest(messages, **request))]
        response = Fold(self.updates).response()
        assert "".join(update.text for update in self.updates) == response.text
        assert [u for u in self.updates if u.finish_reason] == self.updates[-1:]
        # Through JSON, as the store would give them back.
        response.messages = [Message.model_validate_json(m.to_json()) for m in response.messages]
        return response

    async def fail(self, reply, *history, **request):
        with pytest.raises(ModelError) as caught:
            await self.ask(reply, *history, **request)
        return caught.value

    async def go_on(self, response):
        """Send a response back with a result for each call, and return the request's body."""
        (message,) = response.messages
        results = [
            Message("tool", [{"type": "function_result", "call_id": call.call_id, "result": "ok"}])
            for call in message.calls
        ]
        await self.ask("Done", message, *(results or [Message("user", "Go on")]))
        return self.sent


@pytest.fixture
async def server():
    async with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture(params=ADAPTERS)
def any_talk(request, server):
    return Talk(ADAPTERS[request.param], server)


@pytest.fixture(params=["responses", "chat"])
def talk(request, server):
    """Each of OpenAI's two APIs."""
    return Talk(ADAPTERS[request.param], server)


@pytest.fixture
def responses(server):
    return Talk(ADAPTERS["responses"], server)


@pytest.fixture
def chat(server):
    return Talk(ADAPTERS["chat"], server)


@pytest.fixture
def claude(server):
    return Talk(ADAPTERS["anthropic"], server)
