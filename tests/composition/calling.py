"""Scripts in which the model calls tools once, and then answers."""

from perdure.testing import Reply, ToolCall
from support import agent


def calling(*calls):
    """Each call is a name, or a name and its arguments."""
    made = [ToolCall(call) if isinstance(call, str) else ToolCall(*call) for call in calls]
    return lambda request: "Done." if request.tool_results else Reply(calls=made)


def results_in(response):
    contents = (content for message in response.messages for content in message.contents)
    return [content.result for content in contents if content.type == "function_result"]


async def results_of(rig, tools, *calls):
    handle = await rig.serve(calling(*calls), agent(*tools))
    return results_in(await handle.run("Go"))
