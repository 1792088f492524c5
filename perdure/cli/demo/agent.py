"""The agent that the demo's workers serve."""

from perdure import Agent, tool

ORDERS = {
    7: {"item": "kettle", "status": "shipped", "parcel": "PX-204"},
    8: {"item": "teapot", "status": "packing"},
}


@tool(retry_safe=True)
async def look_up_order(order: int) -> dict[str, str]:
    """Look an order up by its number."""
    return ORDERS[order]


@tool(retry_safe=True)
def track_parcel(parcel: str) -> str:
    """Say where a parcel is."""
    return f"{parcel} is at the local depot, due tomorrow"


support = Agent(
    "support",
    model="openai:scripted",
    instructions="Answer questions about orders with your tools. End with about 150 words.",
    tools=[look_up_order, track_parcel],
)
