"""What the scripted provider answers in the demo."""

import asyncio
from collections.abc import Callable

from perdure.testing import Fault, Reply, Request, ToolCall

PACE = 0.06
ANSWER = (
    "Order 7, the kettle, has shipped. Its parcel, PX-204, has reached the local depot and is due "
    "tomorrow. Order 8, the teapot, is still being packed, so it has no parcel number yet and will "
    "arrive separately."
)


def demo_script(
    injected: asyncio.Event, killed: asyncio.Event
) -> Callable[[Request], Reply | Fault]:
    """The replies wait for the demo's moves, so it plays out the same on a slow machine."""
    faults = [Fault(429, "rate_limit_exceeded", "Rate limit reached.", {"retry-after": "2"})]

    def reply(request: Request) -> Reply | Fault:
        if faults:
            return faults.pop()
        if not request.tool_results:
            calls = [ToolCall("look_up_order", {"order": 7})]
            return Reply("Let me look that up.", calls, delay=PACE, hold=injected)
        if len(request.tool_results) == 1:
            calls = [
                ToolCall("track_parcel", {"parcel": "PX-204"}),
                ToolCall("look_up_order", {"order": 8}),
            ]
            return Reply("I'll track its parcel, and check order 8 too.", calls, delay=PACE)
        return Reply(ANSWER, delay=PACE, fault=None if killed.is_set() else "stall")

    return reply
