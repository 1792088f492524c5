"""A PostgreSQL server of the tests' own, and what can stand in front of it."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psycopg

from programs import require_program
from servers import HOST, SilentProxy, free_port
from support import eventually


def _program(name):
    # Debian keeps the server's programs off PATH.
    installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    installed += Path("/usr/sbin").glob(name)
    return shutil.which(name) or (installed[-1] if installed else require_program(name))


class Postgres:
    def __init__(self, *settings):
        self._port, self._settings = free_port(), settings
        # PostgreSQL won't run as root.
        self._user = {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}

    async def __aenter__(self):
        initdb = _program("initdb")
        self._folder = tempfile.mkdtemp(prefix="perdure-postgres-")
        if self._user:
            shutil.chown(self._folder, "nobody")
        options = ("--auth=trust", "--username=perdure", "--encoding=UTF8", "--no-locale", "-N")
        command = [initdb, *options, self._folder]
        await asyncio.to_thread(
            subprocess.run, command, check=True, capture_output=True, **self._user
        )
        await self.start()
        return self

    async def __aexit__(self, *exception):
        await self.crash()
        shutil.rmtree(self._folder)

    def url(self, database="postgres"):
        return f"postgresql://perdure@{HOST}:{self._port}/{database}"

    async def new_database(self):
        await self.execute(f"CREATE DATABASE {(name := f'test_{uuid.uuid4().hex}')}")
        return self.url(name)

    async def execute(self, sql, url=None):
        connection = await psycopg.AsyncConnection.connect(url or self.url(), autocommit=True)
        async with connection:
            cursor = await connection.execute(sql)
            return await cursor.fetchall() if cursor.description else None

    async def start(self):
        settings = (f"listen_addresses={HOST}", "unix_socket_directories=", *self._settings)
        self.process = subprocess.Popen(
            [_program("postgres"), "-D", self._folder, "-p", str(self._port)]
            + [f"--{setting}" for setting in settings],
            stderr=subprocess.DEVNULL,
            **self._user,
        )
        await eventually(self._is_up)

    async def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        await asyncio.to_thread(self.process.wait)

    async def _is_up(self):
        assert self.process.poll() is None, "the PostgreSQL server exited"
        try:
            return await self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False

    @asynccontextmanager
    async def pgbouncer(self, url):
        """Yield the URL of a database through PgBouncer, which rotates its sessions."""
        port, config = free_port(), Path(self._folder, f"{uuid.uuid4().hex}.ini")
        config.write_text(
            f"[databases]\n* = host={HOST} port={self._port} user=perdure\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
            "default_pool_size = 4\nmin_pool_size = 4\n"
        )
        config.chmod(0o644)
        command = [_program("pgbouncer"), config]
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._user)
        pooled = url.replace(f":{self._port}/", f":{port}/")

        async def is_up():
            assert process.poll() is None, "PgBouncer exited"
            with suppress(psycopg.OperationalError):
                return await self.execute("SELECT 1", pooled)

        try:
            await eventually(is_up)
            yield pooled
        finally:
            process.kill()
            process.wait()

    @asynccontextmanager
    async def proxy(self, url):
        """Yield a proxy, whose `url` leads through it to the same database."""
        async with SilentProxy(self._port) as proxy:
            proxy.url = url.replace(f":{self._port}/", f":{proxy.port}/")
            yield proxy
