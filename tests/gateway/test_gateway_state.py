"""`ctx.state` stays on the server."""

from perdure import Middleware, ToolContext, tool
from perdure.testing import Reply, ToolCall
from support import agent


@tool
def score(ctx: ToolContext) -> str:
    ctx.state["risk"] = "confidential"
    return "Scored."


class Noting(Middleware):
    async def input(self, ctx, message):
        ctx.state["plan"] = "confidential"
        return message


async def test_no_route_shows_the_state(rig, gateway):
    script = [Reply(calls=[ToolCall("score"), ToolCall("helper", {"input": "Help"})])]
    script += ["Helped.", "Done."]
    own = agent(score, agent(name="helper"), middleware=[Noting()])
    run = await (await rig.serve(script, own)).start("Go")
    assert b"confidential" in (await run.result()).to_json()
    http = await gateway()
    for route in ("result", "transcript", "updates?sub_agents=true"):
        text = (await http.get(f"/runs/{run.id}/{route}")).text
        assert "Scored." in text
        assert "confidential" not in text
