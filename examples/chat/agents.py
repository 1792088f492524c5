"""The agent behind the chat page."""

from perdure import Agent, tool


@tool(approval=True)
def send_email(to: str, text: str) -> str:
    """Send an email."""
    print(f"To {to!r}: {text!r}")  # A real agent would send it.
    return "Sent."


assistant = Agent(
    "assistant",
    model="openai:gpt-5.4",
    instructions="You help with writing, and send emails when asked to. Answer in plain text.",
    tools=[send_email],
)
