"""A worker and a gateway under watch, and timed calls to them through each interface."""

import asyncio
import json
import signal
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, TypeVar

import httpx
import psutil

import perdure
from benchmarks.lab import LOGS, ROOT, Lab
from benchmarks.processes import HOST, child, free_port, until
from benchmarks.watched import Strain
from perdure.worker.dev_server import dev_server

T = TypeVar("T")

PYTHON, CLI, GATEWAY = WAYS = ("Python", "Command line", "Gateway")
AGENTS = "benchmarks.workers.wide"
OVERRIDES = ("messages", "fork_from", "listing")


@dataclass
class Sample:
    """One use of a feature."""

    ms: float
    worker: Strain
    gateway: Strain


@dataclass
class Site:
    """What a feature is tried on. Only what happens inside `timing` is measured."""

    lab: Lab
    system: str
    client: perdure.Client
    web: httpx.AsyncClient
    env: dict[str, str]
    watches: tuple[int, int]
    """The ports at which the worker and the gateway tell their strain."""
    samples: dict[str, Sample] = field(default_factory=dict)
    """By interface."""
    made: dict[object, str] = field(default_factory=dict)
    """The ids of inputs that several features read."""
    is_timing: bool = False

    @asynccontextmanager
    async def timing(self, way: str) -> AsyncIterator[None]:
        """Measure a block as one use of an interface. Timed calls inside it are a part of it."""
        if self.is_timing:
            yield
            return
        await asyncio.gather(*map(_strain, self.watches))
        self.is_timing, start = True, time.perf_counter()
        try:
            yield
        finally:
            self.is_timing = False
        ms = 1000 * (time.perf_counter() - start)
        self.samples[way] = Sample(ms, *await asyncio.gather(*map(_strain, self.watches)))

    async def python(self, call: Awaitable[T]) -> T:
        async with self.timing(PYTHON):
            return await call

    async def cli(self, *arguments: object, input: str = "") -> str:
        """Run a `perdure` command, and return its output."""
        async with self.timing(CLI):
            return await self.program("-m", "perdure", *arguments, input=input)

    async def http(self, path: str, body: object = None) -> httpx.Response:
        """Get a path of the gateway, or post a body to it."""
        request = self.web.build_request("GET" if body is None else "POST", path, json=body)
        async with self.timing(GATEWAY):
            response = await self.web.send(request)
        if response.is_error:
            raise RuntimeError(f"{path}: {response.text[:300]}")
        return response

    async def program(self, *arguments: object, input: str = "") -> str:
        """Run Python with the worker's settings, and return its output."""
        pipes: dict[str, Any] = {"stdin": PIPE if input else DEVNULL, "stdout": PIPE}
        process = await asyncio.create_subprocess_exec(
            sys.executable, *map(str, arguments), stderr=PIPE, env=self.env, cwd=ROOT, **pipes
        )
        try:
            output, errors = await process.communicate(input.encode() or None)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            raise RuntimeError((errors or output).decode()[-300:])
        return output.decode()

    def new_path(self, suffix: str = "") -> Path:
        return self.lab.folder / f"{new_id()}{suffix}"


def new_id() -> str:
    return uuid.uuid4().hex


async def _strain(port: int) -> Strain:
    reader, writer = await asyncio.open_connection(HOST, port)
    try:
        return Strain(**json.loads(await reader.read()))
    finally:
        writer.close()


async def listening(port: int) -> None:
    """Wait until a server takes connections at this port."""

    async def is_open() -> bool:
        with suppress(ConnectionError):
            (await asyncio.open_connection(HOST, port))[1].close()
            return True
        return False

    await until(is_open, 0.01)


@contextmanager
def gateway(env: dict[str, str], port: int, *program: str) -> Iterator[psutil.Process]:
    """Run `perdure serve`, through this module and its first arguments."""
    allowed = (f"--allow-override={name}" for name in OVERRIDES)
    command = [sys.executable, "-m", *program, "serve", "--open", f"--port={port}", *allowed]
    with child(command, LOGS / "gateway.log", env=env, cwd=ROOT) as process:
        yield process


@asynccontextmanager
async def open_site(lab: Lab, system: str) -> AsyncIterator[Site]:
    """It has a Temporal server and a SQLite store of its own, which hold no other stage's runs."""
    port, watches = free_port(), (free_port(), free_port())
    async with AsyncExitStack() as stack:
        server = await stack.enter_async_context(dev_server())
        stores = {system: f"sqlite:///{lab.folder}/wide.db"}
        lab = replace(lab, temporal=server.client, stores=stores)
        program = ["benchmarks.watched", str(watches[0]), "worker", AGENTS]
        worker = await stack.enter_async_context(lab.worker(system, program=program))
        env = worker.process.environ()
        serving = stack.enter_context(gateway(env, port, "benchmarks.watched", str(watches[1])))
        await listening(port)
        for process, watch in zip((worker.process, serving), watches, strict=True):
            process.send_signal(signal.SIGUSR1)
            await listening(watch)
        url, headers = f"http://{HOST}:{port}", {"A2A-Version": "1.0"}
        web = httpx.AsyncClient(base_url=url, headers=headers, trust_env=False, timeout=None)
        assert worker.ours
        yield Site(lab, system, worker.ours, await stack.enter_async_context(web), env, watches)
