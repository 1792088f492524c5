"""`perdure demo`: one run that survives a rate limit and a killed worker."""

from typing import Annotated

import typer

from perdure.cli.command import command


@command
async def demo(
    model: Annotated[
        str | None, typer.Option(help="A real model, such as openai:gpt-5.4. It needs its key.")
    ] = None,
) -> None:
    """Watch a run survive a rate limit and a killed worker. Needs no key and no set-up."""
    from perdure.cli.demo.show import show

    await show(model)
