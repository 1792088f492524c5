"""Telling the workflow how to run the calls of a model's message."""

import json

from perdure.activities.step import ResolvedAgent
from perdure.activities.tools import results
from perdure.agents.agent import AgentTool
from perdure.agents.delegates import Delegate
from perdure.agents.tool import full_name
from perdure.protocol.activity_io import PlannedCall
from perdure.protocol.content import (
    FunctionCallContent,
    OAuthConsentRequestContent,
)
from perdure.protocol.messages import Message
from perdure.protocol.status import PendingApproval, fit
from perdure.protocol.values import preview, shorten


async def plan_calls(message: Message, agent: ResolvedAgent) -> list[PlannedCall]:
    """Tell the workflow how to run what the message leaves open."""
    plans = []
    for index, item in enumerate(results.open_items(message)[: results.MAX_CALLS]):
        call = results.call_of(item, index)
        is_hosted = item is not call
        plan = PlannedCall(index=index, summary=summary_of(call))
        tool = None if is_hosted else await agent.function(full_name(call.namespace, call.name))
        ctx = agent.tool_context(call.call_id, results.result_id(message, index))
        if is_hosted or (tool and await agent.needs_approval(tool, call, ctx)):
            plan.approval = PendingApproval(**results.described(call), hosted=is_hosted)
            plan.expires_in = tool.approval_timeout if tool else None
        if plan.approval and isinstance(item, OAuthConsentRequestContent):
            plan.approval.consent_link = shorten(item.consent_link, 8000)
        plan.is_agent = isinstance(tool, AgentTool)
        plan.retry_safe = not tool or tool.retry_safe or isinstance(tool, Delegate)
        plan.read_only = bool(tool and tool.read_only)
        plan.external_id = call.call_id if tool and tool.external else None
        plan.detaches = bool(tool and tool.background)
        if isinstance(tool, AgentTool) and tool.max_concurrency:
            plan.tool, plan.max_concurrency = tool.full_name, tool.max_concurrency
        plans.append(plan)
    fitted = iter(fit([plan.approval for plan in plans if plan.approval]))
    for plan in plans:
        plan.approval = plan.approval and next(fitted)
    return plans


def summary_of(call: FunctionCallContent) -> str:
    """One line for the Temporal UI, such as `refund(order=7)`."""
    try:
        shown = ", ".join(
            f"{name}={preview(json.dumps(value, ensure_ascii=False), 40)}"
            for name, value in call.parse_arguments().items()
        )
    except ValueError:
        shown = call.arguments_json
    return f"{preview(call.name, 64)}({preview(shown, 80)})"
