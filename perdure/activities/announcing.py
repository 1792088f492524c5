"""The activity that tells subscribers what happens while a run waits."""

from perdure.activities.runtime import Runtime
from perdure.protocol.history import Announcement, Outcome
from perdure.protocol.updates import AgentResponseUpdate
from perdure.store.attempts import Attempt


async def publish_events(runtime: Runtime, news: Announcement) -> Outcome:
    async def publish(attempt: Attempt) -> Outcome:
        if not attempt.result:
            updates = [AgentResponseUpdate(event=event) for event in news.events]
            await attempt.commit(updates=updates, result=Outcome())
        return Outcome()

    return await runtime.attempt(news, publish, name=f"events-{news.number}")
