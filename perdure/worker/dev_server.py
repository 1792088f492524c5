"""A local Temporal server for `perdure dev`, `perdure demo` and tests."""

import asyncio
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import platformdirs
from temporalio.client import Client
from temporalio.testing import WorkflowEnvironment

from perdure.protocol.errors import PerdureError
from perdure.timings import TIMINGS

HOST = "127.0.0.1"
HOW_TO_INSTALL = (
    "Install the Temporal CLI (https://docs.temporal.io/cli, or `brew install temporal`) "
    "so that `temporal` is on PATH."
)

# Throttles are lifted, and fairness is on. Size limits stay as they are in production.
DYNAMIC_CONFIG = {
    "history.transferProcessorMaxPollRPS": "1000",
    "history.workflowIdReuseMinimalInterval": '"0s"',  # Else each continue-as-new takes 1 s.
    "history.transferProcessorEnsureCloseBeforeDelete": "false",  # Else a deletion takes a minute.
    "system.enableActivityEagerExecution": "true",
    "matching.enableFairness": "true",  # Else fairness keys are silently ignored.
    "matching.TaskQueueInfoByBuildIdTTL": '"1ms"',  # Else a new worker is unlisted for 5 s.
    # Tasks are ordered only within a partition. All four are still read, or else the tasks in a
    # database that was written with four would never be served.
    "matching.numTaskqueueWritePartitions": "1",
}


@dataclass(frozen=True)
class DevServer:
    """A local Temporal server that is running."""

    client: Client
    address: str
    ui_url: str | None


def find_temporal() -> Path | None:
    """The `temporal` program, from PATH or conda-forge. None leaves the download to the SDK."""
    if on_path := shutil.which("temporal"):
        return Path(on_path)
    cached = platformdirs.user_cache_path("perdure") / "temporal" / "bin" / "temporal"
    if not cached.exists():
        conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
        if conda:
            _install(conda, cached)
    return cached if cached.exists() else None


def _install(conda: str, target: Path) -> None:
    print(f"Installing conda-forge's temporalio-cli into {target.parent} ...", file=sys.stderr)
    target.parent.mkdir(parents=True, exist_ok=True)
    # The program is one static file, so a rename publishes it whole, whoever else is installing.
    with tempfile.TemporaryDirectory(dir=target.parent) as staging:
        prefix = Path(staging, "env")
        source = ["--override-channels", "--channel", "conda-forge", "temporalio-cli"]
        result = subprocess.run(
            [conda, "create", "--yes", "--quiet", "--prefix", prefix, *source],
            capture_output=True,
            text=True,
        )
        if program := shutil.which("temporal", path=prefix / "bin"):
            Path(shutil.copy(program, staging)).replace(target)
        else:
            print(f"{conda} could not install it: {result.stderr.strip()}", file=sys.stderr)


def _free_port(port: int | None, purpose: str) -> int:
    # Otherwise the SDK would connect to whatever holds the port, and report success.
    try:
        with socket.create_server((HOST, port or 0)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise PerdureError(
            "dev_server",
            f"Port {port} is not available for {purpose}: {error}. "
            "Choose another port, or stop the program that is using it.",
        ) from None


@asynccontextmanager
async def dev_server(
    *,
    port: int | None = None,
    ui: bool = False,
    ui_port: int | None = None,
    database: Path | None = None,
) -> AsyncIterator[DevServer]:
    """Run a server on loopback. By default it takes free ports and keeps its state in memory."""
    program = await asyncio.to_thread(find_temporal)
    port = _free_port(port, "the Temporal server") if port else None
    ui_port = _free_port(ui_port, "the Temporal UI") if ui else None
    if database:
        database.parent.mkdir(parents=True, exist_ok=True)
    try:
        environment = await WorkflowEnvironment.start_local(
            ip=HOST,
            port=port,
            ui=ui,
            ui_port=ui_port,
            dev_server_existing_path=str(program) if program else None,
            dev_server_database_filename=str(database) if database else None,
            dev_server_log_level="never",
            dev_server_startup_timeout=timedelta(seconds=TIMINGS.dev_server_start),
            dev_server_extra_args=[
                "--output=none",
                *(f"--dynamic-config-value={key}={value}" for key, value in DYNAMIC_CONFIG.items()),
            ],
        )
    except RuntimeError as error:
        problem = (
            f"{program} did not start"
            if program
            else f"No Temporal server was found. {HOW_TO_INSTALL} Downloading one failed"
        )
        raise PerdureError("dev_server", f"{problem}: {error}") from None
    try:
        client = environment.client
        ui_url = f"http://{HOST}:{ui_port}" if ui else None
        yield DevServer(client, client.service_client.config.target_host, ui_url)
    finally:
        await environment.shutdown()
