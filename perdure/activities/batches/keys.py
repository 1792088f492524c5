"""Finding the model that has a pool's address and key. Keys are never stored."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

from temporalio import activity

from perdure.activities.runtime import Runtime
from perdure.agents.agent import Agent, check_models
from perdure.agents.context import RunContext
from perdure.agents.state import State
from perdure.calling import call_user
from perdure.log import log
from perdure.protocol.errors import PerdureError
from perdure.protocol.names import conversation_key
from perdure.providers.batching import BatchApi, batch_api_of
from perdure.providers.model import Model
from perdure.providers.registry import resolve_among, resolve_model
from perdure.store.database import StoreError
from perdure.store.pools import BatchRow, PooledCall, PoolRows

MAX_REMEMBERED = 1000
MAX_CALLS = 5
"""For how many of a batch's runs an agent's function is asked to choose the model again."""
FUNCTION_SECONDS = 30


class Vendor(NamedTuple):
    """A model, and its batch API. One that `is_own` has the very key of the pool."""

    model: Model
    api: BatchApi
    is_own: bool


def remember(runtime: Runtime, pool: str, model: Model) -> None:
    """Keep a pool's model in memory, which spares asking an agent's function for it again."""
    known = runtime.batch_models
    known.pop(pool, None)
    known[pool] = model
    if len(known) > MAX_REMEMBERED:
        del known[next(iter(known))]


async def vendor_of(
    runtime: Runtime, pool: str, rows: PoolRows, batch: BatchRow | None = None
) -> Vendor | None:
    """Find the way to a batch's vendor, or else to that of the queued requests.

    If the key has been replaced, this is the model that the same runs would now be given.
    """
    successor = None
    async with aclosing(_candidates(runtime, pool, rows, batch)) as candidates:
        async for model in candidates:
            with suppress(PerdureError):
                api = await batch_api_of(model)
                if api.serves(pool):
                    remember(runtime, pool, model)
                    return Vendor(model, api, is_own=True)
                successor = successor or Vendor(model, api, is_own=False)
    return successor


async def _candidates(
    runtime: Runtime, pool: str, rows: PoolRows, batch: BatchRow | None
) -> AsyncGenerator[Model, None]:
    if known := runtime.batch_models.get(pool):
        yield known
    calls = await rows.sample(batch.tag if batch else None, MAX_CALLS)
    for call in calls:
        if runtime.serves(call.agent):
            for model in await _chosen_for(runtime, runtime.agent(call.agent), call):
                yield model
    # The runs may have been erased, or a deploy may have renamed their agent.
    if source := batch or next(iter(calls), None):
        for agent in sorted(runtime.agents, key=lambda agent: agent.name != source.agent):
            for model in _like(source.model, agent, list(map(resolve_model, agent.models))):
                yield model


async def _chosen_for(runtime: Runtime, agent: Agent, call: PooledCall) -> list[Model]:
    """Return the models that a step of this agent could have sent the call to."""
    try:
        async with asyncio.timeout(FUNCTION_SECONDS):
            own = await _ask(runtime, agent, call) if agent.choose_models else agent.models
        found = _like(call.model, agent, list(map(resolve_model, own)))
        is_named = call.asked_model == call.model and not agent.choose_models
        return [*found, resolve_model(call.model)] if is_named or not found else found
    except StoreError:
        raise
    except Exception as error:
        log.warning("could not choose a batch's model again", error=type(error).__name__)
        return []


async def _ask(runtime: Runtime, agent: Agent, call: PooledCall) -> Sequence[str | Model]:
    """Call the agent's function for its model, with the context that the call's step had."""
    store, key = runtime.store, call.conversation
    request = await store.settings_of(key, call.run)
    if not (request and agent.choose_models):
        return []
    ctx = RunContext(
        agent=agent.name,
        run_id=key.removeprefix(conversation_key(activity.info().namespace, "")),
        step=call.step,
        context=request.context,
        labels=await store.labels(key),
        state=State((await store.transcripts.load(key, call.head)).state.values),
        model=call.asked_model,
    )
    name = f"the model function of {agent.name}"
    return check_models(await call_user(agent.choose_models, ctx, name=name))


def _like(name: str, agent: Agent, models: list[Model]) -> list[Model]:
    """Return the model of this name with each address and key that the agent has for its vendor."""
    summariser = (agent.compaction or {}).get("model")
    models += [] if summariser is None or isinstance(summariser, str) else [summariser]
    provider = name.partition(":")[0]
    related = (model for model in models if model.name.partition(":")[0] == provider)
    return [resolve_among([model], name) for model in related]
