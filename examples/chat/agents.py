"""The agent behind the chat page."""

from perdure import Agent, Content, ToolContext, tool
from perdure.tools import ask_user


@tool(approval=True)
def send_email(to: str, text: str) -> str:
    """Send an email."""
    print(f"To {to!r}: {text!r}")  # A real agent would send it.
    return "Sent."


@tool(retry_safe=True)
async def write_document(name: str, markdown: str, ctx: ToolContext) -> str:
    """Give the user a document to download. Its name ends in .md."""
    await ctx.emit(f"Writing {name}…")
    ctx.attach(Content.from_data(markdown.encode(), "text/markdown", name=name))
    return "The user has the document."


@tool(external=True, retry_safe=True)
def local_time() -> str:
    """Get the user's date, time and time zone."""
    # The page answers, in src/browserTools.ts.


assistant = Agent(
    "assistant",
    model="openai:gpt-5.4",
    instructions="You help with writing, and send emails when asked to. Answer in Markdown.",
    tools=[send_email, write_document, local_time, ask_user],
)
