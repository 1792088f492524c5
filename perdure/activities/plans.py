"""Telling the workflow how to run what a model's message leaves open."""

import json
from collections.abc import Mapping
from typing import Any

from perdure.activities import results
from perdure.agents.agent import AgentTool
from perdure.agents.delegates import Delegate
from perdure.agents.tool import Tool, full_name
from perdure.protocol.content import FunctionCallContent, OAuthConsentRequestContent
from perdure.protocol.history import PlannedCall
from perdure.protocol.messages import Message
from perdure.protocol.status import PendingApproval, fit
from perdure.protocol.values import preview, shorten

MAX_CALLS = 500
"""Per message. The model is told that those beyond were not run."""


async def plan_calls(message: Message, tools: Mapping[str, Tool[..., Any]]) -> list[PlannedCall]:
    plans = []
    for index, item in enumerate(results.open_items(message)[:MAX_CALLS]):
        call = results.call_of(item, index)
        plan, hosted = PlannedCall(index=index, summary=summarise(call)), item is not call
        tool = None if hosted else tools.get(full_name(call.namespace, call.name))
        if hosted or (tool and await tool.needs_approval(call)):
            plan.approval = _approval(call, hosted=hosted)
            plan.expires_in = tool.approval_timeout if tool else None
        if plan.approval and isinstance(item, OAuthConsentRequestContent):
            plan.approval.consent_link = shorten(item.consent_link, 8000)
        plan.is_agent = isinstance(tool, AgentTool)
        plan.retry_safe = not tool or tool.retry_safe or isinstance(tool, Delegate)
        plans.append(plan)
    fitted = iter(fit([plan.approval for plan in plans if plan.approval]))
    for plan in plans:
        plan.approval = plan.approval and next(fitted)
    return plans


def _approval(call: FunctionCallContent, *, hosted: bool) -> PendingApproval:
    name = full_name(call.namespace, call.name)
    approval = PendingApproval(call_id=call.call_id, name=name, hosted=hosted)
    try:
        approval.arguments = call.parse_arguments()
    except ValueError:
        approval.truncated = True
    return approval


def summarise(call: FunctionCallContent) -> str:
    """Such as `refund(order=7)`."""
    try:
        shown = ", ".join(
            f"{name}={preview(json.dumps(value, ensure_ascii=False), 40)}"
            for name, value in call.parse_arguments().items()
        )
    except ValueError:
        shown = call.arguments_json
    return f"{preview(call.name, 64)}({preview(shown, 80)})"
