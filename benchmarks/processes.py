"""Child processes that end with the block that started them."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


async def until(condition: Callable[[], Awaitable[object]], interval: float = 0.05) -> None:
    """The stage's deadline ends the wait, if the condition never holds."""
    while not await condition():
        await asyncio.sleep(interval)


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system


@contextmanager
def child(
    command: Sequence[str | Path], log: Path, stop: int = signal.SIGKILL, **options: Any
) -> Iterator[psutil.Process]:
    with (
        log.open("ab") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            yield psutil.Process(process.pid)
        finally:
            process.send_signal(stop)


def _postgres_program(name: str) -> str | Path:
    # Debian keeps the server's programs off PATH.
    found = shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default="")
    if not found:
        raise SystemExit(f"{name} wasn't found: install PostgreSQL, or leave it out of --systems")
    return found


@asynccontextmanager
async def postgres(log: Path) -> AsyncIterator[str]:
    """A server with the default settings, so commits are durable. Yields its URL."""
    # PostgreSQL won't run as root.
    user: dict[str, Any] = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}
    port = free_port()
    url = f"postgresql://perdure@{HOST}:{port}/postgres"

    async def is_up() -> bool:
        with suppress(psycopg.OperationalError):
            await (await psycopg.AsyncConnection.connect(url)).close()
            return True
        return False

    with tempfile.TemporaryDirectory(prefix="perdure-postgres-") as folder:
        if user:
            shutil.chown(folder, "nobody")
        options = ("--auth=trust", "--username=perdure", "--encoding=UTF8", "--no-locale", "-N")
        initdb = [_postgres_program("initdb"), *options, folder]
        subprocess.run(initdb, check=True, capture_output=True, timeout=60, **user)
        listening = (f"--port={port}", f"--listen_addresses={HOST}", "--unix_socket_directories=")
        command = [_postgres_program("postgres"), "-D", folder, *listening]
        with child(command, log, signal.SIGQUIT, **user):
            await asyncio.wait_for(until(is_up), 30)
            yield url
