"""A long conversation is encoded while the event loop serves other runs."""

import threading

import pytest

from perdure.pacing import SLICE, SLICE_BYTES
from perdure.protocol.messages import Message
from perdure.providers.anthropic import request as messages_request
from perdure.providers.model import ModelRequest
from perdure.providers.openai import chat_request, responses_request

ENCODERS = {"anthropic": messages_request, "chat": chat_request, "responses": responses_request}


@pytest.mark.parametrize("api", ["responses", "chat", "claude"])
@pytest.mark.parametrize(
    ("count", "length", "is_on_loop"),
    [(1, 1, True), (SLICE + 1, 1, False), (1, SLICE_BYTES, False)],
)
async def test_only_a_long_request_is_encoded_in_a_thread(
    responses, chat, claude, monkeypatch, api, count, length, is_on_loop
):
    talk = {"responses": responses, "chat": chat, "claude": claude}[api]
    encoder = ENCODERS[talk.adapter.api]
    join_body, threads = encoder.join_body, []

    def spy(*parts):
        threads.append(threading.current_thread())
        return join_body(*parts)

    monkeypatch.setattr(encoder, "join_body", spy)
    talk.server.script = ["Ok"]
    request = ModelRequest([Message("user", f"Message {n}" + "." * length) for n in range(count)])
    assert "".join([update.text async for update in talk.model.stream(request)]) == "Ok"
    assert [thread is threading.current_thread() for thread in threads] == [is_on_loop]
