"""Temporal, PostgreSQL and three workers as processes, and what can befall them."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from random import Random

from chaos.model import Model
from chaos.records import Recorder
from postgres import Postgres
from servers import RestartableTemporal, SilentProxy

ROOT = Path(__file__).parents[1]
RELEASE = "a27a33b"
OLD_WORKERS = ("old-1", "old-2", "old-3")
WORKERS = ("worker-1", "worker-2", "worker-3")
FAULTS = ("kill", "freeze", "temporal", "postgres", "silence", "kill", "freeze")
RUNS_PER_ROUND_OF_FAULTS = 500
FREEZE_SECONDS = 14
"""Past the heartbeat timeout, so that others have taken over when the worker comes back."""
OUTAGE_SECONDS = 2
SILENCE_SECONDS = 5
"""The connections that were used meanwhile stay dead, so the harm lasts longer."""
GAP_SECONDS = 1
"""The least time between faults, of which a short trial has many due at once."""
AIM_SECONDS = 3
"""How long a fault waits for a model call to hit."""
WORKFLOW_BUGS = re.compile(rb"(?:invalid command sequence|TMPRL1100).*")
"""Refused commands and nondeterminism. A run can get past either by luck, so only the log tells."""


def plan_faults(seed: int, runs: int, first: int, stories: int) -> dict[int, str]:
    """Each fault, by the number of the story that it precedes."""
    faults = list(FAULTS) * max(1, runs // RUNS_PER_ROUND_OF_FAULTS)
    Random(seed).shuffle(faults)
    return {first + (stories - first) * i // len(faults): fault for i, fault in enumerate(faults)}


def unpack_release(folder: Path) -> Path:
    command = ["git", "-C", str(ROOT), "archive", RELEASE, "perdure"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        reason = archive.stderr.decode().strip()
        sys.exit(f"the upgrade needs a git clone that has the commit {RELEASE} ({reason})")
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


class Cluster:
    """It begins with the latest release's workers, and `upgrade` replaces them with today's."""

    def __init__(
        self,
        temporal: RestartableTemporal,
        postgres: Postgres,
        proxy: SilentProxy,
        env: Mapping[str, str],
        model: Model,
        record: Recorder,
    ) -> None:
        self._temporal, self._postgres, self._proxy = temporal, postgres, proxy
        self._model, self._record = model, record
        # The user's own settings could lead a worker to a real server.
        self._env = {
            **{name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ},
            **env,
            "TEMPORAL_ADDRESS": temporal.address,
            "TEMPORAL_CONFIG_FILE": os.devnull,
            "CHAOS_FOLDER": str(record.folder),
        }
        self._workers: dict[str, subprocess.Popen[bytes]] = {}
        self._draining: set[str] = set()
        self._struck: set[str] = set()
        self._log_size_at_kill: dict[str, int] = {}
        self._aiming = asyncio.Lock()
        self.upgraded = asyncio.Event()

    def start(self, release: Path) -> None:
        for name in OLD_WORKERS:
            self._spawn(name, release, ROOT)

    async def await_store(self) -> None:
        """The old workers must create it. Today's client would give an empty one today's format."""
        await self._await_log(OLD_WORKERS, b'"serving"')
        while not await self._postgres.execute("SELECT 1 FROM pg_tables WHERE tablename = 'runs'"):
            await asyncio.sleep(0.1)

    def stop(self) -> None:
        for name, process in self._workers.items():
            process.kill()
            process.wait()
            log = self._log(name)
            self._record("workers", worker=name, fenced=log.count(b'"kind": "fenced"'))
            for line in WORKFLOW_BUGS.findall(log) if name in WORKERS else ():
                self._record("errors", run=name, error=line.decode(errors="replace"))

    def restart_unopened(self) -> None:
        """A worker exits if it starts while a server is away, and a supervisor would try again."""
        for name, killed_at in self._log_size_at_kill.items():
            if self._workers[name].poll() == 1 and b'"run_id"' not in self._log(name)[killed_at:]:
                self._spawn(name, ROOT)

    def exited(self) -> list[str]:
        """The workers that have ended by themselves, or have failed to drain."""
        codes = {name: process.poll() for name, process in self._workers.items()}
        return [
            f"{name} (status {code})"
            for name, code in codes.items()
            if code or (code == 0 and name not in self._draining)
        ]

    async def upgrade(self) -> None:
        """The new workers start once the old ones have stopped polling, and while they drain."""
        await self._aim()
        self._record("faults", fault="upgrade", target="upgrade")
        self._draining.update(OLD_WORKERS)
        for name in OLD_WORKERS:
            self._workers[name].terminate()
        await self._await_log(OLD_WORKERS, b"finishing the calls under way")
        for name in WORKERS:
            self._spawn(name, ROOT)
        await self._await_log(WORKERS, b'"serving"')
        await self._await_log(OLD_WORKERS, b'"stopped"')
        self.upgraded.set()

    async def strike(self, fault: str) -> None:
        """Do it in the middle of a model call, and return once it is undone."""
        async with self._aiming:
            await asyncio.sleep(GAP_SECONDS)
            while True:
                worker = await self._aim()
                target = worker if fault in ("kill", "freeze") else fault
                if worker in WORKERS and target not in self._struck:
                    break
        self._struck.add(target)
        self._record("faults", fault=fault, target=target)
        if fault == "kill":
            self._workers[target].kill()
            self._workers[target].wait()
            self._log_size_at_kill[target] = len(self._log(target))
            self._spawn(target, ROOT)
        elif fault == "freeze":
            self._workers[target].send_signal(signal.SIGSTOP)
            await asyncio.sleep(FREEZE_SECONDS)
            self._workers[target].send_signal(signal.SIGCONT)
        elif fault == "silence":
            self._proxy.is_silent = True
            await asyncio.sleep(SILENCE_SECONDS)
            self._proxy.is_silent = False
        else:
            await (self._temporal.kill() if fault == "temporal" else self._postgres.crash())
            await asyncio.sleep(OUTAGE_SECONDS)
            await (self._temporal if fault == "temporal" else self._postgres).start()
        self._struck.remove(target)

    async def _aim(self) -> str:
        """A worker in a model call. The last runs may make no more, and then any worker will do."""
        try:
            return await asyncio.wait_for(self._model.next_caller(), AIM_SECONDS)
        except TimeoutError:
            return min(WORKERS, key=self._struck.__contains__)

    async def _await_log(self, names: tuple[str, ...], text: bytes) -> None:
        while not all(text in self._log(name) for name in names):
            await asyncio.sleep(0.1)

    def _log(self, name: str) -> bytes:
        return (self._record.folder / f"{name}.log").read_bytes()

    def _spawn(self, name: str, *sources: Path) -> None:
        # The provider tells workers apart by their keys.
        env = {**self._env, "OPENAI_API_KEY": name, "CHAOS_WORKER": name}
        env["PYTHONPATH"] = os.pathsep.join(map(str, sources))
        command = [sys.executable, "-m", "perdure", "worker", "chaos.agents", "--json"]
        with (self._record.folder / f"{name}.log").open("ab") as log:
            self._workers[name] = subprocess.Popen(
                command, env=env, cwd=self._record.folder, stdout=log, stderr=log
            )
