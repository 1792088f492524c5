"""The OpenAI Agents SDK, through temporalio-openai-agents."""

import os
from typing import Any

from openai import AsyncOpenAI
from temporalio import activity, workflow
from temporalio.contrib.workflow_streams import WorkflowStream
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from agents import Agent, OpenAIProvider, RunConfig, Runner, function_tool, set_tracing_disabled
from benchmarks import script
from benchmarks.workers.serving import (
    BATCH,
    CALL_TIMEOUT,
    HEARTBEAT,
    LOOKUP,
    Approval,
    local_lookup,
    serve,
)

activities = [LOOKUP, activity.defn(script.refund)]
lookup, refund = (activity_as_tool(a, start_to_close_timeout=CALL_TIMEOUT) for a in activities)
refund.needs_approval = True
if script.LIGHT_TOOLS:
    lookup = function_tool(local_lookup, name_override="lookup")
MODEL = f"anthropic/{script.MODEL}" if script.VENDOR == "anthropic" else script.MODEL
agent = Agent("bench", model=MODEL, instructions=script.INSTRUCTIONS, tools=[lookup, refund])
SETTINGS: dict[str, Any] = {"max_turns": 10_000, "run_config": RunConfig(tracing_disabled=True)}


def as_input(prompt: str) -> Any:
    # With this version of openai, a plain string doesn't get through the plugin's converter.
    return [{"role": "user", "content": [{"type": "input_text", "text": prompt}]}]


@workflow.defn(name="Run")
class Run:
    @workflow.run
    async def run(self, prompt: str) -> str:
        approval = Approval()
        result = await Runner.run(agent, as_input(prompt), **SETTINGS)
        if result.interruptions:
            await approval.wait()
            state = result.to_state()
            state.approve(result.interruptions[0])
            result = await Runner.run(agent, state, **SETTINGS)
        return str(result.final_output)


@workflow.defn(name="Stream")
class Stream:
    def __init__(self) -> None:
        self.stream = WorkflowStream()

    @workflow.run
    async def run(self, prompt: str) -> str:
        result = Runner.run_streamed(agent, as_input(prompt), **SETTINGS)
        async for _ in result.stream_events():
            pass
        self.stream.detach_pollers()
        await workflow.wait_condition(workflow.all_handlers_finished)
        return str(result.final_output)


def model_provider() -> Any:
    if script.VENDOR == "anthropic":  # The SDK reaches other vendors only through an adapter.
        from agents.extensions.models.any_llm_provider import AnyLLMProvider

        return AnyLLMProvider(base_url=os.environ["ANTHROPIC_BASE_URL"])
    return OpenAIProvider(openai_client=AsyncOpenAI(max_retries=0))


if __name__ == "__main__":
    set_tracing_disabled(True)
    plugin = OpenAIAgentsPlugin(
        ModelActivityParameters(
            heartbeat_timeout=HEARTBEAT,
            streaming_topic=script.TOPIC,
            streaming_batch_interval=BATCH,
        ),
        model_provider=model_provider(),
        add_temporal_spans=False,
    )
    serve([Run, Stream], activities, [plugin])
