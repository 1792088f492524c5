"""A user's workflow, which Temporal's sandbox loads afresh for each run."""

from typing import Any

from pydantic import BaseModel
from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    import perdure


class Verdict(BaseModel):
    urgent: bool


@workflow.defn
class Triage:
    @workflow.run
    async def run(self, settings: dict[str, Any]) -> Any:
        special = settings.pop("special", None)
        if special == "typed":
            settings["options"] = {"response_format": Verdict}
        settings["input"] = {"large": "x" * 2_100_000, "object": object()}.get(special, "Go")
        response = await perdure.run_agent(settings.pop("agent", "agent"), **settings)
        return repr(response.value) if special == "typed" else response.answer
