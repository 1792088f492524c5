"""The command that serves the HTTP gateway."""

from contextlib import AbstractAsyncContextManager
from typing import Annotated, Literal

import typer

import perdure
from perdure.cli.command import Address, TaskQueue, command
from perdure.cli.signals import stop_signal
from perdure.cli.terminal import say
from perdure.protocol.errors import PerdureError

HOST = "127.0.0.1"
PORT = 8000

Port = Annotated[int, typer.Option(min=0, max=65535, help="The gateway's port; 0 for any.")]
Origins = Annotated[
    list[str] | None, typer.Option(help="A web origin that may call the gateway. Repeatable.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(help="What HTTP callers may set, such as instructions or options. Repeatable."),
]
Retries = Annotated[
    Literal["hold", "reset"],
    typer.Option(help="With reset, chats stream tokens. With hold, they get each step whole."),
]


@command
async def serve(
    port: Port = PORT,
    host: Annotated[
        str, typer.Option(help="Beyond loopback it needs PERDURE_GATEWAY_TOKEN.")
    ] = HOST,
    is_open: Annotated[
        bool,
        typer.Option(
            "--open",
            help="Serve all local callers without PERDURE_GATEWAY_TOKEN, even a proxy's.",
        ),
    ] = False,
    allow_origin: Origins = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(help="A Host name to accept without a token. Repeatable.")
    ] = None,
    allow_override: Overrides = None,
    retries: Retries = "hold",
    address: Address = None,
    task_queue: TaskQueue = None,
) -> None:
    """Start, steer and stream runs over HTTP. The agents run on workers."""
    async with (
        await perdure.connect(address=address, task_queue=task_queue) as client,
        gateway(
            client, port, host, allow_origin, allow_host, allow_override, retries, is_open
        ) as url,
    ):
        stop = stop_signal()
        say(f"Gateway  {url}")
        await stop.wait()


def gateway(
    client: perdure.Client,
    port: int,
    host: str = HOST,
    origins: list[str] | None = None,
    hosts: list[str] | None = None,
    overrides: list[str] | None = None,
    retries: Retries = "hold",
    is_open: bool = True,
) -> AbstractAsyncContextManager[str]:
    """Serve the gateway during a block. The defaults are those of `perdure dev`."""
    try:
        from perdure.gateway import access, create_app
        from perdure.gateway.server import serving
    except ModuleNotFoundError as error:
        reason = f"the gateway needs {error.name}: pip install 'perdure[gateway]'"
        raise PerdureError("unavailable", reason) from None
    if not (access.is_loopback(host) or access.environment_token()):
        reason = f"other machines can reach {host!r}; set PERDURE_GATEWAY_TOKEN to a secret"
        raise PerdureError("invalid_input", reason)
    app = create_app(
        client,
        open=is_open,
        allow_origins=origins or (),
        allow_hosts=hosts or (),
        allow_overrides=overrides or (),
        retries=retries,
    )
    return serving(app, host, port)
