"""The result of a tool that `ends_run`. It is the run's answer, so it has to pass the gates.

They check it before it is stored, because subscribers see a tool's result before the answer.
"""

import asyncio

from perdure.activities.step import ResolvedAgent
from perdure.activities.tools import results
from perdure.protocol import marks
from perdure.protocol.content import FunctionCallContent, FunctionResultContent, TextContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.messages import Message
from perdure.protocol.updates import AgentResponseUpdate


async def gated(
    agent: ResolvedAgent, call: FunctionCallContent, result: FunctionResultContent, kind: object
) -> FunctionResultContent:
    """Return the result, or an error in its place. `kind` is the result's `ends_run` mark."""
    try:
        async with asyncio.timeout(agent.timeout):
            await _pass_gates(agent, result, kind)
    except (PerdureError, TimeoutError) as error:
        reason = error.message if isinstance(error, PerdureError) else "the gates took too long"
        return results.failed(call, f"{call.name} ran, but its result was withheld: {reason}")
    return result


async def check_answer(agent: ResolvedAgent, result: Message, *, is_replay: bool) -> None:
    """Raise `blocked` if the gates have refused this result. A replay has to ask them itself."""
    content = result.contents[-1]
    assert isinstance(content, FunctionResultContent)
    if content.exception:
        raise PerdureError("blocked", content.exception)
    if is_replay:
        await _pass_gates(agent, content, marks.ENDS_RUN.of(result))


async def _pass_gates(agent: ResolvedAgent, result: FunctionResultContent, kind: object) -> None:
    text = TextContent(text=result.result)
    answer = AgentResponseUpdate(role="assistant", contents=[text], finish_reason="stop")
    for gates in agent.gates:
        await gates.check([answer], has_value=kind == "json" or agent.output is not None)
