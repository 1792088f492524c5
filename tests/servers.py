"""Servers that a test can kill and start again."""

import asyncio
import socket
from subprocess import DEVNULL

from temporalio.client import Client
from temporalio.service import RPCError

from perdure.worker.dev_server import DYNAMIC_CONFIG, HOST, find_temporal
from programs import require_program
from support import eventually, kill


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


class RestartableTemporal:
    """A Temporal server with a database file. A Rig takes it in place of the shared one."""

    def __init__(self, folder):
        self._database, self._port = folder / "temporal.db", free_port()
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
            *(f"--dynamic-config-value={key}={value}" for key, value in DYNAMIC_CONFIG.items()),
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
        try:
            client = await Client.connect(self.address)
            await client.count_workflows()
        except (RuntimeError, RPCError):
            return None
        return client
