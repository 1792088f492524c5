"""pydantic-ai, with its TemporalDurability capability."""

from datetime import timedelta
from typing import Any

from openai import AsyncOpenAI
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext, Tool
from pydantic_ai.durable_exec.temporal import (
    AgentEventStream,
    PydanticAIPlugin,
    TemporalDurability,
    WorkflowStreamTopic,
)
from pydantic_ai.messages import ModelMessage
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import UsageLimits
from temporalio import workflow

from benchmarks import script
from benchmarks.workers.serving import BATCH, HEARTBEAT, LOOKUP, Approval, local_lookup, serve

UNLIMITED = UsageLimits(request_limit=None)
# An instance, because a model's name is resolved again, client and all, for each call.
model: Any
if script.VENDOR == "anthropic":
    from pydantic_ai.models.anthropic import AnthropicModel

    model = AnthropicModel(script.MODEL)
else:
    model = OpenAIResponsesModel(
        script.MODEL, provider=OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0))
    )
# Without an activity of its own, a tool runs in the workflow, where it can start a local one.
local = Tool(local_lookup, name="lookup", metadata={"temporal": False})
lookup = local if script.LIGHT_TOOLS else Tool(script.lookup)


def durable(name: str, **settings: Any) -> Any:
    config = {"heartbeat_timeout": HEARTBEAT} if HEARTBEAT else None
    return Agent(
        model,
        name=name,
        instructions=script.INSTRUCTIONS,
        tools=[lookup, Tool(script.refund, requires_approval=True)],
        output_type=[str, DeferredToolRequests],
        capabilities=[TemporalDurability(model_activity_config=config, **settings)],
    )


def roll_over(context: RunContext[None]) -> None:
    workflow.continue_as_new(args=[None, context.messages])


plain = durable("plain", continue_as_new=roll_over)
streaming = durable(
    "streaming", event_stream_topic=WorkflowStreamTopic(script.TOPIC, batch_interval=BATCH)
)


@workflow.defn(name="Run")
class Run:
    __pydantic_ai_agents__ = (plain,)

    @workflow.run
    async def run(self, prompt: str | None, earlier: list[ModelMessage] | None = None) -> str:
        approval = Approval()
        result = await plain.run(prompt, message_history=earlier, usage_limits=UNLIMITED)
        if isinstance(result.output, DeferredToolRequests):
            await approval.wait()
            approvals = {call.tool_call_id: True for call in result.output.approvals}
            result = await plain.run(
                message_history=result.all_messages(),
                deferred_tool_results=DeferredToolResults(approvals=approvals),
            )
        return str(result.output)


@workflow.defn(name="Stream")
class Stream:
    __pydantic_ai_agents__ = (streaming,)

    def __init__(self) -> None:
        # Subscribers have every token before the provider ends the answer: none needs waiting for.
        self.events = AgentEventStream(drain_timeout=timedelta(milliseconds=1))

    @workflow.run
    async def run(self, prompt: str) -> str:
        async with self.events:
            result = await streaming.run(prompt)
        return str(result.output)


if __name__ == "__main__":
    serve([Run, Stream], [LOOKUP], [PydanticAIPlugin()])
