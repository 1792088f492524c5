"""What both of OpenAI's APIs need to follow a run for their caller."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from importlib import import_module
from urllib.parse import quote

from perdure.client.run import Run, statuses
from perdure.gateway.scope import RequestScope
from perdure.pacing import LazyImport
from perdure.protocol.attachments import File, file_id
from perdure.protocol.content import UriContent
from perdure.protocol.errors import PerdureError
from perdure.protocol.updates import AgentResponseUpdate

PAUSE_LOOKS = 3
"""How often the status is asked about a pause, which is in the stream a moment earlier."""


@LazyImport
def load_sdk() -> None:
    """Import OpenAI's types, which takes about a second."""
    import_module("openai.types.chat")
    import_module("openai.types.responses")


async def updates_of(
    run: Run, observe: Callable[[AgentResponseUpdate], None] = lambda update: None
) -> AsyncGenerator[AgentResponseUpdate, None]:
    """Yield the run's updates, each after `observe` has had it, and close the stream at the end."""
    async with run.stream() as updates:
        async for update in updates:
            observe(update)
            yield update


async def check_not_paused(run: Run) -> None:
    """End the response of a run that is still paused, since the client can't be shown a pause."""
    async with aclosing(statuses(run)) as looks:
        for _ in range(PAUSE_LOOKS):
            if (status := await anext(looks)).state == "paused":
                cause = f" ({status.error.message})" if status.error else ""
                reason = f"the run {run.id!r} is paused{cause}; resume or cancel it"
                raise PerdureError("paused", reason)


def file_url(call: RequestScope, run_id: str, file: File) -> str:
    """Return where the caller gets a file that a tool has attached."""
    if isinstance(file, UriContent):
        return file.uri
    request = call.request
    path = f"{request.scope.get('root_path', '')}/runs/{quote(run_id, safe='')}/download"
    return str(request.url.replace(path=path, query=f"file={file_id(file)}"))
