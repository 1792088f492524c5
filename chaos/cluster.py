"""Temporal, PostgreSQL and three workers as processes, and what can befall them."""

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from chaos.model import Model
from chaos.records import Recorder
from postgres import Postgres
from servers import RestartableTemporal

ROOT = Path(__file__).parents[1]
WORKERS = ("worker-1", "worker-2", "worker-3")
FREEZE_SECONDS = 14
"""Past the heartbeat timeout, so that others have taken over when the worker comes back."""
OUTAGE_SECONDS = 2


class Cluster:
    def __init__(
        self,
        temporal: RestartableTemporal,
        postgres: Postgres,
        env: Mapping[str, str],
        model: Model,
        record: Recorder,
    ) -> None:
        self._temporal, self._postgres = temporal, postgres
        self._model, self._record = model, record
        # The user's own settings could lead a worker to a real server.
        self._env = {
            **{name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
            **env,
            "PYTHONPATH": str(ROOT),
            "TEMPORAL_ADDRESS": temporal.address,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "PERDURE_STORE": postgres.url(),
            "CHAOS_FOLDER": str(record.folder),
        }
        self._workers: dict[str, subprocess.Popen[bytes]] = {}
        self._struck: set[str] = set()

    def start(self) -> None:
        for name in WORKERS:
            self._spawn(name)

    def stop(self) -> None:
        for name, process in self._workers.items():
            process.kill()
            process.wait()
            log = (self._record.folder / f"{name}.log").read_bytes()
            self._record("workers", worker=name, fenced=log.count(b'"kind": "fenced"'))

    def exited(self) -> list[str]:
        """The workers that have ended by themselves."""
        codes = {name: process.poll() for name, process in self._workers.items()}
        return [f"{name} (status {code})" for name, code in codes.items() if code is not None]

    async def strike(self, fault: str) -> None:
        """Do it in the middle of a model call, and return once it is undone."""
        while True:
            worker = await self._model.next_caller()
            if (target := worker if fault in ("kill", "freeze") else fault) not in self._struck:
                break
        self._struck.add(target)
        self._record("faults", fault=fault, target=target)
        if fault == "kill":
            self._workers[target].kill()
            self._workers[target].wait()
            self._spawn(target)
        elif fault == "freeze":
            self._workers[target].send_signal(signal.SIGSTOP)
            await asyncio.sleep(FREEZE_SECONDS)
            self._workers[target].send_signal(signal.SIGCONT)
        else:
            await (self._temporal.kill() if fault == "temporal" else self._postgres.crash())
            await asyncio.sleep(OUTAGE_SECONDS)
            await (self._temporal if fault == "temporal" else self._postgres).start()
        self._struck.remove(target)

    def _spawn(self, name: str) -> None:
        # The provider tells workers apart by their keys.
        env = {**self._env, "OPENAI_API_KEY": name, "CHAOS_WORKER": name}
        command = [sys.executable, "-m", "perdure", "worker", "chaos.agents", "--json"]
        with (self._record.folder / f"{name}.log").open("ab") as log:
            self._workers[name] = subprocess.Popen(
                command, env=env, cwd=self._record.folder, stdout=log, stderr=log
            )
