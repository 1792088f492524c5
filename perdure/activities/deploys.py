"""What a step does when a deploy has removed an agent or a tool that its run needs.

A new run that names something unknown fails at once, because its caller can correct that. A run
under way never does. It goes on without a tool, and it waits for an agent unless another can stand
in without a guard being lost.
"""

import math
from collections.abc import Collection

from temporalio import activity

from perdure.activities.runtime import Runtime
from perdure.agents.guards import unavailable
from perdure.protocol.activity_io import AGENT_UNAVAILABLE
from perdure.protocol.chains import Chain
from perdure.protocol.errors import PerdureError
from perdure.store import catalog
from perdure.store.attempts import Attempt


async def require(
    runtime: Runtime, attempt: Attempt, agent: str, chain: Chain, seconds_left: float = math.inf
) -> None:
    """Raise unless this worker serves the agent, and all guards that the `chain` passes on to it.

    A run under way waits out the error, and Temporal offers its step to the workers again. So the
    attempt, which must have done nothing yet, gives its claim back.
    """
    missing = runtime.guards(agent, chain).missing if runtime.serves(agent) else agent
    if not missing:
        return
    if not await is_under_way(runtime, attempt, missing):
        raise runtime.unknown(agent) if missing == agent else unavailable(missing)
    await attempt.withdraw()
    info = activity.info()
    if (info.started_time - info.scheduled_time).total_seconds() >= seconds_left:
        raise PerdureError("limit_exceeded", "reached max_seconds")
    need = "has the run" if missing == agent else "has guards that cover this step"
    raise PerdureError(
        AGENT_UNAVAILABLE,
        f"the agent {missing!r} {need}, but this worker doesn't serve it; "
        "serve an agent of that name, or cancel the run",
    )


async def is_under_way(
    runtime: Runtime, attempt: Attempt, agent: str, tools: Collection[str] = ()
) -> bool:
    """Whether the run was accepted before a deploy took away the agent, or these tools of it.

    A run at its first turn was, if workers have served these names and it has been waiting: in a
    session's queue, as part of another workflow, or since before this worker started.
    """
    if not runtime.runs_tools:  # A replay is there to report what has changed.
        return False
    if attempt.writer.head or attempt.callers:
        return True
    known = await _catalog(runtime)
    entries = [known[name] for name in catalog.reachable(known, agent) if name in known]
    if not entries or set(tools).difference(*(entry.tools for entry in entries)):
        return False
    if attempt.number > 1:
        return True
    info = activity.info()
    handle = activity.client().get_workflow_handle(info.workflow_id or "")
    run = await handle.describe()
    return bool(run.parent_id) or run.start_time < runtime.started


async def with_own_guards(runtime: Runtime, attempt: Attempt, agent: str, chain: Chain) -> Chain:
    """Add the agent itself to its chain, if this worker lacks it and it may have had guards.

    What was meant for that agent then passes no other's hooks in place of its own.
    """
    if runtime.serves(agent):
        return chain
    entry, state = (await _catalog(runtime)).get(agent), attempt.transcript.state
    # A name that no worker has published is a caller's mistake, unless the run shows otherwise.
    has_existed = agent == state.last_author or agent in state.owners or bool(attempt.callers)
    has_guards = entry.has_guards if entry else has_existed
    return {**chain, agent: True} if has_guards else chain


async def _catalog(runtime: Runtime) -> catalog.Catalog:
    info = activity.info()
    return await catalog.read(runtime.store.database, info.namespace, info.task_queue)
