"""What Temporal's index holds: the search attributes, and the runs that lists find by them."""

import asyncio
from collections.abc import Sequence
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client as TemporalClient

from chaos.plan import Plan
from chaos.records import Recorder
from perdure import Client
from perdure.worker.search_attributes import ATTRIBUTES

HANDOFF_TARGETS = {"cashier", "office", "billing"}
"""A run is listed under the agent that has it last."""
NO_LIMIT = 1_000_000


async def await_attributes(temporal: TemporalClient) -> None:
    while not set(ATTRIBUTES) <= set((await _columns(temporal)).values()):
        await asyncio.sleep(0.2)


async def note_lists(client: Client, plans: Sequence[Plan], record: Recorder) -> None:
    """Record the attributes' columns, and in which tenants' and agents' lists each run is."""
    record(
        "attributes", run="all", wanted=list(ATTRIBUTES), columns=await _columns(client.temporal)
    )

    async def listed(**filters: Any) -> set[str]:
        return {run.id for run in await client.list_runs(**filters, limit=NO_LIMIT)}

    by_tenant = {name: await listed(labels={"tenant": name}) for name in {p.tenant for p in plans}}
    all_agents = {plan.agent for plan in plans} | HANDOFF_TARGETS
    by_agent = {name: await listed(agent=name) for name in all_agents}
    for plan in plans:
        tenants = [tenant for tenant, ids in by_tenant.items() if plan.id in ids]
        agents = [agent for agent, ids in by_agent.items() if plan.id in ids]
        record("lists", run=plan.name, tenants=tenants, agents=agents)


async def _columns(temporal: TemporalClient) -> dict[str, str]:
    """The attribute that each column of the index holds."""
    request = DescribeNamespaceRequest(namespace=temporal.namespace)
    described = await temporal.workflow_service.describe_namespace(request)
    return dict(described.config.custom_search_attribute_aliases)
