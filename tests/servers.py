"""Servers that a test can kill and start again, silence, or put behind a proxy."""

import asyncio
import socket
from subprocess import DEVNULL

from temporalio.client import Client
from temporalio.service import RPCError

from benchmarks import nginx
from perdure.worker.dev_server import DYNAMIC_CONFIG, HOST, find_temporal
from programs import require_program
from support import eventually, kill


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class RestartableTemporal:
    """A Temporal server with a database file. A Rig takes it in place of the shared one."""

    def __init__(self, folder, dynamic_config=None):
        self._database, self._port = folder / "temporal.db", free_port()
        self._config = DYNAMIC_CONFIG | (dynamic_config or {})
        self.address = f"{HOST}:{self._port}"

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *exception):
        await self.kill()

    async def start(self):
        """Return once it serves. Its address stays the same, so clients reconnect."""
        self._process = await asyncio.create_subprocess_exec(
            find_temporal() or require_program("temporal"),
            *("server", "start-dev", "--headless", "--log-level=never"),
            *(f"--ip={HOST}", f"--port={self._port}", f"--db-filename={self._database}"),
            *(f"--dynamic-config-value={key}={value}" for key, value in self._config.items()),
            stdout=DEVNULL,
        )
        try:
            self.client = await eventually(self._connect)
        except BaseException:
            await self.kill()
            raise

    async def kill(self):
        """With SIGKILL, so that it saves nothing on the way out."""
        await kill(self._process)

    async def _connect(self):
        assert self._process.returncode is None, "the Temporal server exited"
        return await _try_to_connect(self.address)


class Nginx:
    """nginx 1.25.1 or later, with its stock gRPC settings, in front of a Temporal server.

    It has an `address` and a `client`, so a Rig takes it in place of the server.
    """

    def __init__(self, temporal_address, folder):
        self._temporal, self._folder = temporal_address, folder / "nginx"
        self.address = f"{HOST}:{free_port()}"
        self.log = self._folder / "errors.log"

    async def __aenter__(self):
        program = require_program("nginx")
        self._folder.mkdir()
        arguments = nginx.configure(self._folder, self._temporal, self.address, self.log)
        self._process = await asyncio.create_subprocess_exec(program, *arguments)
        try:
            self.client = await eventually(self._connect)
        except BaseException:
            await kill(self._process)
            raise
        return self

    async def __aexit__(self, *exception):
        await kill(self._process)

    async def _connect(self):
        assert self._process.returncode is None, f"nginx exited: {self.log.read_text()}"
        return await _try_to_connect(self.address)


async def _try_to_connect(address):
    try:
        client = await Client.connect(address)
        await client.count_workflows()
    except (RuntimeError, RPCError):
        return None
    return client


class SilentProxy:
    """A TCP proxy to a loopback port. It drops what `drops` picks, or all while `is_silent`.

    A connection that has lost bytes stays dead, and neither end learns that the other has closed.
    `dead` counts such connections.
    """

    def __init__(self, target_port):
        self.target_port, self.port = target_port, free_port()
        self.is_silent = False
        self.drops = lambda data: False
        self.dead = 0
        self.ends = set()

    async def __aenter__(self):
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(lambda: _End(self), HOST, self.port)
        return self

    async def __aexit__(self, *exception):
        self._server.close()
        for end in list(self.ends):
            end.transport.abort()


class _End(asyncio.Protocol):
    """One side of a proxied connection. Streams would cost several times the CPU."""

    def __init__(self, proxy, peer=None):
        self._proxy, self._peer, self.is_dead = proxy, peer, False

    def connection_made(self, transport):
        self.transport = transport
        self._proxy.ends.add(self)
        if self._peer is None:
            transport.pause_reading()
            self._connecting = asyncio.create_task(self._connect())

    async def _connect(self):
        try:
            _, self._peer = await asyncio.get_running_loop().create_connection(
                lambda: _End(self._proxy, self), HOST, self._proxy.target_port
            )
        except OSError:
            self.transport.abort()
        else:
            self.transport.resume_reading()

    def data_received(self, data):
        if not self.is_dead and (self._proxy.is_silent or self._proxy.drops(data)):
            self.is_dead = self._peer.is_dead = True
            self._proxy.dead += 1
        if not self.is_dead:
            self._peer.transport.write(data)

    def connection_lost(self, error):
        self._proxy.ends.discard(self)
        if self._peer and not self.is_dead:
            self._peer.transport.close()
