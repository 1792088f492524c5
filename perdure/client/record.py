"""A run's steps and requests, read from the store or else through a worker."""

from typing import Any

from perdure.client.connection import Connection
from perdure.client.relay import Relay
from perdure.protocol.errors import PerdureError
from perdure.protocol.steps import SentRequest, Step
from perdure.providers.model import ModelRequest, ToolSpec
from perdure.store.store import Store
from perdure.temporal.executions import RunAddress


async def steps_of(connection: Connection, address: RunAddress) -> list[Step]:
    if store := await _store_with(connection, address):
        return await store.steps(connection.temporal.namespace, address.id, address.run)
    return await Relay(connection.temporal, address).steps()


async def request_of(connection: Connection, address: RunAddress, step: int) -> SentRequest:
    if not isinstance(step, int) or not 0 < step < 2**62:
        raise PerdureError("invalid_input", f"step must be a step's number, from 1, not {step!r}")
    if store := await _store_with(connection, address):
        sent = await store.request(connection.conversation(address.id), address.run, step)
    else:
        sent = await Relay(connection.temporal, address).request(step)
    if sent is None:
        reason = "the run has not got that far, sent none, or is older than the record"
        raise PerdureError("not_found", f"the store has no request of step {step}: {reason}")
    return sent


async def _store_with(connection: Connection, address: RunAddress) -> Store | None:
    store, conversation = await connection.store(), connection.conversation(address.id)
    return store if store and await store.has_run(conversation, address.run) else None


def as_model_request(sent: SentRequest) -> ModelRequest:
    tools = [
        _spec(tool["function"]) if "function" in tool else tool["hosted"] for tool in sent.tools
    ]
    return ModelRequest(sent.messages, sent.instructions, tools, sent.options, sent.output_schema)


def _spec(fields: dict[str, Any]) -> ToolSpec:
    return ToolSpec(**{**fields, "allowed_callers": tuple(fields["allowed_callers"])})
